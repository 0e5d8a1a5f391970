/* The rows are cut into tiles, which are assigned to the workers. A chain is a path of dependent rows, so it has at
 * most one row in each level. There are three cuts:
 *
 * Pencils: chains at the commonest stride are joined with their neighbours. On a regular grid that gives compact boxes.
 *
 * Ranges of consecutive rows are flatter, but no path ever comes back to one, however irregular the graph. Of these two
 * cuts, the one with the shorter critical path is kept.
 *
 * Where the numbering has no locality, nearly every level of the ranges' critical path crosses between workers. Then
 * the balance of each level counts most, and chains along any edges are dealt out block-cyclically. */
#include "kernels/hip/planning.h"

extern "C" {
#include "kernels/plan/workers.h"
}

/* In steps: the cost of a dependency between resident workers, and of a launch. */
constexpr int32_t CROSSING_COST = 4, LAUNCH_COST = 8;

/* Chains or ranges, numbered in the order of their first rows. */
struct Pieces {
    int32_t count;
    const int32_t *of_row;
};

static __global__ void list_rows(int32_t count, const int32_t *level, uint64_t *keys, int32_t *rows)
{
    const int64_t row = thread_index();
    if (row < count) {
        keys[row] = level[row];
        rows[row] = (int32_t)row;
    }
}

/* A range that has a row must end before the row that is `width` places on in its level. */
static __global__ void find_range_limits(int32_t count, const uint64_t *level, const int32_t *rows, int32_t width,
                                         int32_t *end)
{
    const int64_t at = thread_index();
    if (at < count)
        end[rows[at]] = at + width < count && level[at + width] == level[at] ? rows[at + width] : count;
}

/* In place: a newer value only brings in later numbers sooner. */
static __global__ void extend_suffix_minimum(int32_t count, int32_t distance, int32_t *numbers)
{
    const int64_t i = thread_index();
    if (i + distance < count)
        numbers[i] = min(numbers[i], numbers[i + distance]);
}

static __global__ void mark_range_starts(int32_t count, const int32_t *jump, int32_t *double_jump, int32_t *is_start)
{
    const int64_t row = thread_index();
    if (row >= count)
        return;
    const int32_t target = jump[row];
    double_jump[row] = target < count ? jump[target] : count;
    if (row == 0)
        is_start[0] = 1;
    if (target < count && (row == 0 || is_start[row]))
        is_start[target] = 1;
}

static __global__ void number_pieces(int32_t count, const int32_t *scanned, const int32_t *first_row, int32_t *piece)
{
    const int64_t row = thread_index();
    if (row < count)
        piece[row] = scanned[(first_row ? first_row[row] : row) + 1] - 1;
}

/* Each range is as long as it can be with at most `width` rows of a level. Every row finds where a range that began
 * with it would end, and pointer jumping follows those ends from row 0. */
static Pieces find_ranges(Arena *arena, const Levels &levels, int32_t width)
{
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t rows = levels.a.rows;
    ScopedArena scratch(gpu);
    uint64_t *keys = DEVICE_ARRAY(&scratch, uint64_t, rows);
    int32_t *spare = DEVICE_ARRAY(&scratch, int32_t, rows), *end = DEVICE_ARRAY(&scratch, int32_t, rows);
    int32_t *is_start = DEVICE_ARRAY(&scratch, int32_t, rows + 1LL), *range = DEVICE_ARRAY(arena, int32_t, rows);
    launch_items(gpu, list_rows, rows, levels.of_row, keys, spare);
    gpu->ops->primitives->sort_pairs(gpu, rows, bits_for(levels.count), keys, spare);
    launch_items(gpu, find_range_limits, rows, keys, spare, width, end);
    for (int round = 0; round < bits_for(rows); round++)
        launch_items(gpu, extend_suffix_minimum, rows, 1 << round, end);
    for (int round = 0; round < bits_for(rows / width + 2LL); round++, std::swap(end, spare))
        launch_items(gpu, mark_range_starts, rows, end, spare, is_start);
    const int32_t count = scan_for_total(gpu, rows, is_start);
    launch_items(gpu, number_pieces, rows, is_start, nullptr, range);
    return {count, range};
}

constexpr int STRIDES_PER_THREAD = 16;

/* A histogram of row - column in the lower triangle. A grid has only a few strides, so each thread block first counts
 * them in a small table in shared memory. */
static __global__ void count_strides(Levels levels, int32_t *seen)
{
    __shared__ int32_t strides[THREADS], counts[THREADS];
    strides[threadIdx.x] = counts[threadIdx.x] = 0;
    __syncthreads();
    for (int turn = 0; turn < STRIDES_PER_THREAD; turn++) {
        const int64_t k = ((int64_t)blockIdx.x * STRIDES_PER_THREAD + turn) * THREADS + threadIdx.x;
        const int32_t stride = k < levels.entries ? row_of_entry(levels.a, (int32_t)k) - levels.a.column[k] : 0;
        if (stride <= 0)
            continue;
        const int slot = (int)(scrambled(stride) % THREADS), holder = atomicCAS(strides + slot, 0, stride);
        if (holder == 0 || holder == stride)
            atomicAdd(counts + slot, 1);
        else
            atomicAdd(seen + stride, 1);
    }
    __syncthreads();
    if (counts[threadIdx.x])
        atomicAdd(seen + strides[threadIdx.x], counts[threadIdx.x]);
}

/* The high half of `best` gets the largest count, and the low half the complement of its smallest stride. */
static __global__ void find_commonest(int32_t count, const int32_t *seen, unsigned long long *best)
{
    const int64_t stride = thread_index();
    if (stride >= count || !seen[stride])
        return;
    const unsigned long long own = (unsigned long long)seen[stride] << 32 | ~(uint32_t)stride;
    if (own > *best)
        atomicMax(best, own);
}

static __global__ void link_at_stride(int32_t count, Levels levels, int32_t stride, int32_t *earlier)
{
    const int64_t row = thread_index();
    if (row >= count)
        return;
    const int32_t before = (int32_t)row - stride;
    const bool coupled = find_column(levels.a.column, levels.a.row_start[row], levels.diagonal[row], before) >= 0;
    earlier[row] = coupled ? before : (int32_t)row;
}

/* Greedy matching. In each turn, a row without a link asks for its next nearest predecessor. The lowest row of the
 * earliest turn gets it. */
struct Links {
    Levels levels;
    int32_t turn;
    unsigned long long *winner; /* of each row: the highest bid */
    int32_t *earlier;

    __device__ int32_t wanted_by(int64_t row) const
    {
        const int32_t k = levels.diagonal[row] - 1 - turn;
        return k >= levels.a.row_start[row] && (turn == 0 || earlier[row] == row) ? levels.a.column[k] : -1;
    }

    __device__ unsigned long long bid(int64_t row) const { return ~((unsigned long long)turn << 32 | row); }
};

static __global__ void ask_for_links(int32_t count, Links links)
{
    const int64_t row = thread_index();
    if (const int32_t wanted = row < count ? links.wanted_by(row) : -1; wanted >= 0)
        atomicMax(links.winner + wanted, links.bid(row));
}

static __global__ void grant_links(int32_t count, Links links)
{
    const int64_t row = thread_index();
    if (row >= count)
        return;
    const int32_t wanted = links.wanted_by(row);
    if (wanted >= 0 && links.winner[wanted] == links.bid(row))
        links.earlier[row] = wanted;
    else if (links.turn == 0)
        links.earlier[row] = (int32_t)row;
}

/* In place: a newer value is only nearer to the chain's first row. */
static __global__ void jump_back(int32_t count, int32_t *earlier, int32_t *is_first)
{
    const int64_t row = thread_index();
    if (row < count) {
        is_first[row] = earlier[row] == row;
        earlier[row] = earlier[earlier[row]];
    }
}

/* `earlier` has each row's link, or the row itself if it begins a chain. */
static Pieces follow_links(Arena *arena, const Levels &levels, int32_t *earlier)
{
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t rows = levels.a.rows;
    int32_t *is_first = DEVICE_ARRAY(arena, int32_t, rows + 1LL), *chain = DEVICE_ARRAY(arena, int32_t, rows);
    for (int round = 0; round < bits_for(levels.count + 1LL); round++)
        launch_items(gpu, jump_back, rows, earlier, is_first);
    const int32_t count = scan_for_total(gpu, rows, is_first);
    launch_items(gpu, number_pieces, rows, is_first, earlier, chain);
    return {count, chain};
}

/* None if they are short: such pencils are worse than ranges, and would take the host long to join. */
static Pieces find_straight_chains(Arena *arena, const Levels &levels)
{
    constexpr int32_t MIN_MEAN_LENGTH = 16, FEW = 2048;
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t rows = levels.a.rows;
    ScopedArena scratch(gpu);
    int32_t *seen = DEVICE_ARRAY(&scratch, int32_t, rows);
    auto *best = DEVICE_ARRAY(&scratch, unsigned long long, 1);
    launch(gpu, count_strides, divide_up(levels.entries, THREADS * STRIDES_PER_THREAD), THREADS, levels, seen);
    launch_items(gpu, find_commonest, rows, seen, best);
    const unsigned long long commonest = download_item(gpu, best);
    if (!commonest || rows - (int32_t)(commonest >> 32) > rows / MIN_MEAN_LENGTH + FEW)
        return {};
    int32_t *earlier = seen;
    launch_items(gpu, link_at_stride, rows, levels, (int32_t) ~(uint32_t)commonest, earlier);
    return follow_links(arena, levels, earlier);
}

static Pieces find_any_chains(Arena *arena, const Levels &levels)
{
    constexpr int TURNS = 8;
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t rows = levels.a.rows;
    ScopedArena scratch(gpu);
    Links links = {levels, 0, DEVICE_ARRAY(&scratch, unsigned long long, rows), DEVICE_ARRAY(&scratch, int32_t, rows)};
    for (; links.turn < TURNS; links.turn++) {
        launch_items(gpu, ask_for_links, rows, links);
        launch_items(gpu, grant_links, rows, links);
    }
    return follow_links(arena, levels, links.earlier);
}

constexpr int MAX_NEIGHBOURS = 8;

/* Each chain keeps its nearest earlier neighbours, as their numbers plus 1, in descending order. A number that is
 * pushed out of a slot moves on to the next. */
static __global__ void find_neighbours(int32_t count, Pattern a, const int32_t *chain, int32_t *table)
{
    const int64_t k = thread_index();
    if (k >= count)
        return;
    const int32_t own = chain[row_of_entry(a, (int32_t)k)], other = chain[a.column[k]];
    int32_t *slots = table + (int64_t)max(own, other) * MAX_NEIGHBOURS;
    int32_t moving = own == other ? 0 : min(own, other) + 1;
    for (int slot = 0; moving && slot < MAX_NEIGHBOURS; slot++) {
        const int32_t seen = slots[slot], held = seen >= moving ? seen : atomicMax(slots + slot, moving);
        moving = held == moving ? 0 : min(held, moving);
    }
}

/* The lower triangle of the graph of the chains, on the host. */
static Pattern graph_of_chains(Arena *arena, const Levels &levels, Pieces chains)
{
    const int64_t slots = (int64_t)chains.count * MAX_NEIGHBOURS;
    int32_t *table = DEVICE_ARRAY(arena, int32_t, slots);
    launch_items(gpu_of(arena->backend), find_neighbours, levels.entries, levels.a, chains.of_row, table);
    int32_t *neighbour = download(arena, table, slots), *start = HOST_ARRAY(arena, int32_t, chains.count + 1LL);
    int32_t edges = 0;
    for (int64_t slot = 0; slot < slots && !has_failed(arena->backend); slot++) {
        if (neighbour[slot])
            neighbour[edges++] = neighbour[slot] - 1;
        start[slot / MAX_NEIGHBOURS + 1] = edges;
    }
    return {chains.count, 1, start, neighbour};
}

/* `first` counts from the last level, so that it can start from zero. */
static __global__ void find_extents(int32_t count, Levels levels, const int32_t *piece, GroupExtent *extents)
{
    const int64_t row = thread_index();
    if (row >= count)
        return;
    GroupExtent *extent = extents + piece[row];
    const int32_t level = levels.of_row[row];
    if (extent->first < levels.count - level)
        atomicMax(&extent->first, levels.count - level);
    if (extent->last < level)
        atomicMax(&extent->last, level);
}

/* On the host: a group for each piece, with `size` rows in a level. */
static Groups groups_of(Arena *arena, const Levels &levels, Pieces pieces, int32_t size)
{
    GroupExtent *extents = DEVICE_ARRAY(arena, GroupExtent, pieces.count);
    launch_items(gpu_of(arena->backend), find_extents, levels.a.rows, levels, pieces.of_row, extents);
    const Groups groups = {pieces.count, HOST_ARRAY(arena, int32_t, pieces.count),
                           download(arena, extents, pieces.count)};
    for (int32_t g = 0; g < groups.count && !has_failed(arena->backend); g++) {
        groups.of_row[g] = g;
        groups.extent[g] = {size, levels.count - groups.extent[g].first, groups.extent[g].last};
    }
    return groups;
}

/* The workers of the pieces: from a table, or else cyclically, `block` pieces at a time. */
struct Assignment {
    int32_t workers;
    const int32_t *table;
    int32_t block;
};

static __global__ void list_workers(int32_t count, const int32_t *rows, const int32_t *piece_of_row, Assignment to,
                                    uint64_t *keys)
{
    const int64_t at = thread_index();
    if (at >= count)
        return;
    const int32_t piece = piece_of_row[rows[at]];
    keys[at] = to.table ? to.table[piece] : piece / to.block % to.workers;
}

static __global__ void mark_steps(int32_t count, const uint64_t *worker, const int32_t *order, const int32_t *level,
                                  int32_t *is_first)
{
    const int64_t at = thread_index();
    if (at < count)
        is_first[at] = at == 0 || worker[at] != worker[at - 1] || level[order[at]] != level[order[at - 1]];
}

static __global__ void list_steps(int32_t count, const uint64_t *keys, const int32_t *order, const int32_t *scanned,
                                  int32_t *position, int32_t *step, int32_t *step_start, int32_t *worker)
{
    const int64_t at = thread_index();
    if (at >= count)
        return;
    const int32_t own = scanned[at + 1] - 1;
    position[order[at]] = (int32_t)at;
    step[order[at]] = own;
    if (at == count - 1 || starts_segment(scanned, at + 1)) {
        step_start[own + 1] = (int32_t)at + 1;
        worker[own] = (int32_t)keys[at];
    }
}

static Tiling order_by_worker(Arena *arena, const Levels &levels, Pieces pieces, Assignment assignment)
{
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t rows = levels.a.rows;
    ScopedArena scratch(gpu);
    uint64_t *keys = DEVICE_ARRAY(&scratch, uint64_t, rows);
    int32_t *order = duplicate(arena, levels.rows, rows), *is_first = DEVICE_ARRAY(&scratch, int32_t, rows + 1LL);
    launch_items(gpu, list_workers, rows, order, pieces.of_row, assignment, keys);
    gpu->ops->primitives->sort_pairs(gpu, rows, bits_for(assignment.workers), keys, order);
    launch_items(gpu, mark_steps, rows, keys, order, levels.of_row, is_first);
    const int32_t steps = scan_for_total(gpu, rows, is_first);
    int32_t *position = DEVICE_ARRAY(arena, int32_t, rows), *step = DEVICE_ARRAY(arena, int32_t, rows);
    int32_t *step_start = DEVICE_ARRAY(arena, int32_t, steps + 1LL), *worker = DEVICE_ARRAY(arena, int32_t, steps);
    launch_items(gpu, list_steps, rows, keys, order, is_first, position, step, step_start, worker);
    return {assignment.workers, steps, order, position, step, step_start, worker};
}

enum Cut { PENCILS, RANGES };

/* Without workers after a failure, or if the graph has no such cut. */
static Tiling cut_into_tiles(Arena *arena, const Levels &levels, Cut cut, int32_t max_workers, int32_t width)
{
    Gpu *gpu = gpu_of(arena->backend);
    ScopedArena scratch(gpu);
    const Pieces pieces =
        cut == PENCILS ? find_straight_chains(&scratch, levels) : find_ranges(&scratch, levels, width);
    if (!pieces.count)
        return {};
    Groups tiles = groups_of(&scratch, levels, pieces, cut == PENCILS ? 1 : width);
    if (cut == PENCILS) {
        const Pattern graph = graph_of_chains(&scratch, levels, pieces);
        if (!has_failed(gpu))
            cluster_by_stride(gpu, &graph, width, &tiles);
    }
    if (wait_and_continue(gpu))
        assign_tiles(&scratch, pieces.count, levels.count, max_workers, width, &tiles);
    if (!wait_and_continue(gpu))
        return {};
    return order_by_worker(arena, levels, pieces, {tiles.count, upload(&scratch, tiles.of_row, pieces.count), 0});
}

static Tiling deal_chains(Arena *arena, const Levels &levels, int32_t max_workers, int32_t min_width)
{
    ScopedArena scratch(arena->backend);
    const Pieces chains = find_any_chains(&scratch, levels);
    const int32_t workers = (int32_t)std::min<int64_t>(max_workers, divide_up(chains.count, min_width));
    return order_by_worker(arena, levels, chains, {workers, nullptr, min_width});
}

/* A worker's next step begins `step` after its last. Another worker can use a result `crossing` after it, rounded down
 * to a multiple of `period`. */
struct Costs {
    int32_t step, crossing, period;
};

/* Passes the time of a row's step on to the steps that wait for it. */
struct TimingTask {
    static constexpr int GROUP = 8;
    Levels levels;
    Tiling tiling;
    Costs costs;
    int32_t *time;

    __device__ void operator()(int32_t at) const
    {
        const int32_t row = levels.rows[at], step = tiling.step[row], worker = tiling.worker[step];
        const int32_t now = load_relaxed(time + step), elsewhere = (now + costs.crossing) / costs.period * costs.period;
        const int lane = threadIdx.x % GROUP;
        if (lane == 0 && tiling.position[row] == tiling.step_start[step]) {
            if (step + 1 < tiling.steps && tiling.worker[step + 1] == worker)
                atomicMax(time + step + 1, now + costs.step);
            else
                atomicMax(time + tiling.steps, now);
        }
        for (int64_t k = levels.successor_start[row] + lane; k < levels.successor_start[row + 1]; k += GROUP) {
            const int32_t waiting = tiling.step[levels.successor[k]];
            if (tiling.worker[waiting] != worker)
                atomicMax(time + waiting, elsewhere);
        }
    }
};

/* The earliest time of each step, and after them the latest of all. */
static int32_t *time_steps(Arena *arena, const Levels &levels, const Tiling &tiling, Costs costs)
{
    int32_t *time = DEVICE_ARRAY(arena, int32_t, tiling.steps + 1LL);
    if (!has_failed(arena->backend))
        launch_levels(gpu_of(arena->backend), TimingTask{levels, tiling, costs, time},
                      {levels.count, levels.start, levels.host_start});
    return time;
}

static int32_t critical_path(Gpu *gpu, const Levels &levels, const Tiling &tiling, Costs costs)
{
    ScopedArena scratch(gpu);
    return download_item(gpu, time_steps(&scratch, levels, tiling, costs), tiling.steps);
}

/* Wide enough that the tiles of the widest level find a worker each. */
static int32_t tile_width(const Levels &levels, int32_t max_workers, int32_t min_width)
{
    int32_t widest = 0, width = min_width;
    for (int32_t level = 0; level < levels.count; level++)
        widest = std::max(widest, levels.host_start[level + 1] - levels.host_start[level]);
    while ((int64_t)width * max_workers < widest)
        width *= 2;
    return width;
}

Tiling tiling_create(Arena *arena, const Levels *levels, int32_t max_workers, int32_t min_width)
{
    constexpr Costs DATAFLOW = {1, CROSSING_COST, 1};
    Gpu *gpu = gpu_of(arena->backend);
    if (has_failed(gpu))
        return {};
    const int32_t width = tile_width(*levels, max_workers, min_width);
    const Tiling ranges = cut_into_tiles(arena, *levels, RANGES, max_workers, width);
    if (ranges.workers <= 1)
        return ranges;
    const Tiling pencils = cut_into_tiles(arena, *levels, PENCILS, max_workers, width);
    /* A critical path takes a launch for each level, which a deep graph without pencils is spared. */
    if (!pencils.workers && levels->count > 64 + levels->a.rows / 1024)
        return ranges;
    const int32_t by_ranges = critical_path(gpu, *levels, ranges, DATAFLOW);
    if (pencils.workers && critical_path(gpu, *levels, pencils, DATAFLOW) < by_ranges)
        return pencils;
    if (by_ranges < 0.85 * CROSSING_COST * (levels->count - 1))
        return ranges;
    return deal_chains(arena, *levels, max_workers, min_width);
}

static __global__ void divide(int32_t count, int32_t by, int32_t *numbers)
{
    const int64_t i = thread_index();
    if (i < count)
        numbers[i] /= by;
}

/* The workers form a pipeline. If a path crosses between them at most c times, and each does k steps in a stage, the
 * time is about (levels / k + c) (LAUNCH_COST + k), which is least at k^2 = levels LAUNCH_COST / c. */
Stages stages_create(Arena *arena, const Levels *levels, const Tiling *tiling)
{
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t crossings = tiling->workers > 1 ? critical_path(gpu, *levels, *tiling, {0, 1, 1}) : 0;
    if (!crossings)
        return {1, nullptr};
    const int32_t k = (int32_t)ceil(sqrt((double)levels->count * LAUNCH_COST / crossings));
    int32_t *stage = time_steps(arena, *levels, *tiling, {1, k, k});
    launch_items(gpu, divide, tiling->steps + 1, k, stage);
    return {download_item(gpu, stage, tiling->steps) + 1, stage};
}
