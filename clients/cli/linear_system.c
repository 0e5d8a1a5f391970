#include "clients/cli/linear_system.h"

#include <stdlib.h>

static int compare_columns(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

/* Lists the block columns of one block row. slot[c] is 1 + the last position of column c, so c is new in this row
 * if slot[c] <= the row's start. */
static void list_blocks(BlockMatrix *a, int64_t row, const Entries *entries, int64_t first, int64_t last, int32_t size,
                        int64_t *slot)
{
    const int64_t start = a->row_start[row];
    int64_t end = start;
    for (int64_t k = first; k < last; k++) {
        const int32_t column = entries->column[k] / size;
        if (slot[column] <= start) {
            a->column[end++] = column;
            slot[column] = end;
        }
    }
    if (size > 1)
        qsort(a->column + start, (size_t)(end - start), sizeof *a->column, compare_columns);
    a->row_start[row + 1] = end;
}

static void find_pattern(BlockMatrix *a, const Entries *entries, int32_t size, int64_t *slot)
{
    for (int64_t row = 0, first = 0, end = 0; row < a->block_rows; row++, first = end) {
        while (end < entries->count && entries->row[end] < (row + 1) * size)
            end++;
        list_blocks(a, row, entries, first, end, size, slot);
    }
}

static void place_values(BlockMatrix *a, const Entries *entries, int32_t size, int64_t *slot)
{
    for (int64_t row = 0, k = 0; row < a->block_rows; row++) {
        for (int64_t place = a->row_start[row]; place < a->row_start[row + 1]; place++)
            slot[a->column[place]] = place;
        for (; k < entries->count && entries->row[k] < (row + 1) * size; k++) {
            const int64_t i = entries->row[k] - row * size, j = entries->column[k] % size;
            double *target =
                block_matrix_block(a, slot[entries->column[k] / size]) + (i * size + j) * block_matrix_width(a);
            for (int part = 0; part < entries_width(entries); part++)
                target[part] = entries->values[k * entries_width(entries) + part];
        }
    }
}

bool block_matrix_from_entries(BlockMatrix *a, const Entries *entries, int64_t block_size, bool as_complex)
{
    *a = (BlockMatrix){.block_rows = entries->rows / block_size, .block_size = block_size, .is_complex = as_complex};
    int64_t *slot = NULL;
    bool ok =
        RESIZE(slot, a->block_rows) && RESIZE(a->row_start, a->block_rows + 1) && RESIZE(a->column, entries->count);
    if (ok)
        find_pattern(a, entries, (int32_t)block_size, slot);
    ok = ok && RESIZE(a->column, block_matrix_blocks(a)) &&
         RESIZE(a->values, block_matrix_values(a) * block_matrix_width(a));
    if (ok)
        place_values(a, entries, (int32_t)block_size, slot);
    free(slot);
    return ok;
}

static void add_dot(const BlockMatrix *a, const double *values, int64_t step, const double *x, double *y)
{
    double real = 0, imaginary = 0;
    for (int64_t j = 0; j < a->block_size; j++, x += block_matrix_width(a)) {
        const double *value = values + j * step;
        real += value[0] * x[0];
        if (a->is_complex) {
            real -= value[1] * x[1];
            imaginary += value[0] * x[1] + value[1] * x[0];
        }
    }
    y[0] += real;
    if (a->is_complex)
        y[1] += imaginary;
}

void block_matrix_multiply_add(const BlockMatrix *a, bool transpose, const double *x, double *y)
{
    const int64_t width = block_matrix_width(a), span = a->block_size * width;
    const int64_t row_step = transpose ? width : span, column_step = transpose ? span : width;
    for (int64_t row = 0; row < a->block_rows; row++)
        for (int64_t k = a->row_start[row]; k < a->row_start[row + 1]; k++) {
            const double *block = block_matrix_block(a, k), *from = x + (transpose ? row : a->column[k]) * span;
            double *to = y + (transpose ? a->column[k] : row) * span;
            for (int64_t i = 0; i < a->block_size; i++)
                add_dot(a, block + i * row_step, column_step, from, to + i * width);
        }
}

static void block_matrix_free(BlockMatrix *a)
{
    free(a->row_start);
    free(a->column);
    free(a->values);
    *a = (BlockMatrix){0};
}

void linear_system_free(LinearSystem *system)
{
    block_matrix_free(&system->matrix);
    block_matrix_free(&system->pc_matrix);
    free(system->rhs.values);
    free(system->guess.values);
    free(system->cpr_weights.values);
    free(system->variable_block_sizes);
    free(system->fields);
    free(system->coordinates);
    free(system->row_ranges);
    *system = (LinearSystem){0};
}
