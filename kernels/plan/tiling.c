/* The rows are cut into tiles, which are assigned to the workers. Of two cuts, the one with the shorter critical path
 * is kept.
 *
 * Pencils: a chain is a path of dependent rows, so it has at most one row in each level, and neighbouring chains are
 * joined. On a regular grid that gives compact boxes.
 *
 * Ranges of consecutive rows are flatter, but no path ever comes back to one, however irregular the graph. */
#include "kernels/plan/tiling.h"

#include "kernels/arithmetic.h"
#include "kernels/cancellation.h"
#include "kernels/plan/cluster.h"
#include "kernels/plan/sorting.h"

/* The cost of a dependency between workers, relative to one within a worker. */
static const float CROSSING_COST = 4;

static void find_levels(const Pattern *a, Tiling *tiling)
{
    int32_t *level = tiling->level;
    for (int32_t row = 0; row < a->rows; row++) {
        int32_t k = a->row_start[row];
        for (; a->column[k] < row; k++)
            if (level[row] <= level[a->column[k]])
                level[row] = level[a->column[k]] + 1;
        tiling->diagonal[row] = k;
        for (k++; k < a->row_start[row + 1]; k++)
            if (level[a->column[k]] <= level[row])
                level[a->column[k]] = level[row] + 1;
        if (tiling->levels <= level[row])
            tiling->levels = level[row] + 1;
    }
}

/* Long chains make few tiles to cross. A row follows the commonest step where it can, and otherwise its nearest
 * predecessor that still ends a chain. */
static void find_chains(const Pattern *a, const Tiling *tiling, int32_t step, bool *continued, Groups *chains)
{
    for (int32_t row = 0; row < a->rows; row++)
        if (find_column(a->column, a->row_start[row], tiling->diagonal[row], row - step) >= 0)
            continued[row - step] = true;
    for (int32_t row = 0; row < a->rows; row++) {
        int32_t k = find_column(a->column, a->row_start[row], tiling->diagonal[row], row - step);
        if (k < 0)
            for (k = tiling->diagonal[row] - 1; k >= a->row_start[row] && continued[a->column[k]];)
                k--;
        if (k >= a->row_start[row]) {
            continued[a->column[k]] = true;
            chains->of_row[row] = chains->of_row[a->column[k]];
        } else {
            chains->extent[chains->count] = (GroupExtent){.size = 1, .first = tiling->level[row]};
            chains->of_row[row] = chains->count++;
        }
        chains->extent[chains->of_row[row]].last = tiling->level[row];
    }
}

/* `rows_in_level` holds zeros. */
static void find_ranges(int32_t rows, const int32_t *level, int32_t width, int32_t *rows_in_level, Groups *tiles)
{
    for (int32_t begin = 0, end; begin < rows; begin = end) {
        GroupExtent tile = {.first = level[begin]};
        for (end = begin; end < rows && rows_in_level[level[end]] < width; end++) {
            const int32_t size = ++rows_in_level[level[end]];
            tile = (GroupExtent){size > tile.size ? size : tile.size, level[end] < tile.first ? level[end] : tile.first,
                                 level[end] > tile.last ? level[end] : tile.last};
            tiles->of_row[end] = tiles->count;
        }
        for (int32_t row = begin; row < end; row++)
            rows_in_level[level[row]] = 0;
        tiles->extent[tiles->count++] = tile;
    }
}

/* Wide enough that the tiles of the widest level find a worker each. */
static int32_t tile_width(const int32_t *level_start, int32_t levels, int32_t max_workers, int32_t min_width)
{
    int32_t widest = 0, width = min_width;
    for (int32_t level = 0; level < levels; level++)
        if (widest < level_start[level + 1] - level_start[level])
            widest = level_start[level + 1] - level_start[level];
    while ((int64_t)width * max_workers < widest)
        width *= 2;
    return width;
}

typedef struct {
    double busy_until; /* in levels */
    int32_t worker;
} Load;

static bool less_busy(Load a, Load b)
{
    return a.busy_until < b.busy_until || (a.busy_until == b.busy_until && a.worker < b.worker);
}

static void sift_down(Load *heap, int32_t count)
{
    const Load top = heap[0];
    int32_t at = 0;
    for (int32_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && less_busy(heap[child + 1], heap[child]);
        if (!less_busy(heap[child], top))
            break;
        heap[at] = heap[child];
    }
    heap[at] = top;
}

/* In the order in which they begin, each tile goes to the worker that is free first. The groups then are the
 * workers. */
static bool assign_tiles(Arena *scratch, int32_t rows, int32_t levels, int32_t max_workers, int32_t width,
                         Groups *tiles)
{
    const int32_t workers = tiles->count < max_workers ? tiles->count : max_workers;
    int32_t *first = HOST_ARRAY(scratch, int32_t, tiles->count), *sorted = HOST_ARRAY(scratch, int32_t, tiles->count);
    int32_t *start = HOST_ARRAY(scratch, int32_t, (int64_t)levels + 2);
    int32_t *worker_of = HOST_ARRAY(scratch, int32_t, tiles->count);
    Load *heap = HOST_ARRAY(scratch, Load, workers);
    if (scratch->failed)
        return false;
    for (int32_t tile = 0; tile < tiles->count; tile++)
        first[tile] = tiles->extent[tile].first;
    sort_by_key(tiles->count, NULL, first, levels, start, sorted);
    for (int32_t worker = 0; worker < workers; worker++)
        heap[worker].worker = worker;
    for (int32_t i = 0; i < tiles->count; i++) {
        const GroupExtent tile = tiles->extent[sorted[i]];
        worker_of[sorted[i]] = heap[0].worker;
        heap[0].busy_until = fmax(heap[0].busy_until, tile.first) + (tile.last - tile.first + 1.0) * tile.size / width;
        sift_down(heap, workers);
    }
    for (int32_t row = 0; row < rows; row++)
        tiles->of_row[row] = worker_of[tiles->of_row[row]];
    tiles->count = workers;
    return true;
}

/* When the last row would be done, with each worker taking one step for each of its levels. */
static float critical_path(Arena *scratch, const Pattern *a, const Tiling *tiling, const int32_t *level_start,
                           const Groups *workers)
{
    float *row_done = HOST_ARRAY(scratch, float, a->rows), *clock = HOST_ARRAY(scratch, float, workers->count),
          last = 0;
    float *next = HOST_ARRAY(scratch, float, workers->count);
    for (int32_t level = 0; !scratch->failed && level < tiling->levels && !is_cancelled(); level++) {
        for (int32_t at = level_start[level]; at < level_start[level + 1]; at++) {
            const int32_t row = tiling->by_level[at], worker = workers->of_row[row];
            float done = clock[worker] + 1;
            for (int32_t k = a->row_start[row]; k < tiling->diagonal[row]; k++)
                if (workers->of_row[a->column[k]] != worker && done < row_done[a->column[k]] + CROSSING_COST)
                    done = row_done[a->column[k]] + CROSSING_COST;
            next[worker] = done > next[worker] ? done : next[worker];
        }
        for (int32_t at = level_start[level]; at < level_start[level + 1]; at++) {
            const int32_t row = tiling->by_level[at], worker = workers->of_row[row];
            row_done[row] = clock[worker] = next[worker];
            last = last > clock[worker] ? last : clock[worker];
        }
    }
    return last;
}

/* Rows of like length go side by side, so that slices need little padding. */
static void order_by_level(const Pattern *a, Tiling *tiling, int32_t *level_start)
{
    enum { LENGTH_CLASSES = 64 };
    int32_t *length = tiling->position, *by_length = tiling->order, length_start[LENGTH_CLASSES + 2] = {0};
    for (int32_t row = 0; row < a->rows; row++)
        length[row] = (int32_t)fmin(tiling->diagonal[row] - a->row_start[row], LENGTH_CLASSES - 1);
    sort_by_key(a->rows, NULL, length, LENGTH_CLASSES, length_start, by_length);
    sort_by_key(a->rows, by_length, tiling->level, tiling->levels, level_start, tiling->by_level);
}

/* NULL if out of memory. */
static const Groups *choose_workers(Arena *scratch, const Pattern *a, const Tiling *tiling, const int32_t *level_start,
                                    int32_t max_workers, int32_t width)
{
    Groups *pencils = HOST_ARRAY(scratch, Groups, 2), *ranges = pencils ? pencils + 1 : NULL;
    for (int cut = 0; pencils && cut < 2; cut++)
        pencils[cut] = (Groups){0, HOST_ARRAY(scratch, int32_t, a->rows), HOST_ARRAY(scratch, GroupExtent, a->rows)};
    bool *continued = HOST_ARRAY(scratch, bool, a->rows);
    int32_t *rows_in_level = HOST_ARRAY(scratch, int32_t, tiling->levels),
            *seen = HOST_ARRAY(scratch, int32_t, a->rows);
    if (!pencils || scratch->failed)
        return NULL;
    find_chains(a, tiling, commonest_step(a, seen), continued, pencils);
    find_ranges(a->rows, tiling->level, width, rows_in_level, ranges);
    if (!cluster_by_step(scratch->backend, a, width, pencils) ||
        !assign_tiles(scratch, a->rows, tiling->levels, max_workers, width, pencils) ||
        !assign_tiles(scratch, a->rows, tiling->levels, max_workers, width, ranges))
        return NULL;
    const bool by_pencils = critical_path(scratch, a, tiling, level_start, pencils) <
                            critical_path(scratch, a, tiling, level_start, ranges);
    return scratch->failed ? NULL : by_pencils ? pencils : ranges;
}

bool tiling_create(Arena *arena, const Pattern *a, int32_t max_workers, int32_t min_width, Tiling *tiling)
{
    const int32_t rows = a->rows;
    Arena scratch = arena_on(arena->backend);
    *tiling = (Tiling){.diagonal = HOST_ARRAY(arena, int32_t, rows),
                       .level = HOST_ARRAY(arena, int32_t, rows),
                       .by_level = HOST_ARRAY(arena, int32_t, rows),
                       .order = HOST_ARRAY(arena, int32_t, rows),
                       .position = HOST_ARRAY(arena, int32_t, rows),
                       .worker_start = HOST_ARRAY(arena, int32_t, max_workers + 2)};
    int32_t *level_start = HOST_ARRAY(&scratch, int32_t, (int64_t)rows + 2);
    const Groups *workers = NULL;
    if (!arena->failed && level_start) {
        find_levels(a, tiling);
        order_by_level(a, tiling, level_start);
        workers = choose_workers(&scratch, a, tiling, level_start, max_workers,
                                 tile_width(level_start, tiling->levels, max_workers, min_width));
    }
    if (workers) {
        tiling->workers = workers->count;
        sort_by_key(rows, tiling->by_level, workers->of_row, tiling->workers, tiling->worker_start, tiling->order);
        for (int32_t at = 0; at < rows; at++)
            tiling->position[tiling->order[at]] = at;
    }
    const bool ok = workers != NULL;
    arena_free(&scratch);
    return ok;
}
