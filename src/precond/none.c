/* z = r */
#include "src/precond/precond.h"

static Status nothing_to_do(Precond *pc, Error *err)
{
    (void)pc, (void)err;
    return STATUS_OK;
}

static void apply(Precond *pc, const double *r, double *z)
{
    pc->a->backend->ops->copy(pc->a->backend, z, r, (size_t)scalar_rows(pc->a->rows) * sizeof *r);
}

const PrecondOps precond_none = {
    .flags = PC_DIAGONAL_SUFFICES | PC_NO_SHIFT, .analyse = nothing_to_do, .setup = nothing_to_do, .apply = apply};
