#include "src/matrix/entries.h"

#include "src/base/platform.h"

#include <inttypes.h>

static int64_t *widened(Arena *arena, const void *indices, bool narrow, int64_t count)
{
    if (!narrow)
        return arena_download(arena, indices, count, sizeof(int64_t));
    const int32_t *copy = arena_download(arena, indices, count, sizeof *copy);
    int64_t *wide = HOST_ARRAY(arena, int64_t, count);
    for (int64_t i = 0; wide && i < count; i++)
        wide[i] = copy[i];
    arena_drop(arena, copy);
    return wide;
}

static Status expand_rows(const MatrixShape *shape, const MatrixEntries *entries, const int64_t *start, int64_t *row,
                          Error *err)
{
    const int64_t first_row = entries->first_row + shape->index_base, end = entries->first_offset + entries->count;
    for (int64_t i = 0; i < entries->row_count; i++)
        if (start[i + 1] < start[i])
            return fail(err, STATUS_BAD_INPUT, "row %" PRId64 " ends at %" PRId64 ", before its start at %" PRId64,
                        first_row + i, start[i + 1], start[i]);
    if (entries->count && (start[0] > entries->first_offset || start[entries->row_count] < end))
        return fail(err, STATUS_BAD_INPUT,
                    "the row pointers run from %" PRId64 " to %" PRId64 ", but the entries from %" PRId64
                    " to %" PRId64,
                    start[0], start[entries->row_count], entries->first_offset, end);
    for (int64_t e = 0, i = 0; e < entries->count; e++) {
        while (start[i + 1] <= entries->first_offset + e)
            i++;
        row[e] = first_row + i;
    }
    return STATUS_OK;
}

Status entries_to_coo(Arena *arena, const MatrixShape *shape, const MatrixEntries *entries, MatrixEntries *coo,
                      Error *err)
{
    Status rc = STATUS_OK;
    const int64_t count = entries->count;
    const int64_t *start =
        entries->row_start ? widened(arena, entries->row_start, entries->narrow, entries->row_count + 1) : NULL;
    int64_t *row =
        entries->row_start ? HOST_ARRAY(arena, int64_t, count) : widened(arena, entries->row, entries->narrow, count);
    const int64_t *column = widened(arena, entries->column, entries->narrow, count);
    TRY(backend_status(arena->backend, err));
    if (start)
        TRY(expand_rows(shape, entries, start, row, err));
    *coo = (MatrixEntries){.count = count, .first = entries->first, .row = row, .column = column};
done:
    arena_drop(arena, start);
    return rc;
}
