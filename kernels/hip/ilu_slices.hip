/* Cuts the steps into slices, and lists their entries and runs. The upper sweep takes the steps from the last to the
 * first, so its slices are stored backwards. */
#include "kernels/hip/planning.h"

constexpr int32_t MAX_WIDTH = (1 << 22) - 1;

EVERYWHERE int split_log_for(const SliceShape &shape, int32_t length)
{
    int split_log = 0;
    while (2 << split_log <= shape.max_split && length > (int64_t)shape.part_entries << split_log)
        split_log++;
    return split_log;
}

/* One triangle's rows, in steps. */
struct Cutter {
    Levels levels;
    Tiling tiling;
    SliceShape shape;
    bool upper;

    __device__ int32_t first_of(int32_t row) const
    {
        return upper ? levels.diagonal[row] + 1 : levels.a.row_start[row];
    }

    __device__ int32_t length_of(int32_t row) const
    {
        return (upper ? levels.a.row_start[row + 1] : levels.diagonal[row]) - first_of(row);
    }

    /* The position in the pattern of a slice's entry `at`, or PADDING. */
    __device__ int32_t source_of(Slice slice, int32_t at, int32_t *row) const
    {
        const int32_t stride = slice.rows << slice.split_log, slot = at % stride;
        *row = tiling.order[slice.first_row + (slot >> slice.split_log)];
        const int32_t length = length_of(*row), part = slot & ((1 << slice.split_log) - 1);
        const int split_log = split_log_for(shape, length);
        const int32_t t = (at / stride << split_log) + part;
        return part < 1 << split_log && t < length ? first_of(*row) + t : PADDING;
    }
};

struct Slices {
    int32_t count, entries;
    const Slice *slices;
    const int32_t *before; /* for each position: how many slices begin at lower ones */
};

int32_t rows_in_slice(const Levels *levels, const SliceShape *shape)
{
    const int32_t usual_length = levels->a.rows ? levels->entries / levels->a.rows / 2 : 0;
    return shape->max_split >> split_log_for(*shape, usual_length);
}

DEVICE int32_t entries_of(Slice slice) { return (int32_t)slice.width * slice.rows << slice.split_log; }

/* The slices that hold the positions from `begin` to `end`. */
DEVICE Run slices_between(const Slices &cut, bool upper, int32_t begin, int32_t end)
{
    return upper ? Run{cut.count - cut.before[end], cut.count - cut.before[begin]}
                 : Run{cut.before[begin], cut.before[end]};
}

/* Cutting is greedy, so one thread does a step, or a section of a wide one. It leaves each slice at its first row. */
static __global__ void cut_steps(int32_t count, Cutter c, Slice *at_row, int32_t *is_first, int *too_long)
{
    const int32_t section = 16 * c.shape.slots;
    if (thread_index() >= count)
        return;
    int32_t begin = (int32_t)thread_index();
    const int32_t *bounds = c.tiling.step_start + c.tiling.step[c.tiling.order[begin]];
    if ((begin - bounds[0]) % section)
        return;
    for (const int32_t end = begin + min(section, bounds[1] - begin); begin < end;) {
        int32_t rows = 0, width = 0;
        int split_log = 0;
        for (; begin + rows < end; rows++) {
            const int32_t length = c.length_of(c.tiling.order[begin + rows]);
            const int own = split_log_for(c.shape, length);
            if (rows && (rows + 1) << max(own, split_log) > c.shape.slots)
                break;
            width = max(width, ((length - 1) >> own) + 1);
            split_log = max(own, split_log);
        }
        if (width > MAX_WIDTH)
            *too_long = 1;
        at_row[begin] = {0, begin, 0, (uint32_t)rows, (uint32_t)split_log, (uint32_t)width & MAX_WIDTH};
        is_first[begin] = 1;
        begin += rows;
    }
}

/* Full slices, which are most, come first among the entries, so that they start on a cache line. */
DEVICE int64_t place_of(const Cutter &c, Slice slice, int32_t s, int32_t count)
{
    constexpr int ALIGNMENT = 16;
    const bool full = slice.rows << slice.split_log == c.shape.slots;
    return full || c.shape.slots % ALIGNMENT ? s : (int64_t)count + s;
}

static __global__ void collect_slices(int32_t count, Cutter c, Slices cut, const Slice *at_row, Slice *slices,
                                      int32_t *sizes)
{
    const int64_t at = thread_index();
    if (at >= count || !starts_segment(cut.before, at))
        return;
    const int32_t *bounds = c.tiling.step_start + c.tiling.step[c.tiling.order[at]];
    const int32_t s = slices_between(cut, c.upper, (int32_t)at, (int32_t)at + 1).first;
    Slice slice = at_row[at];
    slice.after = slices_between(cut, c.upper, bounds[0], bounds[1]).first;
    slices[s] = slice;
    sizes[place_of(c, slice, s, cut.count)] = entries_of(slice);
}

static __global__ void place_slices(int32_t count, Cutter c, const int32_t *first_entry, Slice *slices)
{
    const int64_t s = thread_index();
    if (s < count)
        slices[s].first_entry = first_entry[place_of(c, slices[s], (int32_t)s, count)];
}

/* `before` lives in `scratch`. */
static Slices cut_slices(Arena *arena, Arena *scratch, const Cutter &c)
{
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t rows = c.levels.a.rows;
    Slice *at_row = DEVICE_ARRAY(scratch, Slice, rows);
    int32_t *before = DEVICE_ARRAY(scratch, int32_t, rows + 1LL);
    int *too_long = DEVICE_ARRAY(scratch, int, 1);
    launch_items(gpu, cut_steps, rows, c, at_row, before, too_long);
    const int32_t count = scan_for_total(gpu, rows, before);
    const auto refuse_if = [&](bool too_large) {
        if (too_large)
            backend_fail(gpu, BACKEND_NO_MEMORY, "a row or a factor is too large for one GPU; use more ranks");
        return has_failed(gpu);
    };
    if (refuse_if(download_item(gpu, too_long) || count >= INT32_MAX / 2))
        return {};
    Slice *slices = DEVICE_ARRAY(arena, Slice, count);
    int32_t *sizes = DEVICE_ARRAY(scratch, int32_t, 2 * count + 1);
    int64_t *total = DEVICE_ARRAY(scratch, int64_t, 1);
    launch_items(gpu, collect_slices, rows, c, Slices{count, 0, slices, before}, at_row, slices, sizes);
    gpu->ops->primitives->scan(gpu, 2 * count, sizes, total);
    launch_items(gpu, place_slices, count, c, sizes, slices);
    const int64_t entries = download_item(gpu, total);
    return refuse_if(entries >= INT32_MAX) ? Slices{} : Slices{count, (int32_t)entries, slices, before};
}

/* Lists each entry's source, and what `partner` makes of it. Layout: a wavefront for each slice. */
template <class Partner>
static __global__ void list_entries(Cutter c, Slices cut, Partner partner, int32_t *sources, int32_t *partners)
{
    if (thread_index() / WAVE >= cut.count)
        return;
    const Slice slice = cut.slices[thread_index() / WAVE];
    for (int32_t at = lane_id(), row; at < entries_of(slice); at += WAVE) {
        const int32_t source = c.source_of(slice, at, &row);
        sources[slice.first_entry + at] = source;
        partners[slice.first_entry + at] = source == PADDING ? PADDING : partner(c, row, c.levels.a.column[source]);
    }
}

template <class Partner>
static void list_all_entries(Arena *arena, const Cutter &c, const Slices &cut, Partner partner, const int32_t **sources,
                             const int32_t **partners)
{
    Gpu *gpu = gpu_of(arena->backend);
    int32_t *lists[] = {DEVICE_ARRAY(arena, int32_t, cut.entries), DEVICE_ARRAY(arena, int32_t, cut.entries)};
    launch(gpu, list_entries<Partner>, divide_up(cut.count, THREADS / gpu->wave), THREADS, c, cut, partner, lists[0],
           lists[1]);
    *sources = lists[0];
    *partners = lists[1];
}

DEVICE int32_t stage_of(const Stages &stages, int32_t step) { return stages.of_step ? stages.of_step[step] : 0; }

DEVICE bool in_one_run(const Tiling &tiling, const Stages &stages, int32_t step, int32_t other_step)
{
    return tiling.worker[step] == tiling.worker[other_step] && stage_of(stages, step) == stage_of(stages, other_step);
}

/* A result stays in the ring until the position ring_rows further on is written, and every slice of the reader's own
 * step may be writing. */
struct SweepColumn {
    Stages stages;

    __device__ int32_t operator()(const Cutter &c, int32_t row, int32_t other) const
    {
        const Tiling &tiling = c.tiling;
        const int32_t low = min(tiling.step[row], tiling.step[other]), high = max(tiling.step[row], tiling.step[other]);
        const bool in_ring = in_one_run(tiling, stages, low, high) &&
                             tiling.step_start[high + 1] - tiling.step_start[low] <= c.shape.ring_rows;
        return in_ring ? -2 - tiling.position[other] : tiling.position[other];
    }
};

static __global__ void mark_runs(int32_t count, Tiling tiling, Stages stages, int32_t *is_first)
{
    const int64_t step = thread_index();
    if (step < count)
        is_first[step] = step == 0 || !in_one_run(tiling, stages, (int32_t)step - 1, (int32_t)step);
}

static __global__ void list_run_keys(int32_t count, Stages stages, bool upper, const int32_t *scanned, uint64_t *keys,
                                     int32_t *first_step, int32_t *runs_in_stage)
{
    const int64_t step = thread_index();
    if (step >= count || !starts_segment(scanned, step))
        return;
    const int32_t forward = stage_of(stages, (int32_t)step), stage = upper ? stages.count - 1 - forward : forward;
    keys[scanned[step]] = stage;
    first_step[scanned[step]] = (int32_t)step;
    atomicAdd(runs_in_stage + stage, 1);
}

static __global__ void list_runs(int32_t count, Cutter c, Slices cut, const int32_t *scanned, const int32_t *first_step,
                                 Run *runs)
{
    const int64_t at = thread_index();
    if (at >= count)
        return;
    const int32_t first = first_step[at];
    const int32_t end = first_not_below(scanned + 1, first, c.tiling.steps, scanned[first + 1] + 1);
    runs[at] = slices_between(cut, c.upper, c.tiling.step_start[first], c.tiling.step_start[end]);
}

static void plan_runs(Arena *arena, const Cutter &c, const Slices &cut, const Stages &stages, SweepPlan *plan)
{
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t steps = c.tiling.steps;
    ScopedArena scratch(gpu);
    int32_t *is_first = DEVICE_ARRAY(&scratch, int32_t, steps + 1LL);
    launch_items(gpu, mark_runs, steps, c.tiling, stages, is_first);
    const int32_t count = scan_for_total(gpu, steps, is_first);
    uint64_t *keys = DEVICE_ARRAY(&scratch, uint64_t, count);
    int32_t *first_step = DEVICE_ARRAY(&scratch, int32_t, count);
    int32_t *stage_start = DEVICE_ARRAY(&scratch, int32_t, stages.count + 1LL);
    Run *runs = DEVICE_ARRAY(arena, Run, count);
    launch_items(gpu, list_run_keys, steps, stages, c.upper, is_first, keys, first_step, stage_start);
    gpu->ops->primitives->sort_pairs(gpu, count, bits_for(stages.count), keys, first_step);
    gpu->ops->primitives->scan(gpu, stages.count, stage_start, nullptr);
    launch_items(gpu, list_runs, count, c, cut, is_first, first_step, runs);
    plan->stages = stages.count;
    plan->runs = runs;
    plan->host_stage_start = download(arena, stage_start, stages.count + 1LL);
}

SweepPlan sweep_plan_create(Arena *arena, const Levels *levels, const Tiling *tiling, const Stages *stages,
                            const SliceShape *shape, bool upper)
{
    const Cutter c = {*levels, *tiling, *shape, upper};
    ScopedArena scratch(arena->backend);
    const Slices cut = cut_slices(arena, &scratch, c);
    SweepPlan plan = {};
    plan.count = cut.count;
    plan.entries = cut.entries;
    plan.slices = cut.slices;
    list_all_entries(arena, c, cut, SweepColumn{*stages}, &plan.source, &plan.column);
    plan_runs(arena, c, cut, *stages, &plan);
    return plan;
}

struct TransposedEntry {
    __device__ int32_t operator()(const Cutter &c, int32_t row, int32_t other) const
    {
        return find_column(c.levels.a.column, c.levels.diagonal[other] + 1, c.levels.a.row_start[other + 1], row);
    }
};

static __global__ void look_up(int32_t count, const int32_t *table, const int32_t *index, int32_t *found)
{
    const int64_t i = thread_index();
    if (i < count)
        found[i] = table[index[i]];
}

static const int32_t *gathered(Arena *arena, int32_t count, const int32_t *table, const int32_t *index)
{
    int32_t *found = DEVICE_ARRAY(arena, int32_t, count);
    launch_items(gpu_of(arena->backend), look_up, count, table, index, found);
    return found;
}

EliminationPlan elimination_plan_create(Arena *arena, const Levels *levels, bool pivots_only)
{
    EliminationPlan plan = {};
    if (pivots_only) {
        const int wave = gpu_of(arena->backend)->wave;
        const Tiling by_levels = {1, levels->count, levels->rows, nullptr, levels->of_row, levels->start, nullptr};
        const Cutter c = {*levels, by_levels, {wave, wave, 1, 0}, false};
        ScopedArena scratch(arena->backend);
        const Slices cut = cut_slices(arena, &scratch, c);
        plan.slices = cut.slices;
        plan.diagonal = gathered(arena, levels->a.rows, levels->diagonal, levels->rows);
        list_all_entries(arena, c, cut, TransposedEntry{}, &plan.source, &plan.transposed);
        plan.by_level.start = gathered(arena, levels->count + 1, cut.before, levels->start);
    } else {
        plan.by_level.start = duplicate(arena, levels->start, levels->count + 1LL);
    }
    plan.by_level.levels = levels->count;
    plan.by_level.host_start = download(arena, plan.by_level.start, levels->count + 1LL);
    return plan;
}
