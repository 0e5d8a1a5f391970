#include "kernels/cpu/dense_loops.h"

/* Calls an inlined `function(type, ...)` with the type as a constant. */
#define WITH_TYPE(type, function, ...)                                                                                 \
    do {                                                                                                               \
        switch (type) {                                                                                                \
        case NUMBERS_FP64: function(NUMBERS_FP64, __VA_ARGS__); break;                                                 \
        case NUMBERS_FP32: function(NUMBERS_FP32, __VA_ARGS__); break;                                                 \
        case NUMBERS_COMPLEX_FP64: function(NUMBERS_COMPLEX_FP64, __VA_ARGS__); break;                                 \
        case NUMBERS_COMPLEX_FP32: function(NUMBERS_COMPLEX_FP32, __VA_ARGS__); break;                                 \
        }                                                                                                              \
    } while (0)

void cpu_transfer(Backend *backend, Dense to, Dense from)
{
    const size_t size = number_bytes(from.type);
    for (int32_t column = 0; has_work(backend, to) && column < from.columns; column++)
        memcpy((char *)to.values + size * to.stride * column, (const char *)from.values + size * from.stride * column,
               size * from.rows);
}

static void convert_tile(Dense to, Dense from, Region region, Form form, int64_t first_row, int64_t first_column,
                         int64_t side)
{
    for (int64_t column = first_column; column < first_column + side && column < from.columns && not_cancelled(column);
         column++)
        for (int64_t row = first_row; row < first_row + side && row < from.rows; row++) {
            Scalar value = region_entry(&from, region, row, column);
            if (form == FORM_ADJOINT)
                value.im = -value.im;
            const int64_t at = form == FORM_PLAIN ? column * to.stride + row : row * to.stride + column;
            store_scalar(to.values, to.type, at, value);
        }
}

void cpu_convert(Backend *backend, Dense to, Dense from, Region region, Form form)
{
    const int64_t side = form == FORM_PLAIN ? INT32_MAX : 32; /* a tile that is transposed stays in the cache */
    for (int64_t column = 0; has_work(backend, to) && column < from.columns; column += side)
        for (int64_t row = 0; row < from.rows; row += side)
            convert_tile(to, from, region, form, row, column, side);
}

void cpu_norms(Backend *backend, Scratch *scratch, Dense a, Region region, bool of_rows, const double *weights,
               double *norms)
{
    const size_t lines = of_rows ? a.rows : a.columns;
    Squares *sums = scratch_reserve(scratch, backend, lines * sizeof *sums);
    if (backend->failure != BACKEND_OK)
        return;
    memset(sums, 0, lines * sizeof *sums);
    for (int32_t column = 0; column < a.columns && not_cancelled(column); column++)
        for (int32_t row = 0; row < a.rows; row++)
            add_weighted_square(&sums[of_rows ? row : column], region_entry(&a, region, row, column),
                                weights ? weights[of_rows ? column : row] : 1);
    for (size_t line = 0; line < lines; line++)
        norms[line] = root_of_squares(sums[line]);
}

/* sum + x y */
EVERYWHERE Scalar add_product(NumberType type, Scalar sum, Scalar x, Scalar y)
{
    if (!numbers_are_complex(type))
        return (Scalar){sum.re + x.re * y.re, 0};
    return (Scalar){sum.re + (x.re * y.re - x.im * y.im), sum.im + (x.re * y.im + x.im * y.re)};
}

EVERYWHERE void multiply_column(NumberType type, Scalar alpha, const SparseRows *a, const void *b, Scalar beta, void *c)
{
    const Scalar zero = {0, 0};
    const bool keeps_c = beta.re != 0 || (numbers_are_complex(type) && beta.im != 0);
    for (int32_t row = 0; row < a->rows; row++) {
        Scalar sum = zero;
        for (int32_t k = a->row_start[row]; k < a->row_start[row + 1]; k++)
            sum = add_product(type, sum, scalar_at(a->values, type, k), scalar_at(b, type, a->column[k]));
        const Scalar kept = keeps_c ? add_product(type, zero, beta, scalar_at(c, type, row)) : zero;
        store_scalar(c, type, row, add_product(type, kept, alpha, sum));
    }
}

void cpu_multiply_sparse(Backend *backend, Scratch *scratch, Scalar alpha, const SparseRows *a, Dense b, Scalar beta,
                         Dense c)
{
    (void)scratch;
    for (int32_t column = 0; has_work(backend, c) && column < c.columns; column++)
        WITH_TYPE(c.type, multiply_column, alpha, a, dense_part(b, 0, column, b.rows, 1).values, beta,
                  dense_part(c, 0, column, c.rows, 1).values);
}
