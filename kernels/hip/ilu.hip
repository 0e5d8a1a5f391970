/* ILU's symbolic and numeric phases, its application, and the change of schedule after a stall. */
#include "kernels/hip/ilu.h"
#include "kernels/hip/planning.h"

void fill_unset(Gpu *gpu, double *numbers, int64_t count)
{
    GPU_OK(gpu, hipMemsetAsync(numbers, 0xFF, count * sizeof(double), gpu->stream));
}

static int64_t scalar_rows(const Ilu *ilu) { return (int64_t)ilu->a->host.rows * ilu->a->host.block_size; }

static size_t number_size(const Ilu *ilu) { return ilu->settings.fp32 ? sizeof(float) : sizeof(double); }

static SliceShape sweep_shape(const Gpu *gpu, int block_size)
{
    return with_block_size(block_size, [&](auto b) {
        using L = Lanes<b>;
        SliceShape shape = {std::max(1, gpu->wave / (block_size / L::ROWS)), 1, L::ENTRIES, L::RING_ROWS};
        while (b != 0 && 2 * shape.max_split <= shape.slots)
            shape.max_split *= 2;
        return shape;
    });
}

static Elimination new_state(const Ilu *ilu, Arena *arena)
{
    const Pattern &a = ilu->a->host;
    const int64_t area = a.block_size * a.block_size;
    return {ilu->pivots_only
                ? nullptr
                : DEVICE_ARRAY(arena, double, pattern_blocks(gpu_of(arena->backend), ilu->a->device) * area),
            DEVICE_ARRAY(arena, double, a.rows *area)};
}

/* The order of the rows, and the places of the factors' entries, do not depend on `dataflow`. Changes nothing if
 * it fails. */
static void plan_sweeps(Ilu *ilu, Arena *arena, const Levels &levels, bool dataflow)
{
    Gpu *gpu = gpu_of(arena->backend);
    const SliceShape shape = sweep_shape(gpu, levels.a.block_size);
    ScopedArena scratch(gpu);
    const Tiling tiling = tiling_create(&scratch, &levels, sweep_capacity(ilu, THREADS), ilu->min_tile_width);
    const Stages stages = dataflow ? Stages{1, nullptr} : stages_create(&scratch, &levels, &tiling);
    const SweepPlan lower = sweep_plan_create(arena, &levels, &tiling, &stages, &shape, false);
    const SweepPlan upper = sweep_plan_create(arena, &levels, &tiling, &stages, &shape, true);
    const int32_t *order = duplicate(arena, tiling.order, levels.a.rows);
    double *in = dataflow ? nullptr : DEVICE_ARRAY(arena, double, scalar_rows(ilu));
    double *out = dataflow ? nullptr : DEVICE_ARRAY(arena, double, scalar_rows(ilu));
    if (has_failed(gpu))
        return;
    ilu->dataflow = dataflow;
    ilu->lower.plan = lower;
    ilu->upper.plan = upper;
    ilu->order = order;
    ilu->levels_in = in;
    ilu->levels_out = out;
}

static void plan(Ilu *ilu, bool dataflow)
{
    Arena *arena = &ilu->arena;
    const Pattern &a = ilu->a->host;
    ScopedArena scratch(arena->backend);
    const Levels levels = levels_create(&scratch, &ilu->a->device);
    const SliceShape shape = sweep_shape(gpu_of(arena->backend), a.block_size);
    const int32_t rows = rows_in_slice(&levels, &shape);
    /* Wider tiles make fewer stages. */
    ilu->min_tile_width = dataflow ? rows : std::min(4 * rows, 64);
    plan_sweeps(ilu, arena, levels, dataflow);
    ilu->large_blocks = sweep_capacity(ilu, 2 * THREADS);
    ilu->pivots_only =
        a.block_size <= MAX_IN_LANE && (ilu->settings.diagonal_only || !may_have_triangles(arena->backend, &levels));
    ilu->elimination = elimination_plan_create(arena, &levels, ilu->pivots_only);
    ilu->diagonal = duplicate(arena, levels.diagonal, a.rows);
    ilu->rows_by_level = duplicate(arena, levels.rows, a.rows);
}

static void allocate_numbers(Ilu *ilu)
{
    Arena *arena = &ilu->arena;
    const int64_t n = ilu->a->host.block_size;
    for (Triangle *triangle : {&ilu->lower, &ilu->upper}) {
        triangle->values = arena_device(arena, triangle->plan.entries * n * n, number_size(ilu));
        triangle->results = DEVICE_ARRAY(arena, double, scalar_rows(ilu));
    }
    ilu->pivot_inverses = arena_device(arena, scalar_rows(ilu) * n, number_size(ilu));
    ilu->state[0] = new_state(ilu, arena);
    if (!ilu->pivots_only)
        ilu->finished_rows = DEVICE_ARRAY(arena, int, ilu->a->host.rows);
    if (n > 8)
        ilu->pivot_workspace = DEVICE_ARRAY(arena, double, scalar_rows(ilu) * n);
    if (ilu->settings.eisenstat)
        ilu->eisenstat_diagonal = DEVICE_ARRAY(arena, double, scalar_rows(ilu) * n);
    ilu->spin_limit = {ilu->settings.spin_limit, static_cast<int *>(arena_pinned(arena, 1, sizeof(int)))};
}

Ilu *gpu_ilu_create(Backend *backend, const LocalMatrix *a, const IluSettings *settings)
{
    auto *ilu = static_cast<Ilu *>(arena_object(backend, sizeof(Ilu)));
    if (!ilu)
        return nullptr;
    ilu->a = a;
    ilu->settings = *settings;
    ilu->second_state = ilu->after_stall = ilu->batch.plan_arena = ilu->batch.arena = arena_on(backend);
    /* Thread blocks that wait for each other have hung AMD cards, rocSPARSE's among them. */
    plan(ilu, settings->schedule == SCHEDULE_DATAFLOW || (settings->schedule == SCHEDULE_AUTO && !gpu_is_amd()));
    if (!has_failed(backend))
        allocate_numbers(ilu);
    if (has_failed(backend)) {
        gpu_ilu_destroy(ilu);
        return nullptr;
    }
    unset_results(ilu, false);
    return ilu;
}

SetupOutcome gpu_ilu_factor(Ilu *ilu, int sweeps)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    Elimination *state = ilu->state;
    if (sweeps && !state[1].inverse) {
        arena_free(&ilu->second_state);
        state[1] = new_state(ilu, &ilu->second_state);
    }
    kernel_status_clear(gpu);
    eliminate(ilu, sweeps ? Elimination{} : state[0], state[0]);
    for (int sweep = 1; sweep <= sweeps; sweep++)
        eliminate(ilu, state[(sweep - 1) % 2], state[sweep % 2]);
    if (sweeps)
        measure_change(ilu, state[(sweeps - 1) % 2], state[sweeps % 2]);
    store_factors(ilu, state[sweeps % 2]);
    return setup_outcome_fetch(gpu);
}

static void sweep_both(Ilu *ilu, double scale, const double *r, double *z)
{
    sweep(ilu, LOWER, scale, r, nullptr);
    sweep(ilu, UPPER, 1, nullptr, z);
}

static void sweep_by_levels(void *context)
{
    Ilu *ilu = static_cast<Ilu *>(context);
    sweep_both(ilu, ilu->levels_scale, ilu->levels_in, ilu->levels_out);
}

void gpu_ilu_left(Ilu *ilu, const double *r, double *out) { sweep(ilu, LOWER, 1, r, out); }

void gpu_ilu_eisenstat(Ilu *ilu, const double *v, double *t, double *w)
{
    sweep(ilu, EISENSTAT_UPPER, 1, v, t);
    sweep(ilu, EISENSTAT_LOWER, 1, v, w);
}

void gpu_ilu_apply(Ilu *ilu, double scale, const double *r, double *z)
{
    Backend *backend = ilu->arena.backend;
    if (ilu->dataflow || has_failed(backend) || gpu_of(backend)->capturing) {
        sweep_both(ilu, scale, r, z);
        return;
    }
    if (scale != ilu->levels_scale) {
        backend->ops->graph_release(backend, ilu->levels_graph);
        ilu->levels_graph = nullptr;
        ilu->levels_scale = scale;
    }
    if (ilu->upper_is_unset)
        unset_results(ilu, false);
    backend->ops->copy(backend, ilu->levels_in, r, scalar_rows(ilu) * sizeof(double));
    backend->ops->run_captured(backend, &ilu->levels_graph, sweep_by_levels, ilu);
    backend->ops->copy(backend, z, ilu->levels_out, scalar_rows(ilu) * sizeof(double));
}

bool gpu_ilu_stalled(Ilu *ilu)
{
    if (!ilu->dataflow || !*static_cast<volatile int *>(ilu->spin_limit.timed_out))
        return false;
    /* The old plans stay, since a captured graph may still point to them. */
    ScopedArena scratch(ilu->arena.backend);
    plan_sweeps(ilu, &ilu->after_stall, levels_create(&scratch, &ilu->a->device), false);
    if (ilu->dataflow)
        arena_free(&ilu->after_stall);
    unset_results(ilu, false);
    return true;
}

void gpu_ilu_destroy(Ilu *ilu)
{
    if (!ilu)
        return;
    ilu->arena.backend->ops->graph_release(ilu->arena.backend, ilu->levels_graph);
    arena_free(&ilu->second_state);
    arena_free(&ilu->after_stall);
    arena_free(&ilu->batch.plan_arena);
    arena_free(&ilu->batch.arena);
    arena_free(&ilu->arena);
}
