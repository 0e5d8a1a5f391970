/* Extracts AMG's scalar matrix from a block matrix; CPR's weights, restriction and prolongation. */
#ifndef KERNELS_ROWWISE_SCALAR_SYSTEM_H
#define KERNELS_ROWWISE_SCALAR_SYSTEM_H

#include "kernels/rowwise/block_row.h"
#include "kernels/rowwise/lanes.h"

/* How many rows of the result come from one block row. */
EVERYWHERE int extracted_rows_per_block(const ScalarExtraction *c)
{
    return c->left || c->keeps_blocks ? 1 : c->interior.device.block_size;
}

/* For each row of the result, as is row_extract_values. The wells' entries go between interior and boundary. */
EVERYWHERE void row_extract_pattern(const ScalarExtraction *c, int32_t i)
{
    const int per_block = extracted_rows_per_block(c);
    const BlockRow row = block_row(&c->interior, &c->boundary, i / per_block);
    const EntryRange wells = listed_range(&c->wells, i);
    const int32_t well_rows = c->out.rows - c->interior.device.rows * per_block;
    const int32_t first =
        (row.interior_first + row.boundary_first) * per_block + i % per_block * row.length + wells.first;
    c->out.start[i + 1] = first + row.length + wells.length;
    for (int32_t e = 0; e < row.length; e++) {
        const bool ghost = e >= row.interior_length;
        c->out.column[first + e + (ghost ? wells.length : 0)] =
            block_column(&row, e) * per_block + i % per_block + (ghost ? well_rows : 0);
    }
    for (int32_t e = 0; e < wells.length; e++)
        c->out.column[first + row.interior_length + e] = c->wells.device.column[wells.first + e];
}

/* For entry k of row i: stores block * right in `reduced`, and returns left_i^T block right. */
EVERYWHERE double reduce_block(const ScalarExtraction *c, int32_t i, int32_t k, const double *block, int columns,
                               const double *right)
{
    const int64_t n = c->interior.device.block_size;
    double value = 0;
    for (int r = 0; r < n; r++) {
        double sum = 0;
        for (int s = 0; s < columns; s++)
            sum += multiply_unfused(block[r * columns + s], right[s]);
        c->reduced[k * n + r] = sum;
        value += multiply_unfused(c->left[i * n + r], sum);
    }
    return value;
}

EVERYWHERE void row_extract_values(const ScalarExtraction *c, int32_t i)
{
    const int per_block = extracted_rows_per_block(c), n = c->interior.device.block_size;
    const BlockRow row = block_row(&c->interior, &c->boundary, i / per_block);
    const EntryRange wells = listed_range(&c->wells, i);
    FOR_LANE (e, row.length) {
        const int32_t k = c->out.start[i] + e + (e < row.interior_length ? 0 : wells.length);
        const double *block = block_values(&row, e);
        if (c->keeps_blocks)
            for (int at = 0; at < n * n; at++)
                c->out.values[(int64_t)k * n * n + at] = block[at];
        else if (c->left)
            c->out.values[k] = reduce_block(c, i, k, block, n, c->right + (int64_t)block_column(&row, e) * n);
        else
            c->out.values[k] = block[i % per_block * (per_block + 1)];
    }
    FOR_LANE (e, wells.length) {
        const int32_t k = c->out.start[i] + row.interior_length + e;
        const double *given = c->wells.values + (int64_t)(wells.first + e) * n, one = 1;
        c->out.values[k] = i < c->interior.device.rows ? reduce_block(c, i, k, given, 1, &one) : given[0];
    }
}

EVERYWHERE void row_mark_coupled_columns(const ScalarExtraction *c, int32_t i)
{
    FOR_ENTRIES (k, c->out, i)
        if (c->out.column[k] != i && c->out.column[k] < c->out.rows && c->out.values[k] != 0)
            atomic_maximum(&c->is_coupled[c->out.column[k]], 1);
}

/* Transposed, a Dirichlet row of the identity is a column with only its diagonal, in a row whose couplings may dwarf
 * it. Scaling that column until the row is dominant changes no other row. */
EVERYWHERE void row_scale_lone_column(const ScalarExtraction *c, int32_t i)
{
    const int32_t at = find_column(c->out.column, c->out.start[i], c->out.start[i + 1], i);
    double couplings = 0;
    c->divisors[i] = 1;
    if (c->is_coupled[i] || at < 0)
        return;
    FOR_ENTRIES (k, c->out, i)
        couplings += k == at ? 0 : fabs(c->out.values[k]);
    const double divisor = fabs(c->out.values[at]) / couplings;
    if (divisor > 0 && divisor < 1) {
        c->divisors[i] = divisor;
        c->out.values[at] /= divisor;
    }
}

/* For each scalar row of the block matrix. A row of zeros is no equation, and no fault. */
EVERYWHERE void row_find_zero_diagonal(const ScalarExtraction *c, int32_t i)
{
    const Pattern *a = &c->interior.device;
    const int n = a->block_size, r = i % n;
    const int64_t at = find_column(a->column, a->row_start[i / n], a->row_start[i / n + 1], i / n);
    if (c->interior.values[(at * n + r) * n + r] != 0)
        return;
    const BlockRow row = block_row(&c->interior, &c->boundary, i / n);
    for (int32_t e = 0; e < row.length; e++)
        for (int s = 0; s < n; s++)
            if (block_values(&row, e)[r * n + s] != 0)
                atomic_maximum(c->zero_diagonal, a->rows * n - i);
}

/* Calls `function(n, d, i)` with the block size as a constant, so that a block stays in a GPU's registers. */
#define WITH_CPR_BLOCK(function, d, i)                                                                                 \
    switch ((d)->interior.device.block_size) {                                                                         \
    case 2: function(2, d, i); break;                                                                                  \
    case 3: function(3, d, i); break;                                                                                  \
    case 4: function(4, d, i); break;                                                                                  \
    default: function((d)->interior.device.block_size, d, i);                                                          \
    }

EVERYWHERE bool invert_diagonal_block(int n, const LocalMatrix *a, int32_t i, double *inverse)
{
    double scale[MAX_CPR_BLOCK];
    int pivot[MAX_CPR_BLOCK];
    const int64_t at = find_column(a->device.column, a->device.row_start[i], a->device.row_start[i + 1], i);
    return block_invert(n, a->values + at * n * n, inverse, scale, pivot);
}

/* Adds min(1, |sum_j (inv(A_ii) A_ij)_uu|) to distance[u]. The unknown u of least distance is taken as pressure. */
EVERYWHERE void row_judge_unknowns(const Decoupling *d, int32_t sample)
{
    enum { RESOLUTION = 1024 };
    const int n = d->interior.device.block_size;
    const int32_t i = sample * d->stride;
    const BlockRow row = block_row(&d->interior, &d->boundary, i);
    double inverse[MAX_CPR_BLOCK * MAX_CPR_BLOCK];
    if (!invert_diagonal_block(n, &d->interior, i, inverse))
        return;
    for (int unknown = 0; unknown < n; unknown++) {
        double left_over = 0;
        for (int32_t e = 0; e < row.length; e++)
            left_over += own_coupling(n, inverse, block_values(&row, e), unknown, d->transposed);
        fetch_add(&d->distance[unknown], (int32_t)(RESOLUTION * fmin(1.0, fabs(left_over))));
    }
}

EVERYWHERE void row_select_pressure(const Decoupling *d, int32_t i)
{
    d->selector[i] = i % d->interior.device.block_size == d->pressure;
}

/* Quasi-IMPES weights: w = inv(A_ii)^T e_p, scaled to max |w| = 1, which keeps the pressure system about as symmetric
 * as the fluxes are. A singular block gets w = 0. */
EVERYWHERE void find_block_weights(int n, const Decoupling *d, int32_t i)
{
    double inverse[MAX_CPR_BLOCK * MAX_CPR_BLOCK], weight[MAX_CPR_BLOCK], largest = 0;
    const bool regular = invert_diagonal_block(n, &d->interior, i, inverse);
    UNROLLED_FOR (int r = 0; r < n; r++) {
        weight[r] = 0;
        UNROLLED_FOR (int s = 0; s < n; s++)
            weight[r] = s != d->pressure ? weight[r] : d->transposed ? inverse[r * n + s] : inverse[s * n + r];
        largest = fmax(largest, fabs(weight[r]));
    }
    UNROLLED_FOR (int r = 0; r < n; r++)
        d->weights[(int64_t)i * n + r] = regular ? weight[r] / largest : 0;
}

EVERYWHERE void row_find_weights(const Decoupling *d, int32_t i){WITH_CPR_BLOCK(find_block_weights, d, i)}

/* For each row of the pressure system. */
EVERYWHERE void row_restrict_to_pressure(const CprTransfer *s, int32_t i)
{
    double sum = 0;
    for (int32_t row = i * s->block_size; i < s->cells && row < (i + 1) * s->block_size; row++)
        sum += s->left[row] * s->r[row];
    s->pressure[i] = sum;
}

/* out = r - A (right * pressure). For each scalar row, as is row_add_pressure. */
EVERYWHERE void row_subtract_pressure(const CprTransfer *s, int32_t row)
{
    const int32_t i = row / s->block_size;
    const double *reduced = s->reduced + row % s->block_size;
    double sum = 0;
    FOR_ENTRIES (k, s->pattern, i)
        sum += reduced[(int64_t)k * s->block_size] * s->pressure[s->pattern.column[k]];
    s->out[row] = s->r[row] - sum;
}

EVERYWHERE void row_add_pressure(const CprTransfer *s, int32_t row)
{
    s->out[row] += s->right[row] * s->pressure[row / s->block_size];
}

#endif
