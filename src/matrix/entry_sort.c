/* One radix sort serves unsorted rows, duplicates, COO, missing diagonals, and scalar entries that form blocks. */
#include "src/matrix/entry_sort.h"

#include "kernels/csr.h"
#include "kernels/primitives.h"

#include <inttypes.h>

static SortKeys sorted_keys(Arena *arena, const EntryFrame *frame, const EntryIndices *entries)
{
    Backend *backend = arena->backend;
    const int64_t count = (int64_t)entries->count + frame->rows.count;
    SortKeys sort = {*entries, *frame, bits_for(frame->dimension / frame->ratio),
                     bits_for((int64_t)frame->ratio * frame->ratio), .count = 0};
    const int bits = bits_for(frame->rows.count) + sort.column_bits + sort.element_bits;
    if (count >= INT32_MAX || bits > 64) {
        backend_fail(backend, BACKEND_NO_MEMORY,
                     "a rank cannot sort %d entries in %d block rows of %" PRId64 " columns; use more ranks",
                     entries->count, frame->rows.count, frame->dimension);
        return sort;
    }
    sort.count = (int32_t)count;
    sort.keys = DEVICE_UNINIT(arena, uint64_t, count);
    sort.values = DEVICE_UNINIT(arena, int32_t, count);
    ASSEMBLY_STEP(backend, entry_keys, segments_of(entries->count, entries->segment), &sort);
    ASSEMBLY_STEP(backend, diagonal_keys, frame->rows.count, &sort);
    backend->ops->primitives->sort_pairs(backend, sort.count, bits, sort.keys, sort.values);
    return sort;
}

void entries_sort(Arena *scratch, Arena *arena, const EntryFrame *frame, EntryIndices *entries, GatherMap *map)
{
    Backend *backend = arena->backend;
    Arena of_keys = arena_on(backend);
    Merge merge = {sorted_keys(&of_keys, frame, entries), .narrow = frame->dimension <= INT32_MAX};
    arena_drop(scratch, entries->row);
    arena_drop(arena, entries->column);

    const int32_t segments = segments_of(merge.sorted.count, entries->segment);
    merge.blocks_before = DEVICE_ARRAY(&of_keys, int32_t, segments + 1);
    merge.lists_before = DEVICE_ARRAY(&of_keys, int32_t, segments + 1);
    merge.duplicates_before = DEVICE_ARRAY(&of_keys, int32_t, segments + 1);
    ASSEMBLY_STEP(backend, merge_keys, segments, &merge);
    const int32_t blocks = (int32_t)scan_lengths(backend, segments, merge.blocks_before);
    const int64_t lists = scan_lengths(backend, segments, merge.lists_before);
    const int64_t duplicates = scan_lengths(backend, segments, merge.duplicates_before);

    const int width = frame->ratio * frame->ratio;
    merge.row = arena_device_uninit(scratch, blocks, index_size(merge.narrow));
    merge.column = arena_device_uninit(arena, blocks, index_size(merge.narrow));
    map->source = merge.source = DEVICE_UNINIT(arena, int32_t, (int64_t)blocks * width);
    map->duplicate_start = merge.duplicate_start = DEVICE_ARRAY(arena, int32_t, lists + 1);
    map->duplicate_source = merge.duplicate_source = DEVICE_UNINIT(arena, int32_t, duplicates);
    ASSEMBLY_STEP(backend, copy_sources, width > 1 ? blocks : 0, &(SourceCopy){width, .to = merge.source});
    ASSEMBLY_STEP(backend, merge_keys, segments, &merge);
    *entries = (EntryIndices){blocks, entries->segment, merge.narrow, .row = merge.row, .column = merge.column};
    arena_free(&of_keys);
}
