/* ILU's symbolic and numeric phases, its application, and the change of schedule after a stall. */
#include "kernels/hip/ilu.h"
#include "kernels/plan/triangles.h"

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

static SliceList upload_work(Arena *arena, const Slices &plan, int32_t levels)
{
    int32_t *level_start = HOST_ARRAY(arena, int32_t, (int64_t)levels + 1);
    if (level_start)
        std::copy_n(plan.level_start, levels + 1, level_start);
    return {upload(arena, plan.slices, plan.count),
            plan.by_level ? upload(arena, plan.by_level, plan.count) : nullptr,
            upload(arena, plan.level_start, (int64_t)levels + 1),
            level_start,
            plan.count,
            levels};
}

static bool plan_triangle(Ilu *ilu, const Tiling &tiling, const SliceShape &shape, bool upper)
{
    Arena *arena = &ilu->arena, scratch = arena_on(arena->backend);
    const int64_t n = ilu->a->host.block_size;
    Slices plan;
    const bool planned = slices_create(&scratch, &ilu->a->host, &tiling, &shape, upper, &plan);
    Triangle &triangle = upper ? ilu->upper : ilu->lower;
    if (planned)
        triangle = {upload_work(arena, plan, tiling.levels),
                    upload(arena, plan.worker_start, tiling.workers + 1),
                    upload(arena, plan.column, plan.entries),
                    upload(arena, plan.source, plan.entries),
                    arena_device(arena, plan.entries * n * n, number_size(ilu)),
                    DEVICE_ARRAY(arena, double, scalar_rows(ilu))};
    arena_free(&scratch);
    return planned;
}

static Elimination new_state(const Ilu *ilu, Arena *arena)
{
    const Pattern &a = ilu->a->host;
    const int64_t area = a.block_size * a.block_size;
    return {ilu->pivots_only ? nullptr : DEVICE_ARRAY(arena, double, a.row_start[a.rows] * area),
            DEVICE_ARRAY(arena, double, a.rows *area)};
}

static bool list_pivot_updates(Ilu *ilu, const Tiling &tiling, Slices *plan, Arena *scratch)
{
    const Pattern &a = ilu->a->host;
    int32_t *diagonal = HOST_ARRAY(scratch, int32_t, a.rows);
    if (!slices_list_transposed(scratch, &a, &tiling, plan))
        return false;
    for (int32_t position = 0; position < a.rows; position++)
        diagonal[position] = tiling.diagonal[tiling.by_level[position]];
    ilu->lists = {upload(&ilu->arena, diagonal, a.rows), upload(&ilu->arena, plan->source, plan->entries),
                  upload(&ilu->arena, plan->column, plan->entries)};
    return true;
}

static bool plan_elimination(Ilu *ilu, const Tiling &tiling, Arena *scratch)
{
    Arena *arena = &ilu->arena;
    const Pattern &a = ilu->a->host;
    const int wave = gpu_of(arena->backend)->wave;
    ilu->pivots_only =
        a.block_size <= MAX_IN_LANE && (ilu->settings.diagonal_only || !has_triangles(&a, tiling.diagonal));
    const SliceShape shape = ilu->pivots_only ? SliceShape{wave, wave, 1, 0} : SliceShape{1, 1, 1, 0};
    Slices plan;
    if (!slices_by_level(scratch, &a, &tiling, &shape, &plan))
        return false;
    ilu->elimination_work = upload_work(arena, plan, tiling.levels);
    ilu->diagonal = upload(arena, tiling.diagonal, a.rows);
    ilu->rows_by_level = upload(arena, tiling.by_level, a.rows);
    ilu->state[0] = new_state(ilu, arena);
    if (ilu->pivots_only && !list_pivot_updates(ilu, tiling, &plan, scratch))
        return false;
    if (!ilu->pivots_only)
        ilu->finished_rows = DEVICE_ARRAY(arena, int, a.rows);
    if (a.block_size > 8)
        ilu->pivot_workspace = DEVICE_ARRAY(arena, double, scalar_rows(ilu) * a.block_size);
    return true;
}

static bool plan(Ilu *ilu, Arena *scratch)
{
    Arena *arena = &ilu->arena;
    Gpu *gpu = gpu_of(arena->backend);
    const Pattern &a = ilu->a->host;
    const SliceShape shape = sweep_shape(gpu, a.block_size);
    Tiling tiling;
    if (!tiling_create(scratch, &a, sweep_capacity(ilu, THREADS), rows_in_slice(&a, &shape), &tiling) ||
        !plan_triangle(ilu, tiling, shape, false) || !plan_triangle(ilu, tiling, shape, true) ||
        !plan_elimination(ilu, tiling, scratch))
        return false;
    ilu->workers = tiling.workers;
    /* More wavefronts load further ahead. */
    ilu->worker_threads = tiling.workers <= sweep_capacity(ilu, 2 * THREADS) ? 2 * THREADS : THREADS;
    ilu->order = upload(arena, tiling.order, a.rows);
    ilu->pivot_inverses = arena_device(arena, scalar_rows(ilu) * a.block_size, number_size(ilu));
    if (ilu->settings.eisenstat)
        ilu->eisenstat_diagonal = DEVICE_ARRAY(arena, double, scalar_rows(ilu) * a.block_size);
    ilu->spin_limit = {ilu->settings.spin_limit, static_cast<int *>(arena_pinned(arena, 1, sizeof(int)))};
    if (!arena->failed)
        fill_unset(gpu, ilu->lower.results, scalar_rows(ilu));
    return !arena->failed;
}

static void use_levels(Ilu *ilu)
{
    ilu->dataflow = false;
    ilu->levels_in = DEVICE_ARRAY(&ilu->levels_arena, double, scalar_rows(ilu));
    ilu->levels_out = DEVICE_ARRAY(&ilu->levels_arena, double, scalar_rows(ilu));
}

Ilu *gpu_ilu_create(Backend *backend, const LocalMatrix *a, const IluSettings *settings)
{
    auto *ilu = static_cast<Ilu *>(arena_object(backend, sizeof(Ilu)));
    if (!ilu)
        return nullptr;
    ilu->a = a;
    ilu->settings = *settings;
    ilu->second_state = ilu->levels_arena = arena_on(backend);
    ilu->dataflow = true;
    Arena scratch = arena_on(backend);
    const bool planned = plan(ilu, &scratch);
    arena_free(&scratch);
    /* Kernels that spin-wait have hung AMD cards, rocSPARSE's among them. */
    if (settings->schedule == SCHEDULE_LEVELS || (settings->schedule == SCHEDULE_AUTO && gpu_is_amd()))
        use_levels(ilu);
    if (planned && !ilu->levels_arena.failed)
        return ilu;
    gpu_ilu_destroy(ilu);
    return nullptr;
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
    if (ilu->dataflow || ilu->levels_arena.failed || gpu_of(backend)->capturing) {
        sweep_both(ilu, scale, r, z);
        return;
    }
    if (scale != ilu->levels_scale) {
        backend->ops->graph_release(backend, ilu->levels_graph);
        ilu->levels_graph = nullptr;
        ilu->levels_scale = scale;
    }
    backend->ops->copy(backend, ilu->levels_in, r, scalar_rows(ilu) * sizeof(double));
    backend->ops->run_captured(backend, &ilu->levels_graph, sweep_by_levels, ilu);
    backend->ops->copy(backend, z, ilu->levels_out, scalar_rows(ilu) * sizeof(double));
}

bool gpu_ilu_stalled(Ilu *ilu)
{
    if (!ilu->dataflow || !*static_cast<volatile int *>(ilu->spin_limit.timed_out))
        return false;
    use_levels(ilu);
    return true;
}

void gpu_ilu_destroy(Ilu *ilu)
{
    if (!ilu)
        return;
    ilu->arena.backend->ops->graph_release(ilu->arena.backend, ilu->levels_graph);
    arena_free(&ilu->second_state);
    arena_free(&ilu->levels_arena);
    arena_free(&ilu->arena);
}
