#include "kernels/plan/slices.h"

#include "kernels/arithmetic.h"
#include "kernels/cancellation.h"
#include "kernels/plan/sorting.h"

enum { MAX_WIDTH = (1 << 22) - 1, ALIGNMENT = 16 };

typedef struct {
    const Pattern *a;
    const Tiling *tiling;
    const SliceShape *shape;
    const int32_t *order;
    bool upper;
    int64_t entries;
    Slices *out;
} Cutter;

static int32_t first_of(const Cutter *c, int32_t row)
{
    return c->upper ? c->tiling->diagonal[row] + 1 : c->a->row_start[row];
}

static int32_t length_of(const Cutter *c, int32_t row)
{
    return (c->upper ? c->a->row_start[row + 1] : c->tiling->diagonal[row]) - first_of(c, row);
}

static int split_log_for(const SliceShape *shape, int32_t length)
{
    int split_log = 0;
    while (2 << split_log <= shape->max_split && length > (int64_t)shape->part_entries << split_log)
        split_log++;
    return split_log;
}

int32_t rows_in_slice(const Pattern *a, const SliceShape *shape)
{
    const int32_t usual_length = a->rows ? a->row_start[a->rows] / a->rows / 2 : 0;
    return shape->max_split >> split_log_for(shape, usual_length);
}

/* Cuts the positions from `begin` to `end`, all of one level, into slices. */
static void cut_level(Cutter *c, int32_t begin, int32_t end, int32_t after)
{
    while (begin < end) {
        int32_t rows = 0, longest = 0;
        int split_log = 0;
        for (; begin + rows < end; rows++) {
            const int32_t length = length_of(c, c->order[begin + rows]);
            const int needed = length > longest ? split_log_for(c->shape, length) : split_log;
            if (rows && (rows + 1) << needed > c->shape->slots)
                break;
            longest = length > longest ? length : longest;
            split_log = needed;
        }
        const int64_t width = ((int64_t)longest + (1 << split_log) - 1) >> split_log;
        /* Full slices, which are most, start on a cache line. */
        if (rows << split_log == c->shape->slots && c->shape->slots % ALIGNMENT == 0)
            c->entries = (c->entries + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        c->out->slices[c->out->count++] =
            (Slice){(int32_t)c->entries, begin, after, rows, split_log, width & MAX_WIDTH};
        c->entries += width > MAX_WIDTH ? INT32_MAX : width * rows << split_log;
        begin += rows;
    }
}

/* The upper sweep takes the same levels from the last to the first. */
static void cut_worker(Cutter *c, int32_t begin, int32_t end)
{
    const int32_t *level = c->tiling->level, first_slice = c->out->count;
    while (begin < end) {
        int32_t rows = 1;
        const int32_t edge = c->upper ? end - 1 : begin, step = c->upper ? -1 : 1;
        while (rows < end - begin && level[c->order[edge + step * rows]] == level[c->order[edge]])
            rows++;
        cut_level(c, c->upper ? end - rows : begin, c->upper ? end : begin + rows, c->out->count - first_slice);
        *(c->upper ? &end : &begin) += step * rows;
    }
}

static bool sort_by_level(Arena *arena, const Cutter *c)
{
    Slices *out = c->out;
    const int32_t levels = c->tiling->levels;
    int32_t *step = HOST_ARRAY(arena, int32_t, out->count);
    out->level_start = HOST_ARRAY(arena, int32_t, (int64_t)levels + 2);
    out->by_level = HOST_ARRAY(arena, int32_t, out->count);
    if (arena->failed)
        return false;
    for (int32_t s = 0; s < out->count; s++) {
        const int32_t level = c->tiling->level[c->order[out->slices[s].first_row]];
        step[s] = c->upper ? levels - 1 - level : level;
    }
    sort_by_key(out->count, NULL, step, levels, out->level_start, out->by_level);
    arena_drop(arena, step);
    return true;
}

static int32_t entry_at(Slice slice, int32_t r, int32_t t)
{
    const int32_t split = 1 << slice.split_log;
    return slice.first_entry + ((t >> slice.split_log) * slice.rows + r) * split + (t & (split - 1));
}

static bool pad_entries(Arena *arena, Slices *out)
{
    out->column = HOST_ARRAY(arena, int32_t, out->entries);
    out->source = HOST_ARRAY(arena, int32_t, out->entries);
    if (arena->failed)
        return false;
    for (int32_t at = 0; at < out->entries; at++)
        out->column[at] = out->source[at] = PADDING;
    return true;
}

static bool count_entries(Arena *arena, const Cutter *c)
{
    if (c->entries >= INT32_MAX)
        backend_fail(arena->backend, BACKEND_NO_MEMORY, "a row or a factor is too large for one GPU; use more ranks");
    c->out->entries = (int32_t)c->entries;
    return c->entries < INT32_MAX;
}

/* The results at positions from `low` to `high` are in the ring while this slice runs. */
static void list_entries(const Cutter *c, Slice slice, int64_t low, int64_t high)
{
    for (int32_t r = 0; r < slice.rows; r++) {
        const int32_t row = c->order[slice.first_row + r], first = first_of(c, row), length = length_of(c, row);
        for (int32_t t = 0; t < length; t++) {
            const int32_t at = entry_at(slice, r, t), position = c->tiling->position[c->a->column[first + t]];
            c->out->source[at] = first + t;
            c->out->column[at] = position >= low && position < high ? -2 - position : position;
        }
    }
}

/* A result stays in the ring until the position ring_rows further on is written, and every slice of the reader's own
 * level may be writing. A level wider than the ring overwrites itself in no fixed order, so nothing of it is kept. */
static void list_worker(const Cutter *c, int32_t worker)
{
    const Slice *slices = c->out->slices, *end = slices + c->out->worker_start[worker + 1];
    int64_t own_low = c->tiling->worker_start[worker], own_high = c->tiling->worker_start[worker + 1];
    for (const Slice *first = slices + c->out->worker_start[worker], *last; first < end; first = last + 1) {
        for (last = first; last + 1 < end && last[1].after == first->after;)
            last++;
        const int64_t ring_low = (int64_t)last->first_row + last->rows - c->shape->ring_rows;
        const int64_t ring_high = (int64_t)first->first_row + c->shape->ring_rows;
        for (const Slice *slice = first; slice <= last; slice++)
            list_entries(c, *slice, c->upper || ring_low < own_low ? own_low : ring_low,
                         c->upper && ring_high < own_high ? ring_high : own_high);
        if (ring_low > first->first_row)
            *(c->upper ? &own_high : &own_low) = c->upper ? first->first_row : last->first_row + last->rows;
    }
}

bool slices_create(Arena *arena, const Pattern *a, const Tiling *tiling, const SliceShape *shape, bool upper,
                   Slices *out)
{
    Cutter c = {a, tiling, shape, tiling->order, upper, 0, out};
    *out = (Slices){.slices = HOST_ARRAY(arena, Slice, a->rows),
                    .worker_start = HOST_ARRAY(arena, int32_t, tiling->workers + 1)};
    if (arena->failed)
        return false;
    for (int32_t worker = 0; worker < tiling->workers; out->worker_start[++worker] = out->count)
        cut_worker(&c, tiling->worker_start[worker], tiling->worker_start[worker + 1]);
    if (!count_entries(arena, &c) || !sort_by_level(arena, &c) || !pad_entries(arena, out))
        return false;
    for (int32_t worker = 0; worker < tiling->workers && !is_cancelled(); worker++)
        list_worker(&c, worker);
    return true;
}

bool slices_by_level(Arena *arena, const Pattern *a, const Tiling *tiling, const SliceShape *shape, Slices *out)
{
    Cutter c = {a, tiling, shape, tiling->by_level, false, 0, out};
    *out = (Slices){.slices = HOST_ARRAY(arena, Slice, a->rows)};
    if (arena->failed)
        return false;
    cut_worker(&c, 0, a->rows);
    const bool ok = count_entries(arena, &c) && sort_by_level(arena, &c);
    out->by_level = NULL;
    return ok;
}

bool slices_list_transposed(Arena *arena, const Pattern *a, const Tiling *tiling, Slices *plan)
{
    if (!pad_entries(arena, plan))
        return false;
    for (const Slice *slice = plan->slices; slice < plan->slices + plan->count && not_cancelled(slice - plan->slices);
         slice++)
        for (int32_t r = 0; r < slice->rows; r++) {
            const int32_t row = tiling->by_level[slice->first_row + r];
            for (int32_t k = a->row_start[row]; k < tiling->diagonal[row]; k++) {
                const int32_t at = entry_at(*slice, r, k - a->row_start[row]), other = a->column[k];
                plan->source[at] = k;
                plan->column[at] = find_column(a->column, tiling->diagonal[other] + 1, a->row_start[other + 1], row);
            }
        }
    return true;
}
