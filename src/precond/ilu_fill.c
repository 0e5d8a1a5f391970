/* A's blocks have level 0. Eliminating with row k gives (i, j) the level min(its own, level(i, k) + level(k, j) + 1).
 */
#include "src/precond/ilu_fill.h"

#include "kernels/cancellation.h"

#include <string.h>

enum { ABSENT = UINT8_MAX };

typedef struct {
    Arena scratch;
    int levels;

    /* The finished rows. */
    int32_t *start, *upper_start, *column;
    uint8_t *level;
    int64_t capacity;

    /* The row in hand, as a sorted list: next[rows] is its first column, and `rows` ends it. */
    int32_t *next, length;
    uint8_t *level_at;
} Fill;

static void load_row(Fill *f, const Pattern *a, int32_t row)
{
    int32_t last = a->rows;
    for (int32_t k = a->row_start[row]; k < a->row_start[row + 1]; k++) {
        last = f->next[last] = a->column[k];
        f->level_at[last] = 0;
    }
    f->next[last] = a->rows;
    f->length = a->row_start[row + 1] - a->row_start[row];
}

static void eliminate(Fill *f, int32_t pivot)
{
    int32_t before = pivot;
    for (int32_t k = f->upper_start[pivot]; k < f->start[pivot + 1]; k++) {
        const int32_t column = f->column[k];
        const int level = f->level_at[pivot] + f->level[k] + 1;
        if (level > f->levels)
            continue;
        if (f->level_at[column] == ABSENT) {
            while (f->next[before] < column)
                before = f->next[before];
            f->next[column] = f->next[before];
            f->next[before] = column;
            f->length++;
        }
        if (level < f->level_at[column])
            f->level_at[column] = (uint8_t)level;
        before = column;
    }
}

static void *regrown(Arena *arena, void *old, int64_t used, int64_t capacity, size_t size)
{
    void *longer = arena_host_uninit(arena, capacity, size);
    if (longer && used)
        memcpy(longer, old, (size_t)used * size);
    arena_drop(arena, old);
    return longer;
}

static bool reserve_row(Fill *f, int64_t used)
{
    const int64_t needed = used + f->length;
    if (needed >= INT32_MAX) {
        backend_fail(f->scratch.backend, BACKEND_NO_MEMORY,
                     "a rank's ILU factors would have more than %d blocks; lower ilu.fill, or use more ranks",
                     INT32_MAX - 1);
        return false;
    }
    if (needed > f->capacity) {
        f->capacity = 2 * needed;
        f->column = regrown(&f->scratch, f->column, used, f->capacity, sizeof *f->column);
        f->level = regrown(&f->scratch, f->level, used, f->capacity, sizeof *f->level);
    }
    return !f->scratch.failed;
}

static bool add_row(Fill *f, const Pattern *a, int32_t row)
{
    load_row(f, a, row);
    for (int32_t pivot = f->next[a->rows]; pivot < row; pivot = f->next[pivot])
        if (f->level_at[pivot] < f->levels)
            eliminate(f, pivot);
    int32_t end = f->start[row];
    if (!reserve_row(f, end))
        return false;
    for (int32_t column = f->next[a->rows]; column < a->rows; column = f->next[column]) {
        f->column[end] = column;
        f->level[end++] = f->level_at[column];
        f->level_at[column] = ABSENT;
        if (column == row)
            f->upper_start[row] = end;
    }
    f->start[row + 1] = end;
    return true;
}

/* The blocks of level 0 are A's, in their order. */
static void finish(Fill *f, const Pattern *a, Arena *arena, PatternCopy *out)
{
    const int32_t blocks = f->start[a->rows], area = a->block_size * a->block_size;
    int32_t *column = HOST_UNINIT(arena, int32_t, blocks), *source = HOST_UNINIT(&f->scratch, int32_t, blocks);
    if (!column || !source)
        return;
    for (int32_t k = 0, original = 0; k < blocks; k++) {
        column[k] = f->column[k];
        source[k] = f->level[k] ? -1 : original++;
    }
    out->matrix.host = (Pattern){a->rows, a->block_size, f->start, column};
    share_pattern(arena, &out->matrix);
    out->matrix.values = DEVICE_ARRAY(arena, double, (int64_t)blocks *area);
    out->map = (GatherMap){blocks, area, .source = arena_upload(arena, source, blocks, sizeof *source)};
}

void ilu_fill(const Pattern *a, int levels, Arena *arena, PatternCopy *out)
{
    Fill f = {arena_on(arena->backend), levels, .start = HOST_ARRAY(arena, int32_t, (int64_t)a->rows + 1)};
    f.upper_start = HOST_ARRAY(&f.scratch, int32_t, a->rows);
    f.next = HOST_ARRAY(&f.scratch, int32_t, (int64_t)a->rows + 1);
    f.level_at = HOST_ARRAY(&f.scratch, uint8_t, a->rows);
    bool ok = f.start && !f.scratch.failed;
    if (ok)
        memset(f.level_at, ABSENT, (size_t)a->rows);
    for (int32_t row = 0; ok && row < a->rows && blocks_not_cancelled(a->block_size + levels, row); row++)
        ok = add_row(&f, a, row);
    if (ok)
        finish(&f, a, arena, out);
    arena_free(&f.scratch);
}
