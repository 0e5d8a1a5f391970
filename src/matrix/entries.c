#include "src/matrix/entries.h"

#include "src/base/platform.h"

#include <inttypes.h>

int64_t entries_fetch_index(Backend *backend, const EntryIndices *copy, const void *indices, int32_t at)
{
    union {
        int32_t narrow;
        int64_t wide;
    } index = {0};
    const size_t size = index_size(copy->narrow);
    backend->ops->copy(backend, &index, (const char *)indices + at * size, size);
    backend->ops->wait(backend);
    return copy->narrow ? index.narrow : index.wide;
}

static Status check_pointers(Arena *arena, const EntryIndices *x, Error *err)
{
    Backend *backend = arena->backend;
    EntryStatus *on_device = DEVICE_ARRAY(arena, EntryStatus, 1);
    ASSEMBLY_STEP(backend, check_pointers, x->row_count, &(PointerCheck){*x, on_device});
    const EntryStatus *status = arena_download(arena, on_device, 1, sizeof *status);
    if (backend->failure != BACKEND_OK)
        return backend_status(backend, err);
    const int32_t bad = INT32_MAX - status->first_bad;
    const int64_t start = entries_fetch_index(backend, x, x->row_start, status->first_bad ? bad : 0);
    const int64_t end = entries_fetch_index(backend, x, x->row_start, status->first_bad ? bad + 1 : x->row_count);
    if (status->first_bad)
        return fail(err, STATUS_BAD_INPUT, "row %" PRId64 " ends at %" PRId64 ", before its start at %" PRId64,
                    x->first_row + bad + x->base, end, start);
    if (x->count && (start > x->first_offset || end < x->first_offset + x->count))
        return fail(err, STATUS_BAD_INPUT,
                    "the row pointers run from %" PRId64 " to %" PRId64 ", but the entries from %" PRId64
                    " to %" PRId64,
                    start, end, x->first_offset, x->first_offset + x->count);
    return STATUS_OK;
}

Status entries_copy(Arena *of_rows, Arena *of_columns, const MatrixShape *shape, const MatrixEntries *given,
                    EntryIndices *copy, Error *err)
{
    if (given->count >= INT32_MAX || given->row_count >= INT32_MAX)
        return fail(err, STATUS_NO_MEMORY,
                    "a rank would receive %" PRId64 " entries or rows, and the limit is %d; use more ranks",
                    given->count > given->row_count ? given->count : given->row_count, INT32_MAX - 1);
    const size_t size = index_size(given->narrow);
    *copy = (EntryIndices){.count = (int32_t)given->count,
                           .segment = segment_length(of_rows->backend),
                           .narrow = given->narrow,
                           .base = shape->index_base,
                           .column = arena_upload(of_columns, given->column, given->count, size),
                           .row_count = (int32_t)given->row_count,
                           .first_row = given->first_row,
                           .first_offset = given->first_offset};
    if (!given->row_start) {
        copy->row = arena_upload(of_rows, given->row, given->count, size);
        return backend_status(of_rows->backend, err);
    }
    copy->row_start = arena_upload(of_rows, given->row_start, given->row_count + 1, size);
    return check_pointers(of_rows, copy, err);
}

/* The CPU back end's arrays are on the host already. */
static const int64_t *moved_to_host(Arena *arena, const int64_t *indices, int64_t count)
{
    if (!arena->backend->is_gpu)
        return indices;
    const int64_t *on_host = arena_download(arena, indices, count, sizeof *indices);
    arena_drop(arena, indices);
    return on_host;
}

Status entries_expand(Arena *arena, const EntryIndices *copy, Coo *coo, Error *err)
{
    const Expansion wide = {*copy, DEVICE_ARRAY(arena, int64_t, copy->count),
                            DEVICE_ARRAY(arena, int64_t, copy->count)};
    ASSEMBLY_STEP(arena->backend, expand_entries, segments_of(copy->count, copy->segment), &wide);
    *coo =
        (Coo){copy->count, moved_to_host(arena, wide.row, copy->count), moved_to_host(arena, wide.column, copy->count)};
    return backend_status(arena->backend, err);
}

Status entries_to_coo(Arena *arena, const MatrixShape *shape, const MatrixEntries *given, Coo *coo, Error *err)
{
    Arena scratch = arena_on(arena->backend);
    EntryIndices copy;
    Status rc = entries_copy(&scratch, &scratch, shape, given, &copy, err);
    if (rc == STATUS_OK)
        rc = entries_expand(arena, &copy, coo, err);
    arena_free(&scratch);
    return rc;
}
