/* A chain is a path of dependent rows, so it has at most one row in each level. Neighbouring chains are joined into
 * tiles, and the tiles are dealt to the workers. On a regular grid a tile is a pencil of cells. */
#include "kernels/plan/tiling.h"

#include "kernels/arithmetic.h"
#include "kernels/plan/cluster.h"

#include <stdlib.h>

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

/* A stable counting sort of `items` (0, 1, ... if NULL) by key[item]. `start` needs keys + 2 zeros, and ends up with
 * each key's first place. */
static void sort_by_key(int32_t count, const int32_t *items, const int32_t *key, int32_t keys, int32_t *start,
                        int32_t *sorted)
{
    for (int32_t i = 0; i < count; i++)
        start[key[i] + 2]++;
    for (int32_t k = 0; k < keys; k++)
        start[k + 2] += start[k + 1];
    for (int32_t i = 0; i < count; i++) {
        const int32_t item = items ? items[i] : i;
        sorted[start[key[item] + 1]++] = item;
    }
}

/* Each row continues the chain of its nearest predecessor that still ends one. */
static void find_chains(const Pattern *a, const Tiling *tiling, bool *continued, Groups *chains)
{
    const int far = getenv("KD_FAR") ? atoi(getenv("KD_FAR")) : 0;
    for (int32_t row = 0; row < a->rows; row++) {
        int32_t k = tiling->diagonal[row] - 1;
        while (k >= a->row_start[row] && continued[a->column[k]])
            k--;
        if (far)
            for (int32_t q = k; q >= a->row_start[row]; q--)
                if (!continued[a->column[q]])
                    k = q;
        if (k >= a->row_start[row]) {
            continued[a->column[k]] = true;
            chains->of_row[row] = chains->of_row[a->column[k]];
        } else {
            chains->extent[chains->count] = (Extent){.size = 1, .first = tiling->level[row]};
            chains->of_row[row] = chains->count++;
        }
        chains->extent[chains->of_row[row]].last = tiling->level[row];
    }
}

/* Wide enough that the tiles of the widest level find a worker each. */
static int32_t tile_width(const int32_t *level_start, int32_t levels, int32_t most_workers, int32_t least_width)
{
    int32_t widest = 0, width = least_width;
    for (int32_t level = 0; level < levels; level++)
        if (widest < level_start[level + 1] - level_start[level])
            widest = level_start[level + 1] - level_start[level];
    while ((int64_t)width * most_workers < widest)
        width *= 2;
    return getenv("KD_TILE") ? atoi(getenv("KD_TILE")) : width;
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

/* In the order in which they begin, each tile goes to the worker that is free first. Replaces each row's tile by its
 * worker. */
static bool deal_tiles(Arena *scratch, const Tiling *tiling, int32_t rows, int32_t width, Groups *tiles)
{
    int32_t *first = HOST_ARRAY(scratch, int32_t, tiles->count), *sorted = HOST_ARRAY(scratch, int32_t, tiles->count);
    int32_t *start = HOST_ARRAY(scratch, int32_t, (int64_t)tiling->levels + 2);
    int32_t *worker_of = HOST_ARRAY(scratch, int32_t, tiles->count);
    Load *heap = HOST_ARRAY(scratch, Load, tiling->workers);
    if (scratch->failed)
        return false;
    for (int32_t tile = 0; tile < tiles->count; tile++)
        first[tile] = tiles->extent[tile].first;
    sort_by_key(tiles->count, NULL, first, tiling->levels, start, sorted);
    for (int32_t worker = 0; worker < tiling->workers; worker++)
        heap[worker].worker = worker;
    for (int32_t i = 0; i < tiles->count; i++) {
        const Extent tile = tiles->extent[sorted[i]];
        worker_of[sorted[i]] = heap[0].worker;
        heap[0].busy_until = fmax(heap[0].busy_until, tile.first) + (tile.last - tile.first + 1.0) * tile.size / width;
        sift_down(heap, tiling->workers);
    }
    for (int32_t row = 0; row < rows; row++)
        tiles->of_row[row] = worker_of[tiles->of_row[row]];
    return true;
}

bool tiling_create(Arena *arena, const Pattern *a, int32_t most_workers, int32_t least_width, Tiling *tiling)
{
    enum { LENGTH_CLASSES = 64 };
    const int32_t rows = a->rows;
    Arena scratch = arena_on(arena->backend);
    *tiling = (Tiling){.diagonal = HOST_ARRAY(arena, int32_t, rows),
                       .level = HOST_ARRAY(arena, int32_t, rows),
                       .by_level = HOST_ARRAY(arena, int32_t, rows),
                       .order = HOST_ARRAY(arena, int32_t, rows),
                       .position = HOST_ARRAY(arena, int32_t, rows),
                       .worker_start = HOST_ARRAY(arena, int32_t, most_workers + 2)};
    Groups tiles = {0, HOST_ARRAY(&scratch, int32_t, rows), HOST_ARRAY(&scratch, Extent, rows)};
    bool *continued = HOST_ARRAY(&scratch, bool, rows);
    int32_t *level_start = HOST_ARRAY(&scratch, int32_t, (int64_t)rows + 2), length_start[LENGTH_CLASSES + 2] = {0};
    bool ok = !arena->failed && !scratch.failed;
    if (ok) {
        find_levels(a, tiling);
        /* Rows of like length go side by side, so that slices need little padding. */
        int32_t *length = tiling->position, *by_length = tiling->order;
        for (int32_t row = 0; row < rows; row++)
            length[row] = (int32_t)fmin(tiling->diagonal[row] - a->row_start[row], LENGTH_CLASSES - 1);
        sort_by_key(rows, NULL, length, LENGTH_CLASSES, length_start, by_length);
        sort_by_key(rows, by_length, tiling->level, tiling->levels, level_start, tiling->by_level);

        const int32_t width = tile_width(level_start, tiling->levels, most_workers, least_width);
        find_chains(a, tiling, continued, &tiles);
        ok = cluster(arena->backend, a, NULL, width, &tiles);
        tiling->workers = tiles.count < most_workers ? tiles.count : most_workers;
        ok = ok && deal_tiles(&scratch, tiling, rows, width, &tiles);
    }
    if (ok) {
        sort_by_key(rows, tiling->by_level, tiles.of_row, tiling->workers, tiling->worker_start, tiling->order);
        for (int32_t at = 0; at < rows; at++)
            tiling->position[tiling->order[at]] = at;
    }
    arena_free(&scratch);
    return ok;
}
