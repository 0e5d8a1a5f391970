/* The levels of a pattern's symmetrised graph, and the search for its triangles. */
#include "kernels/hip/planning.h"

/* The edge that entry k stands for, from the earlier row to the later. Of two mirrored entries, only the upper does. */
struct Edge {
    int32_t from, to;
    bool exists;

    __device__ Edge(const Pattern &a, int32_t k)
    {
        const int32_t row = row_of_entry(a, k), other = a.column[k];
        from = min(row, other);
        to = max(row, other);
        exists = other > row || find_column(a.column, a.row_start[other], a.row_start[other + 1], row) < 0;
    }
};

static __global__ void count_edges(int32_t count, Pattern a, int32_t *diagonal, int32_t *successors,
                                   int32_t *predecessors)
{
    const int64_t k = thread_index();
    if (k >= count)
        return;
    const Edge edge(a, (int32_t)k);
    if (edge.from == edge.to)
        diagonal[edge.from] = (int32_t)k;
    if (edge.exists) {
        atomicAdd(successors + edge.from, 1);
        atomicAdd(predecessors + edge.to, 1);
    }
}

static __global__ void list_edges(int32_t count, Pattern a, int32_t *next_free, int32_t *successor)
{
    const int64_t k = thread_index();
    if (k >= count)
        return;
    if (const Edge edge(a, (int32_t)k); edge.exists)
        successor[atomicAdd(next_free + edge.from, 1)] = edge.to;
}

/* The state of Kahn's topological sort. */
struct Frontier {
    int32_t *predecessors; /* of each row: those that have no level yet */
    int32_t *queue;
    int32_t *start, *size; /* of each level in the queue */
};

static __global__ void queue_sources(int32_t count, Frontier frontier)
{
    const int64_t row = thread_index();
    if (row < count && frontier.predecessors[row] == 0)
        frontier.queue[atomicAdd(frontier.size, 1)] = (int32_t)row;
}

/* Layout: a grid of any size, with LANES threads for each row of the level. */
static __global__ void queue_next_level(Levels graph, Frontier frontier, int32_t level, int32_t *level_of_row)
{
    constexpr int LANES = 16;
    const int32_t begin = frontier.start[level], end = begin + frontier.size[level];
    if (thread_index() == 0)
        frontier.start[level + 1] = end;
    for (int64_t at = begin + thread_index() / LANES; at < end; at += gridDim.x * (THREADS / LANES)) {
        const int32_t row = frontier.queue[at], last = graph.successor_start[row + 1];
        level_of_row[row] = level;
        for (int64_t k = graph.successor_start[row] + threadIdx.x % LANES; k < last; k += LANES) {
            const int32_t next = graph.successor[k];
            if (atomicAdd(frontier.predecessors + next, -1) == 1)
                frontier.queue[end + atomicAdd(frontier.size + level + 1, 1)] = next;
        }
    }
}

/* A launch costs as much as the host takes for about a thousand edges. So this gives up, and is false, on a graph that
 * is deep for its size, such as a band. */
static bool find_levels_on_device(Gpu *gpu, const Levels &graph, int32_t edges, int32_t *predecessors, int32_t *level)
{
    constexpr int32_t EDGES_PER_LAUNCH = 1024, BATCH = 64;
    const int32_t rows = graph.a.rows,
                  max_levels = (1 + (int32_t)((2LL * rows + edges) / EDGES_PER_LAUNCH) / BATCH) * BATCH;
    const int64_t blocks = std::min<int64_t>(4 * gpu->multiprocessors, divide_up(rows, THREADS));
    ScopedArena scratch(gpu);
    const Frontier frontier = {predecessors, DEVICE_ARRAY(&scratch, int32_t, rows),
                               DEVICE_ARRAY(&scratch, int32_t, max_levels + 1),
                               DEVICE_ARRAY(&scratch, int32_t, max_levels + 1)};
    launch_items(gpu, queue_sources, rows, frontier);
    for (int32_t done = 0; done < max_levels && wait_and_continue(gpu);) {
        for (const int32_t end = done + BATCH; done < end; done++)
            launch(gpu, queue_next_level, blocks, THREADS, graph, frontier, done, level);
        if (download_item(gpu, frontier.start, done) == rows)
            return true;
    }
    return false;
}

static void find_levels_on_host(Gpu *gpu, const Levels &graph, int32_t edges, int32_t *on_device)
{
    const int32_t rows = graph.a.rows;
    ScopedArena scratch(gpu);
    const int32_t *start = download(&scratch, graph.successor_start, rows + 1LL);
    const int32_t *successor = download(&scratch, graph.successor, edges);
    int32_t *level = HOST_ARRAY(&scratch, int32_t, rows);
    if (has_failed(gpu))
        return;
    for (int32_t row = 0; row < rows && not_cancelled(row); row++)
        for (int32_t k = start[row]; k < start[row + 1]; k++)
            level[successor[k]] = std::max(level[successor[k]], level[row] + 1);
    gpu->ops->copy(gpu, on_device, level, rows * sizeof *level);
    wait_and_continue(gpu);
}

constexpr int LENGTH_BITS = 6;

static __global__ void list_level_keys(int32_t count, Levels levels, uint64_t *keys, int32_t *rows, int32_t *last_level)
{
    const int64_t row = thread_index();
    if (row >= count)
        return;
    const int32_t level = levels.of_row[row], length = levels.diagonal[row] - levels.a.row_start[row];
    keys[row] = (uint64_t)level << LENGTH_BITS | min(length, (1 << LENGTH_BITS) - 1);
    rows[row] = (int32_t)row;
    if (levels.successor_start[row] == levels.successor_start[row + 1] && level > *last_level)
        atomicMax(last_level, level);
}

static __global__ void find_level_starts(int32_t count, const uint64_t *keys, int32_t *start)
{
    const int64_t at = thread_index();
    if (at < count && (at == count - 1 || keys[at] >> LENGTH_BITS != keys[at + 1] >> LENGTH_BITS))
        start[(keys[at] >> LENGTH_BITS) + 1] = (int32_t)at + 1;
}

static void sort_by_level(Arena *arena, Levels *levels)
{
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t count = levels->a.rows;
    ScopedArena scratch(gpu);
    uint64_t *keys = DEVICE_ARRAY(&scratch, uint64_t, count);
    int32_t *rows = DEVICE_ARRAY(arena, int32_t, count), *last_level = DEVICE_ARRAY(&scratch, int32_t, 1);
    launch_items(gpu, list_level_keys, count, *levels, keys, rows, last_level);
    levels->count = count ? download_item(gpu, last_level) + 1 : 0;
    gpu->ops->primitives->sort_pairs(gpu, count, bits_for(levels->count) + LENGTH_BITS, keys, rows);
    int32_t *start = DEVICE_ARRAY(arena, int32_t, levels->count + 1LL);
    launch_items(gpu, find_level_starts, count, keys, start);
    levels->rows = rows;
    levels->start = start;
    levels->host_start = download(arena, start, levels->count + 1LL);
}

Levels levels_create(Arena *arena, const Pattern *a)
{
    Gpu *gpu = gpu_of(arena->backend);
    const int32_t entries = pattern_blocks(gpu, *a);
    ScopedArena scratch(gpu);
    int32_t *diagonal = DEVICE_ARRAY(arena, int32_t, a->rows), *level = DEVICE_ARRAY(arena, int32_t, a->rows);
    int32_t *successor_start = DEVICE_ARRAY(arena, int32_t, a->rows + 1LL);
    int32_t *predecessors = DEVICE_ARRAY(&scratch, int32_t, a->rows);
    launch_items(gpu, count_edges, entries, *a, diagonal, successor_start, predecessors);
    const int32_t edges = scan_for_total(gpu, a->rows, successor_start);
    int32_t *successor = DEVICE_ARRAY(arena, int32_t, edges);
    launch_items(gpu, list_edges, entries, *a, duplicate(&scratch, successor_start, a->rows), successor);

    Levels levels = {*a, entries, 0, diagonal, successor_start, successor, level, nullptr, nullptr, nullptr};
    if (!find_levels_on_device(gpu, levels, edges, predecessors, level))
        find_levels_on_host(gpu, levels, edges, level);
    sort_by_level(arena, &levels);
    return levels;
}

/* Two long rows count as a triangle unseen, which bounds a thread's work. */
static __global__ void find_triangle(int32_t count, Levels levels, int *found)
{
    constexpr int32_t MAX_STEPS = 256;
    const Pattern &a = levels.a;
    const int64_t k = thread_index();
    if (k >= count || *found)
        return;
    const int32_t row = row_of_entry(a, (int32_t)k), other = a.column[k];
    if (other >= row)
        return;
    const ColumnLists lists = {(int32_t)k + 1, a.row_start[row + 1], levels.diagonal[other] + 1,
                               a.row_start[other + 1]};
    bool triangle = search_steps(lists) > MAX_STEPS;
    for (int32_t step = 0; !triangle && step < search_steps(lists); step++) {
        const Match match = search_step(lists, a.column, step);
        triangle = match.own >= 0 && match.own != levels.diagonal[row];
    }
    if (triangle)
        *found = 1;
}

bool may_have_triangles(Backend *backend, const Levels *levels)
{
    ScopedArena scratch(backend);
    int *found = DEVICE_ARRAY(&scratch, int, 1);
    launch_items(gpu_of(backend), find_triangle, levels->entries, *levels, found);
    return download_item(gpu_of(backend), found);
}
