/* pc=direct in a build without MUMPS. */
#include "src/precond/direct/direct.h"

/* The PETSc plug-in knows this message by its first words. */
static Status refuse(Precond *pc, Error *err)
{
    (void)pc;
    return fail(err, STATUS_BAD_INPUT,
                "pc=direct needs MUMPS, and this krylovd was built without it; method=lu solves small systems");
}

bool direct_is_built(void) { return false; }

Status direct_predict(Precond *pc, DirectCost *cost, Error *err)
{
    *cost = (DirectCost){0};
    return refuse(pc, err);
}

const PrecondOps precond_direct = {.analyse = refuse};
