/* What the vector kernels of the CPU and the GPU share. Compiles as C and as HIP. */
#ifndef KERNELS_VECTOR_ARITHMETIC_H
#define KERNELS_VECTOR_ARITHMETIC_H

#include "kernels/arithmetic.h"

typedef struct {
    double re, im;
} Complex;

EVERYWHERE Complex complex_times(Complex a, Complex b)
{
    const Complex product = {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    return product;
}

/* The divisor is scaled first, so that its square stays in range. */
EVERYWHERE Complex complex_over(Complex a, Complex b)
{
    const double size = fabs(b.re) + fabs(b.im), re = b.re / size, im = b.im / size, divisor = b.re * re + b.im * im;
    const Complex quotient = {(a.re * re + a.im * im) / divisor, (a.im * re - a.re * im) / divisor};
    return quotient;
}

EVERYWHERE Complex complex_coefficient_value(Coefficient c, const Complex *scalars)
{
    const Complex ratio =
        complex_times(complex_over(scalars[c.over], scalars[c.under]), complex_over(scalars[c.times], scalars[c.by]));
    const Complex value = {c.factor * ratio.re, c.factor * ratio.im}, zero = {0, 0};
    return fabs(value.re) <= DBL_MAX && fabs(value.im) <= DBL_MAX ? value : zero;
}

/* Number `element` of the gathered item `item`; of a complex one (`parts` is 2), its real or imaginary part. */
EVERYWHERE double gathered_part(const GatherMap *map, const void *from, bool fp32, int64_t item, int element, int parts,
                                int part)
{
    const int side = map->transposed_size;
    const int64_t source = map->source ? map->source[item] : item, width = map->width;
    if (side) {
        const int i = element / side, j = element % side, kept = map->transposed_in_pairs ? (i ^ j) & 1 : 0;
        element = (j ^ kept) * side + (i ^ kept);
    }
    if (source >= 0)
        return number_at(from, fp32, (source * width + element) * parts + part);
    double sum = 0;
    if (source < -1)
        for (int32_t k = map->duplicate_start[-2 - source]; k < map->duplicate_start[-1 - source]; k++)
            sum += number_at(from, fp32, (map->duplicate_source[k] * width + element) * parts + part);
    return sum;
}

/* Writes the real form of complex number `at`, counted through all the items of a map that has a complex_block_size. */
EVERYWHERE void gather_real_form(const GatherMap *map, const void *from, bool fp32, int64_t at, double *to)
{
    const int64_t item = at / map->width, side = map->complex_block_size;
    const int element = (int)(at % map->width);
    double *upper = to + at / side * 4 * side + at % side * 2, *lower = upper + 2 * side;
    const double re = gathered_part(map, from, fp32, item, element, 2, 0),
                 im = gathered_part(map, from, fp32, item, element, 2, 1);
    upper[0] = lower[1] = re;
    upper[1] = -im;
    lower[0] = im;
}

/* One scalar row of BackendOps.scale_diagonal. */
EVERYWHERE void scale_diagonal_in_row(const Pattern *a, double *values, int32_t row, int width, double factor)
{
    const int n = a->block_size, i = row % n;
    const int64_t block = find_column(a->column, a->row_start[row / n], a->row_start[row / n + 1], row / n);
    for (int j = i - i % width; j < i - i % width + width; j++)
        values[(block * n + i) * n + j] *= factor;
}

#endif
