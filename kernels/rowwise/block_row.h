/* A block row of a rank's matrix, whose blocks lie in its interior part and its boundary part. */
#ifndef KERNELS_ROWWISE_BLOCK_ROW_H
#define KERNELS_ROWWISE_BLOCK_ROW_H

#include "kernels/rowwise/common.h"

typedef struct {
    int32_t first, length;
} EntryRange;

/* The entries of row i in a part that lists only its nonempty rows. */
EVERYWHERE EntryRange listed_range(const LocalMatrix *part, int32_t i)
{
    const int32_t listed = first_not_below(part->row_of, 0, part->device.rows, i);
    EntryRange range = {part->device.rows ? part->device.row_start[listed] : 0, 0};
    if (listed < part->device.rows && part->row_of[listed] == i)
        range.length = part->device.row_start[listed + 1] - range.first;
    return range;
}

/* A block row's interior blocks, followed by its boundary blocks. A row past the last is empty. */
typedef struct {
    const LocalMatrix *interior, *boundary;
    int32_t interior_first, interior_length, boundary_first, length;
} BlockRow;

EVERYWHERE BlockRow block_row(const LocalMatrix *interior, const LocalMatrix *boundary, int32_t i)
{
    const int32_t *start = interior->device.row_start, rows = interior->device.rows;
    const int32_t first = start[i < rows ? i : rows], length = i < rows ? start[i + 1] - first : 0;
    const EntryRange ghosts = listed_range(boundary, i);
    const BlockRow row = {interior, boundary, first, length, ghosts.first, length + ghosts.length};
    return row;
}

EVERYWHERE int32_t block_column(const BlockRow *row, int32_t e)
{
    if (e < row->interior_length)
        return row->interior->device.column[row->interior_first + e];
    return row->interior->device.rows + row->boundary->device.column[row->boundary_first + e - row->interior_length];
}

EVERYWHERE const double *block_values(const BlockRow *row, int32_t e)
{
    const int64_t area = (int64_t)row->interior->device.block_size * row->interior->device.block_size;
    if (e < row->interior_length)
        return row->interior->values + (row->interior_first + e) * area;
    return row->boundary->values + (row->boundary_first + e - row->interior_length) * area;
}

#endif
