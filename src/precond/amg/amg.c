/* pc=amg: one V-cycle. In a block matrix it is unknown-based: couplings between different unknowns are dropped. */
#include "src/precond/amg/scalar_system.h"

#include <inttypes.h>

static Status analyse(Precond *pc, Error *err)
{
    ScalarSystem *system = NULL;
    const ScalarExtraction extraction = {.scales_lone_columns = pc->options.transposed};
    const Status rc = scalar_system_create(pc->a, &extraction, 0, &system, err);
    pc->state = system;
    return rc;
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *rows = pc->a->rows;
    ScalarSystem *system = pc->state;
    /* More iterations cost too much if the cycle sees only a part of the operator. */
    const AmgDefaults defaults = {.sweeps = 1, .allows_aggressive = rows->block_size == 1 && !pc->matrix_free};
    int32_t zero;
    scalar_system_update(system);
    TRY(scalar_system_find_zero_diagonal(system, &zero, err));
    if (zero >= 0)
        rc = fail(err, STATUS_PRECONDITIONER, "amg: the %sdiagonal entry of row %" PRId64 " is zero or missing",
                  rows->parts == 2 ? "real part of the " : "", client_row(rows, zero));
    TRY(team_agree(rows->team, rc, err));
    TRY(hierarchy_setup(pc, &system->a, system->random_seeds, defaults, &system->hierarchy, err));
done:
    return rc;
}

static void apply(Precond *pc, const double *r, double *z)
{
    ScalarSystem *system = pc->state;
    hierarchy_cycle(system->hierarchy, r, z);
    if (system->args.scales_lone_columns)
        MULTIGRID(pc->a->backend, divide, system->a.m.rows, &(Quotient){z, system->args.divisors, z});
}

static void release(Precond *pc)
{
    ScalarSystem *system = pc->state;
    scalar_system_destroy(&system);
}

const PrecondOps precond_amg = {
    .flags = PC_GROUPS_NODES, .analyse = analyse, .setup = setup, .apply = apply, .release = release};
