/* Element-wise dense arithmetic that the CPU and the GPU share. Compiles as C and as HIP. */
#ifndef KERNELS_DENSE_ARITHMETIC_H
#define KERNELS_DENSE_ARITHMETIC_H

#include "kernels/arithmetic.h"
#include "kernels/dense.h"

EVERYWHERE Scalar scalar_at(const void *values, NumberType type, int64_t at)
{
    const bool fp32 = type == NUMBERS_FP32 || type == NUMBERS_COMPLEX_FP32, pair = type >= NUMBERS_COMPLEX_FP64;
    const Scalar value = {number_at(values, fp32, pair ? 2 * at : at), pair ? number_at(values, fp32, 2 * at + 1) : 0};
    return value;
}

EVERYWHERE void store_scalar(void *values, NumberType type, int64_t at, Scalar value)
{
    switch (type) {
    case NUMBERS_FP64: ((double *)values)[at] = value.re; break;
    case NUMBERS_FP32: ((float *)values)[at] = (float)value.re; break;
    case NUMBERS_COMPLEX_FP64:
        ((double *)values)[2 * at] = value.re;
        ((double *)values)[2 * at + 1] = value.im;
        break;
    case NUMBERS_COMPLEX_FP32:
        ((float *)values)[2 * at] = (float)value.re;
        ((float *)values)[2 * at + 1] = (float)value.im;
        break;
    }
}

EVERYWHERE Scalar region_entry(const Dense *a, Region region, int64_t row, int64_t column)
{
    const bool stored = region == REGION_ALL || (region == REGION_UPPER) == (row <= column);
    const Scalar implied = {row == column ? 1.0 : 0.0, 0};
    return stored ? scalar_at(a->values, a->type, column * a->stride + row) : implied;
}

/* Storage for a scalar of any type, for the libraries to read. */
typedef union {
    double fp64[2];
    float fp32[2];
} TypedScalar;

static inline TypedScalar typed_scalar(NumberType type, Scalar value)
{
    TypedScalar typed = {{0, 0}};
    store_scalar(numbers_are_fp32(type) ? (void *)typed.fp32 : (void *)typed.fp64, type, 0, value);
    return typed;
}

/* A sum of squares in three ranges, each scaled by a power of two (Blue's method). */
typedef struct {
    double small, medium, large;
} Squares;

#define SQUARES_SCALE 0x1p600

EVERYWHERE void add_square(Squares *sum, double number)
{
    if (fabs(number) > 0x1p480)
        sum->large += (number / SQUARES_SCALE) * (number / SQUARES_SCALE);
    else if (fabs(number) < 0x1p-480)
        sum->small += (number * SQUARES_SCALE) * (number * SQUARES_SCALE);
    else
        sum->medium += number * number;
}

EVERYWHERE void add_weighted_square(Squares *sum, Scalar value, double weight)
{
    add_square(sum, weight * value.re);
    if (value.im != 0)
        add_square(sum, weight * value.im);
}

EVERYWHERE double root_of_squares(Squares sum)
{
    return hypot(hypot(sqrt(sum.large) * SQUARES_SCALE, sqrt(sum.medium)), sqrt(sum.small) / SQUARES_SCALE);
}

#endif
