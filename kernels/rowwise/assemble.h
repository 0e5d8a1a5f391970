/* From entries to block CSR; kernels/assembly.h describes each kernel. */
#ifndef KERNELS_ROWWISE_ASSEMBLE_H
#define KERNELS_ROWWISE_ASSEMBLE_H

#include "kernels/assembly.h"
#include "kernels/rowwise/common.h"

#define FOR_SEGMENT(e, s, segment, count)                                                                              \
    for (int32_t e = (s) * (segment), e##_end = (count) - (e) < (segment) ? (count) : (e) + (segment); (e) < e##_end;  \
         (e)++)

/* Counted from 0. An unchecked index may be any number, hence the unsigned difference. */
EVERYWHERE int64_t from_zero(const EntryIndices *x, const void *indices, int32_t e)
{
    return (int64_t)((uint64_t)index_at(indices, x->narrow, e) - (uint64_t)x->base);
}

/* `*pointer`, 0 at first, carries the place among the row pointers from one entry to a later one. */
EVERYWHERE int64_t entry_row(const EntryIndices *x, int32_t e, int32_t *pointer)
{
    if (!x->row_start)
        return from_zero(x, x->row, e);
    const int64_t offset = x->first_offset + e;
    if (index_at(x->row_start, x->narrow, *pointer + 1) > offset ||
        index_at(x->row_start, x->narrow, ++*pointer + 1) > offset)
        return x->first_row + *pointer;
    for (int32_t high = x->row_count - 1; *pointer < high;) {
        const int32_t middle = *pointer + (high - *pointer) / 2;
        if (index_at(x->row_start, x->narrow, middle + 1) > offset)
            high = middle;
        else
            *pointer = middle + 1;
    }
    return x->first_row + *pointer;
}

EVERYWHERE int64_t block_index(const EntryFrame *frame, int64_t index)
{
    return frame->ratio == 1 ? index : index / frame->ratio;
}

/* Most threads find the flag set, and a load is cheaper than a store to the same place from all of them. */
EVERYWHERE void raise_to(int32_t *flag, int32_t value)
{
    if (*flag < value)
        atomic_maximum(flag, value);
}

EVERYWHERE void row_check_pointers(const PointerCheck *p, int32_t i)
{
    const EntryIndices *x = &p->entries;
    if (index_at(x->row_start, x->narrow, i) > index_at(x->row_start, x->narrow, i + 1))
        raise_to(&p->status->first_bad, INT32_MAX - i);
}

EVERYWHERE void row_expand_entries(const Expansion *p, int32_t s)
{
    const EntryIndices *x = &p->entries;
    int32_t pointer = 0;
    FOR_SEGMENT (e, s, x->segment, x->count) {
        p->row[e] = x->row_start ? entry_row(x, e, &pointer) + x->base : index_at(x->row, x->narrow, e);
        p->column[e] = index_at(x->column, x->narrow, e);
    }
}

/* Each entry is compared with the one before it. An ascending row has its diagonal if it starts no later, ends no
 * earlier, and takes no step across it. */
EVERYWHERE void row_check_entries(const EntryCheck *p, int32_t s)
{
    const EntryIndices *x = &p->entries;
    const RowSet *rows = &p->frame.rows;
    const uint64_t dimension = (uint64_t)p->frame.dimension;
    int32_t pointer = 0, foreign = 0;
    int64_t last_row = s ? entry_row(x, s * x->segment - 1, &pointer) : -1;
    int64_t last_column = s ? from_zero(x, x->column, s * x->segment - 1) : -1;
    int32_t local = row_position(rows, block_index(&p->frame, last_row));
    bool ordered = true, misplaced = false;
    FOR_SEGMENT (e, s, x->segment, x->count) {
        const int64_t row = entry_row(x, e, &pointer), column = from_zero(x, x->column, e);
        if ((uint64_t)row >= dimension || (uint64_t)column >= dimension) {
            raise_to(&p->status->first_bad, INT32_MAX - e);
            return;
        }
        if (row == last_row) {
            ordered &= (column > last_column) & ((last_column >= row) | (column <= row));
        } else {
            const int32_t expected = e ? local + 1 : 0;
            local = row_position(rows, block_index(&p->frame, row));
            misplaced |= local < 0;
            ordered &= local == expected && last_column >= last_row && column <= row;
            if (local >= 0)
                p->row_start[local] = e;
        }
        /* A rank without rows passes its entries on, and no later check would reset its one pointer. */
        if (e == x->count - 1 && local >= 0) {
            ordered &= local == rows->count - 1 && column >= row;
            p->row_start[rows->count] = x->count;
        }
        foreign += p->foreign && row_position(rows, block_index(&p->frame, column)) < 0;
        last_row = row;
        last_column = column;
    }
    if (p->foreign)
        p->foreign[s] = foreign;
    if (!ordered)
        raise_to(&p->status->unordered, 1);
    if (misplaced)
        raise_to(&p->status->misplaced, 1);
}

EVERYWHERE void row_place_entries(const Placement *p, int32_t s)
{
    const EntryIndices *x = &p->entries;
    int32_t pointer = 0, foreign = p->foreign_before ? p->foreign_before[s] : 0;
    int64_t last_row = s ? entry_row(x, s * x->segment - 1, &pointer) : -1;
    int32_t local = row_position(&p->rows, last_row);
    FOR_SEGMENT (e, s, x->segment, x->count) {
        const int64_t row = entry_row(x, e, &pointer), column = from_zero(x, x->column, e);
        const int32_t own = row_position(&p->rows, column);
        if (row != last_row)
            p->row_start[++local] = e - foreign;
        last_row = row;
        if (own < 0) {
            const ForeignEntry entry = {local, e, column};
            p->foreign[foreign++] = entry;
        } else {
            p->column[e - foreign] = own;
            if (p->order)
                p->order[e - foreign] = e;
        }
        if (e == x->count - 1)
            p->row_start[local + 1] = x->count - foreign;
    }
}

EVERYWHERE uint64_t sort_key(const SortKeys *p, int32_t local_row, int64_t column, int64_t element)
{
    return ((uint64_t)local_row << p->column_bits | (uint64_t)column) << p->element_bits | (uint64_t)element;
}

EVERYWHERE void row_entry_keys(const SortKeys *p, int32_t s)
{
    const EntryIndices *x = &p->entries;
    const int64_t n = p->frame.ratio;
    int32_t pointer = 0;
    FOR_SEGMENT (e, s, x->segment, x->count) {
        const int64_t row = entry_row(x, e, &pointer), column = from_zero(x, x->column, e);
        const int64_t block_row = block_index(&p->frame, row), block_column = block_index(&p->frame, column);
        p->keys[e] = sort_key(p, row_position(&p->frame.rows, block_row), block_column,
                              (row - block_row * n) * n + column - block_column * n);
        p->values[e] = e;
    }
}

EVERYWHERE void row_diagonal_keys(const SortKeys *p, int32_t row)
{
    p->keys[p->entries.count + row] = sort_key(p, row, row_number(&p->frame.rows, row), 0);
    p->values[p->entries.count + row] = -1;
}

/* The sort is stable, so duplicates are in the client's order, and a diagonal's added key comes after them. */
EVERYWHERE void row_merge_keys(const Merge *p, int32_t s)
{
    const SortKeys *in = &p->sorted;
    const uint64_t *keys = in->keys;
    const int64_t width = (int64_t)in->frame.ratio * in->frame.ratio;
    int32_t blocks = p->blocks_before[s], lists = p->lists_before[s], duplicates = p->duplicates_before[s];
    FOR_SEGMENT (k, s, in->entries.segment, in->count) {
        const uint64_t block = keys[k] >> in->element_bits;
        const bool repeats = k && keys[k - 1] == keys[k];
        const bool repeated = k + 1 < in->count && keys[k + 1] == keys[k] && in->values[k + 1] >= 0;
        const bool new_block = !k || keys[k - 1] >> in->element_bits != block;
        const bool is_duplicate = repeated || (repeats && in->values[k] >= 0);
        if (p->source && new_block) {
            const uint64_t row = block >> in->column_bits;
            store_index(p->row, p->narrow, blocks, row_number(&in->frame.rows, (int64_t)row));
            store_index(p->column, p->narrow, blocks, (int64_t)(block - (row << in->column_bits)));
        }
        blocks += new_block;
        if (p->source && !repeats)
            p->source[(blocks - 1) * width + (int64_t)(keys[k] - (block << in->element_bits))] =
                repeated ? -2 - lists : in->values[k];
        lists += repeated && !repeats;
        if (p->source && is_duplicate)
            p->duplicate_source[duplicates] = in->values[k];
        duplicates += is_duplicate;
        if (p->source && is_duplicate && !repeated)
            p->duplicate_start[lists] = duplicates;
    }
    if (p->source)
        return;
    p->blocks_before[s] = blocks;
    p->lists_before[s] = lists;
    p->duplicates_before[s] = duplicates;
}

EVERYWHERE void row_copy_sources(const SourceCopy *p, int32_t k)
{
    for (int64_t item = 0, width = p->width; item < width; item++)
        p->to[k * width + item] = p->from ? p->from[p->order[k] * width + item] : -1;
}

#endif
