/* pc=amg: one V-cycle. With a near null space it is smoothed aggregation. Otherwise it is classical, and in a block
 * matrix unknown-based: couplings between different unknowns are dropped. */
#include "src/precond/amg/scalar_system.h"

#include <inttypes.h>

/* Which matrix multigrid takes depends on the near null space, and only a set-up gets that. */
static Status analyse(Precond *pc, Error *err)
{
    (void)pc, (void)err;
    return STATUS_OK;
}

static bool choose_aggregation(Precond *pc)
{
    const AmgCoarsening asked = pc->options.amg.coarsening;
    const int given = pc->auxiliary.near_null_space.count;
    if (asked != AMG_COARSENING_AGGREGATION && (asked != AMG_COARSENING_AUTO || !given))
        return false;
    if (pc->a->rows->block_size > MAX_NODE_UNKNOWNS) {
        precond_note(pc, "smoothed aggregation takes blocks of up to 12 real or 6 complex rows, so amg is classical");
        return false;
    }
    if (given * pc->a->rows->parts > aggregation_vectors(pc))
        precond_note(pc, "smoothed aggregation takes only the first 12 real or 6 complex near-null-space vectors");
    return true;
}

static Status ready_system(Precond *pc, bool aggregates, Error *err)
{
    ScalarSystem *system = pc->state;
    if (system && system->args.keeps_blocks == aggregates)
        return STATUS_OK;
    scalar_system_destroy(&system);
    const ScalarExtraction extraction = {.keeps_blocks = aggregates,
                                         .scales_lone_columns = pc->options.transposed && !aggregates};
    const Status rc = scalar_system_create(pc->a, &extraction, 0, &system, err);
    pc->state = system;
    return rc;
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *rows = pc->a->rows;
    const bool aggregates = choose_aggregation(pc);
    /* More iterations cost too much if the cycle sees only a part of the operator. */
    const AmgDefaults defaults = {.sweeps = aggregates && !precond_names_child(pc, SLOT_AMG_SMOOTHER) ? 2 : 1,
                                  .allows_aggressive =
                                      rows->block_size == 1 && !pc->matrix_free && !pc->options.amg.prefers_standard};
    TRY(ready_system(pc, aggregates, err));
    ScalarSystem *system = pc->state;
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

static void reserve_batch(Precond *pc, int capacity)
{
    hierarchy_reserve_batch(((ScalarSystem *)pc->state)->hierarchy, capacity);
}

static void apply_batch(Precond *pc, const Batch *batch)
{
    ScalarSystem *system = pc->state;
    hierarchy_cycle(system->hierarchy, batch);
    for (int k = 0; k < batch->count && system->args.scales_lone_columns; k++)
        MULTIGRID(pc->a->backend, divide, system->a.m.rows,
                  &(Quotient){batch->out[k], system->args.divisors, batch->out[k]});
}

static void release(Precond *pc)
{
    ScalarSystem *system = pc->state;
    scalar_system_destroy(&system);
}

const PrecondOps precond_amg = {.flags = PC_GROUPS_NODES | PC_USES_NEAR_NULL_SPACE,
                                .analyse = analyse,
                                .setup = setup,
                                .reserve_batch = reserve_batch,
                                .apply_batch = apply_batch,
                                .release = release};
