/* Constrained pressure residual: a multigrid cycle on a weighted sum of each cell's equations for its pressure, and
 * then a block preconditioner on what that leaves. For a transposed matrix the weights and the pressure change sides.
 */
#include "src/precond/amg/scalar_system.h"
#include "src/precond/cpr_wells.h"

typedef struct {
    Arena arena;
    Decoupling decoupling;
    PressureWells wells;
    Precond *second;

    /* For each vector of a batch. The first left_over always exists, and the first pressure is in `staging`. */
    double *left_over[MAX_BATCH], *pressures[MAX_BATCH];
    Arena batch_arena;

    /* These last as long as the wells keep their cells. */
    ScalarSystem *pressure;
    Halo weights_halo;
    CprTransfer staging;
} Cpr;

static Status check_options(const Precond *pc, Error *err)
{
    const Distribution *rows = pc->a->rows;
    if (rows->parts == 2)
        return fail(err, STATUS_BAD_INPUT, "pc=cpr needs a real matrix");
    if (rows->block_size > MAX_CPR_BLOCK)
        return fail(err, STATUS_BAD_INPUT, "pc=cpr takes blocks of up to %d, and these are of %d", MAX_CPR_BLOCK,
                    rows->block_size);
    if (pc->options.cpr.pressure_index >= rows->block_size)
        return fail(err, STATUS_BAD_INPUT, "cpr.pressure_index is %d, but a block's unknowns run from 0 to %d",
                    pc->options.cpr.pressure_index, rows->block_size - 1);
    return STATUS_OK;
}

static Status analyse(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    const int n = a->rows->block_size;
    const int64_t cells = (int64_t)a->rows->rows + a->halo.ghosts;
    TRY(check_options(pc, err));
    Cpr *state = pc->state = arena_object(a->backend, sizeof *state);
    TRY(team_check(a->team, a->backend, err));
    Arena *arena = &state->arena;
    Decoupling *d = &state->decoupling;
    *d = (Decoupling){.interior = a->local.interior,
                      .boundary = a->local.boundary,
                      .pressure = AMG_AUTO,
                      .transposed = pc->options.transposed,
                      .weights = DEVICE_ARRAY(arena, double, cells *n),
                      .selector = DEVICE_ARRAY(arena, double, cells *n),
                      .distance = DEVICE_ARRAY(arena, int32_t, n)};
    state->left_over[0] = DEVICE_ARRAY(arena, double, scalar_rows(a->rows));
    TRY(precond_add_child(pc, SLOT_CPR_SECOND_STAGE, a, &state->second, err));
done:
    return rc;
}

/* A sample of the rows is enough for a vote. */
static Status detect_pressure(const Matrix *a, Decoupling *d, Error *err)
{
    enum { MAX_SAMPLES = 4096 };
    const int n = a->rows->block_size;
    int32_t own[MAX_CPR_BLOCK] = {0};
    d->stride = a->rows->rows / MAX_SAMPLES + 1;
    MULTIGRID(a->backend, judge_unknowns, (a->rows->rows + d->stride - 1) / d->stride, d);
    a->backend->ops->copy(a->backend, own, d->distance, sizeof *own * n);
    const Status rc = team_check(a->team, a->backend, err);
    for (int64_t unknown = 0, least = INT64_MAX; rc == STATUS_OK && unknown < n; unknown++) {
        const int64_t distance = team_total(a->team, (int64_t)own[unknown] * d->stride);
        d->pressure = distance < least ? (int)unknown : d->pressure;
        least = distance < least ? distance : least;
    }
    return rc;
}

static Status choose_pressure(Precond *pc, Error *err)
{
    const Matrix *a = pc->a;
    Decoupling *d = &((Cpr *)pc->state)->decoupling;
    d->pressure = pc->options.cpr.pressure_index;
    const Status rc = d->pressure == AMG_AUTO ? detect_pressure(a, d, err) : STATUS_OK;
    if (rc == STATUS_OK)
        MULTIGRID(a->backend, select_pressure, (a->rows->rows + a->halo.ghosts) * a->rows->block_size, d);
    return rc;
}

static Status create_pressure_system(const Matrix *a, Cpr *state, const ScalarExtraction *given, Error *err)
{
    Status rc = STATUS_OK;
    const int n = a->rows->block_size;
    scalar_system_destroy(&state->pressure);
    TRY(scalar_system_create(a, given, state->wells.unknowns, &state->pressure, err));
    ScalarSystem *p = state->pressure;
    state->staging = (CprTransfer){n,
                                   a->rows->rows,
                                   p->a.m,
                                   given->left,
                                   given->right,
                                   p->args.reduced,
                                   .pressure = DEVICE_ARRAY(&p->arena, double, all_columns(&p->a.columns))};
    if (state->decoupling.transposed)
        TRY(column_map_halo(&p->arena, &p->a.columns, n, &state->weights_halo, NULL, err));
    TRY(team_check(a->team, a->backend, err));
done:
    return rc;
}

/* From the present values, weights and wells. */
static Status fill_pressure_system(const Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    Cpr *state = pc->state;
    const Decoupling *d = &state->decoupling;
    ScalarExtraction given = {.left = d->transposed ? d->selector : d->weights,
                              .right = d->transposed ? d->weights : d->selector};
    bool moved;
    TRY(pressure_wells_update(&state->wells, pc->a->rows, pc->auxiliary.wells, d->transposed, given.left, given.right,
                              &moved, err));
    given.wells = state->wells.part;
    if (moved || !state->pressure)
        TRY(create_pressure_system(pc->a, state, &given, err));
    state->pressure->args.wells = given.wells;
    if (d->transposed)
        halo_fill(&state->weights_halo, d->weights, pc->a->rows->rows);
    scalar_system_update(state->pressure);
done:
    return rc;
}

static Status setup(Precond *pc, Error *err)
{
    const AmgDefaults defaults = {.sweeps = 2}; /* the cycle is a small part of an iteration */
    Status rc = STATUS_OK;
    Cpr *state = pc->state;
    const Matrix *a = pc->a;
    TRY(precond_setup(state->second, err));
    if (state->decoupling.pressure == AMG_AUTO)
        TRY(choose_pressure(pc, err));
    if (pc->auxiliary.cpr_weights)
        a->backend->ops->copy(a->backend, state->decoupling.weights, pc->auxiliary.cpr_weights,
                              (size_t)scalar_rows(a->rows) * sizeof(double));
    else
        MULTIGRID(a->backend, find_weights, a->rows->rows, &state->decoupling);
    TRY(fill_pressure_system(pc, err));
    ScalarSystem *pressure = state->pressure;
    TRY(hierarchy_setup(pc, &pressure->a, pressure->random_seeds, defaults, &pressure->hierarchy, err));
    pc->multigrid.pressure_index = state->decoupling.pressure;
    pc->bytes += state->second->bytes +
                 (double)a->local.blocks * (double)(a->rows->block_size * sizeof(double) + sizeof(int32_t));
done:
    return rc;
}

/* The pressure system changes far less from one Jacobian to the next than the other unknowns' couplings do. So the
 * cycle stays, with its own copy of that system, and so do the weights and the wells that it was built for. */
static Status refresh(Precond *pc, Error *err)
{
    const Cpr *state = pc->state;
    scalar_system_update(state->pressure);
    return precond_setup(state->second, err);
}

static void reserve_batch(Precond *pc, int capacity)
{
    Cpr *state = pc->state;
    const DistCsr *pressure = &state->pressure->a;
    arena_free(&state->batch_arena);
    state->batch_arena = arena_on(pc->a->backend);
    for (int k = 1; k < capacity; k++) {
        state->left_over[k] = DEVICE_ARRAY(&state->batch_arena, double, scalar_rows(pc->a->rows));
        state->pressures[k] = DEVICE_ARRAY(&state->batch_arena, double, all_columns(&pressure->columns));
    }
    hierarchy_reserve_batch(state->pressure->hierarchy, capacity);
    precond_reserve_batch(state->second, capacity);
}

static CprTransfer transfer_of(const Cpr *state, const Batch *batch, int k, double *out)
{
    CprTransfer transfer = state->staging;
    transfer.r = batch->in[k];
    transfer.pressure = k ? state->pressures[k] : transfer.pressure;
    transfer.out = out;
    return transfer;
}

static void apply_batch(Precond *pc, const Batch *batch)
{
    Cpr *state = pc->state;
    Backend *backend = pc->a->backend;
    const int32_t pressures = state->pressure->a.m.rows, rows = (int32_t)scalar_rows(pc->a->rows);
    Batch first = {.count = batch->count}, second = *batch;
    for (int k = 0; k < batch->count; k++) {
        const CprTransfer transfer = transfer_of(state, batch, k, NULL);
        MULTIGRID(backend, restrict_to_pressure, pressures, &transfer);
        first.in[k] = first.out[k] = transfer.pressure;
    }
    hierarchy_cycle(state->pressure->hierarchy, &first);
    for (int k = 0; k < batch->count; k++) {
        const CprTransfer transfer = transfer_of(state, batch, k, state->left_over[k]);
        halo_fill(&state->pressure->a.halo, transfer.pressure, pressures);
        MULTIGRID(backend, subtract_pressure, rows, &transfer);
        second.in[k] = transfer.out;
    }
    precond_apply_batch(state->second, &second);
    for (int k = 0; k < batch->count; k++) {
        const CprTransfer transfer = transfer_of(state, batch, k, batch->out[k]);
        MULTIGRID(backend, add_pressure, rows, &transfer);
    }
}

static void release(Precond *pc)
{
    Cpr *state = pc->state;
    scalar_system_destroy(&state->pressure);
    arena_free(&state->wells.arena);
    arena_free(&state->arena);
}

const PrecondOps precond_cpr = {.flags = PC_USES_AUXILIARY,
                                .analyse = analyse,
                                .setup = setup,
                                .refresh = refresh,
                                .reserve_batch = reserve_batch,
                                .apply_batch = apply_batch,
                                .release = release};
