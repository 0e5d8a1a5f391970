/* Row kernels for the part of an SpMV that needs the halo. */
#ifndef KERNELS_ROWWISE_BOUNDARY_H
#define KERNELS_ROWWISE_BOUNDARY_H

#include "kernels/rowwise/common.h"

/* -1 if the row has none. */
EVERYWHERE int32_t first_ghost_entry(const BoundaryRows *b, int32_t i)
{
    FOR_ENTRIES (k, b->matrix.m, i)
        if (b->matrix.m.column[k] >= b->own)
            return k;
    return -1;
}

EVERYWHERE void row_mark_boundary(const BoundaryRows *b, int32_t i) { b->position[i] = first_ghost_entry(b, i) >= 0; }

/* After the scan of the marks. */
EVERYWHERE void row_list_boundary(const BoundaryRows *b, int32_t i)
{
    if (b->position[i + 1] == b->position[i])
        return;
    b->row[b->position[i]] = i;
    b->first_entry[b->position[i]] = first_ghost_entry(b, i);
}

/* For each scalar row of the listed ones. */
EVERYWHERE void row_add_boundary(const BoundaryRows *b, int32_t i)
{
    const Csr *m = &b->matrix.m;
    const int height = m->height ? m->height : 1, width = m->height ? m->width : 1, r = i % height;
    const int32_t row = b->row[i / height];
    double sum = 0;
    for (int32_t k = b->first_entry[i / height]; k < m->start[row + 1]; k++) {
        const int64_t ghost = m->column[k] - b->own, first = ((int64_t)k * height + r) * width;
        for (int c = 0; ghost >= 0 && c < width; c++)
            sum +=
                multiply_unfused(number_at(b->matrix.values, b->matrix.fp32, first + c), b->ghosts[ghost * width + c]);
    }
    b->out[(int64_t)row * height + r] += multiply_unfused(b->factor, sum);
}

#endif
