/* Scalar and small-block arithmetic that the CPU and the GPU share. Compiles as C and as HIP. */
#ifndef KERNELS_ARITHMETIC_H
#define KERNELS_ARITHMETIC_H

#include "kernels/backend.h"

#include <float.h>
#include <math.h>
#include <string.h>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define EVERYWHERE static __host__ __device__ __forceinline__
#else
#define EVERYWHERE static inline __attribute__((always_inline))
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define UNROLLED_FOR _Pragma("unroll") for
#else
#define UNROLLED_FOR for
#endif

/* Zero where the term is to be left out. */
EVERYWHERE double coefficient_value(Coefficient c, const double *scalars)
{
    const double value = c.factor * (scalars[c.over] / scalars[c.under]) * (scalars[c.times] / scalars[c.by]);
    return fabs(value) <= DBL_MAX ? value : 0;
}

EVERYWHERE double number_at(const void *numbers, bool fp32, int64_t at)
{
    return fp32 ? (double)((const float *)numbers)[at] : ((const double *)numbers)[at];
}

/* A 64-bit hash. */
EVERYWHERE uint64_t scrambled(int64_t number)
{
    uint64_t bits = ((uint64_t)number + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93U;
    return bits ^ bits >> 29;
}

/* Binary search: the first position in [begin, end) whose column is >= wanted, or `end`. */
EVERYWHERE int32_t first_not_below(const int32_t *column, int32_t begin, int32_t end, int32_t wanted)
{
    while (begin < end) {
        const int32_t middle = begin + (end - begin) / 2;
        if (column[middle] < wanted)
            begin = middle + 1;
        else
            end = middle;
    }
    return begin;
}

/* The position of `wanted` among those columns, or -1. */
EVERYWHERE int32_t find_column(const int32_t *column, int32_t begin, int32_t end, int32_t wanted)
{
    const int32_t at = first_not_below(column, begin, end, wanted);
    return at < end && column[at] == wanted ? at : -1;
}

/* Two sorted lists of columns to intersect. Walking the shorter and searching the longer keeps one dense row from
 * costing its length in every row that it couples to. */
typedef struct {
    int32_t own_begin, own_end, their_begin, their_end;
} ColumnLists;

typedef struct {
    int32_t own, theirs; /* both -1 if the step found nothing */
} Match;

EVERYWHERE int32_t search_steps(ColumnLists o)
{
    return o.own_end - o.own_begin <= o.their_end - o.their_begin ? o.own_end - o.own_begin
                                                                  : o.their_end - o.their_begin;
}

EVERYWHERE Match search_step(ColumnLists o, const int32_t *column, int32_t step)
{
    const bool walk_own = search_steps(o) == o.own_end - o.own_begin;
    const int32_t walked = (walk_own ? o.own_begin : o.their_begin) + step;
    const int32_t found =
        find_column(column, walk_own ? o.their_begin : o.own_begin, walk_own ? o.their_end : o.own_end, column[walked]);
    const Match match = {walk_own && found >= 0 ? walked : found, walk_own || found < 0 ? found : walked};
    return match;
}

typedef struct {
    int32_t begin, end;
} DiagonalSpan;

/* The stored blocks of scalar row `row` that reach into the n scalar columns from `first`. */
EVERYWHERE DiagonalSpan diagonal_span(const Pattern *a, int32_t row, int32_t first, int n)
{
    const int block_size = a->block_size;
    const int32_t end = a->row_start[row / block_size + 1];
    DiagonalSpan span;
    span.begin = first_not_below(a->column, a->row_start[row / block_size], end, first / block_size);
    /* Most blocks are dense, and need no second search. */
    const int32_t last = (first + n - 1) / block_size, wanted = last - first / block_size + 1;
    const bool dense = wanted <= end - span.begin && a->column[span.begin + wanted - 1] == last;
    span.end = dense ? span.begin + wanted : first_not_below(a->column, span.begin, end, last + 1);
    return span;
}

/* Whether an entry of an inverse block is well within fp32's normal range. */
EVERYWHERE bool inverse_fits_fp32(double value) { return value == 0 || (fabs(value) > 1e-36 && fabs(value) < 1e36); }

/* weight = sum_j |a(i,j) inv(j,i)| for a row i: a condition number that is >= 1, and invariant under scaling of rows
 * and columns. Near 1 / epsilon, rounding the row could make the block singular. NaN fails. */
EVERYWHERE bool row_is_regular(double weight) { return weight < 0.25 / DBL_EPSILON; }

/* c = a b, for row-major n x n blocks. */
EVERYWHERE void block_multiply(int n, const double *a, const double *b, double *c)
{
    UNROLLED_FOR (int i = 0; i < n; i++) {
        UNROLLED_FOR (int j = 0; j < n; j++) {
            double sum = 0;
            UNROLLED_FOR (int k = 0; k < n; k++)
                sum += a[i * n + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
    }
}

/* (inv(A_ii) A_ij)_uu for u = `unknown`: the coupling of u to itself in block column j, whatever the units. For a
 * transposed matrix, (A_ij inv(A_ii))_uu. */
EVERYWHERE double own_coupling(int n, const double *inverse, const double *block, int unknown, bool transposed)
{
    const double *left = transposed ? block : inverse, *right = transposed ? inverse : block;
    double sum = 0;
    for (int k = 0; k < n; k++)
        sum += left[unknown * n + k] * right[k * n + unknown];
    return sum;
}

/* c -= a b */
EVERYWHERE void block_subtract_product(int n, const double *a, const double *b, double *c)
{
    UNROLLED_FOR (int i = 0; i < n; i++) {
        UNROLLED_FOR (int j = 0; j < n; j++) {
            double sum = c[i * n + j];
            UNROLLED_FOR (int k = 0; k < n; k++)
                sum -= a[i * n + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
    }
}

/* Swaps two strided vectors of n numbers, if `wanted`. The indices never depend on data, so that a block of constant
 * size stays in a GPU's registers. */
EVERYWHERE void exchange_if(bool wanted, int n, int stride, double *a, double *b)
{
    UNROLLED_FOR (int j = 0; j < n * stride; j += stride) {
        const double x = a[j], y = b[j];
        a[j] = wanted ? y : x;
        b[j] = wanted ? x : y;
    }
}

/* Eliminates column k from every other row, and leaves that column of the inverse in its place. */
EVERYWHERE void eliminate_column(int n, int k, double *a)
{
    const double reciprocal = 1 / a[k * n + k];
    a[k * n + k] = 1;
    UNROLLED_FOR (int j = 0; j < n; j++)
        a[k * n + j] *= reciprocal;
    UNROLLED_FOR (int i = 0; i < n; i++) {
        if (i == k)
            continue;
        const double factor = a[i * n + k];
        a[i * n + k] = 0;
        UNROLLED_FOR (int j = 0; j < n; j++)
            a[i * n + j] -= factor * a[k * n + j];
    }
}

/* 1 / x to within 1/8, by negating the bits of exponent and mantissa; division is slow on a GPU. */
EVERYWHERE double roughly_one_over(double positive)
{
    uint64_t bits;
    memcpy(&bits, &positive, sizeof bits);
    bits = bits < 0x7FE0000000000000U ? 0x7FE0000000000000U - bits : 1;
    memcpy(&positive, &bits, sizeof bits);
    return positive;
}

/* Gauss-Jordan with partial pivoting on rows scaled to a largest entry near 1. False if `a` is singular to working
 * precision. `scale` and `pivot` are workspace for n numbers each. */
EVERYWHERE bool block_invert(int n, const double *a, double *inverse, double *scale, int *pivot)
{
    UNROLLED_FOR (int i = 0; i < n; i++) {
        double largest = 0;
        UNROLLED_FOR (int j = 0; j < n; j++) {
            inverse[i * n + j] = a[i * n + j];
            largest = fabs(a[i * n + j]) > largest ? fabs(a[i * n + j]) : largest;
        }
        scale[i] = roughly_one_over(largest);
    }
    UNROLLED_FOR (int k = 0; k < n; k++) {
        double best = 0;
        pivot[k] = k;
        UNROLLED_FOR (int i = k; i < n; i++) {
            const double size = fabs(inverse[i * n + k]) * scale[i];
            pivot[k] = size > best ? i : pivot[k];
            best = size > best ? size : best;
        }
        UNROLLED_FOR (int i = k + 1; i < n; i++) {
            exchange_if(i == pivot[k], n, 1, &inverse[k * n], &inverse[i * n]);
            exchange_if(i == pivot[k], 1, 1, &scale[k], &scale[i]);
        }
        eliminate_column(n, k, inverse);
    }
    UNROLLED_FOR (int k = n - 2; k >= 0; k--) {
        UNROLLED_FOR (int i = k + 1; i < n; i++)
            exchange_if(i == pivot[k], n, n, &inverse[k], &inverse[i]);
    }
    bool regular = true;
    UNROLLED_FOR (int i = 0; i < n; i++) {
        double weight = 0;
        UNROLLED_FOR (int j = 0; j < n; j++)
            weight += fabs(a[i * n + j] * inverse[j * n + i]);
        regular = regular && row_is_regular(weight);
    }
    return regular;
}

/* The relative change of a pivot block's inverse, sum |a_ji| |after_ij - before_ij| / sum |a_ji| |after_ij|. Weighting
 * by the matrix's diagonal block `a` makes it invariant under scaling of rows and columns. */
EVERYWHERE double inverse_change(int n, const double *a, const double *before, const double *after)
{
    double change = 0, size = 0;
    for (int e = 0; e < n * n; e++) {
        const double weight = fabs(a[e % n * n + e / n]);
        change += weight * fabs(after[e] - before[e]);
        size += weight * fabs(after[e]);
    }
    return change / size <= DBL_MAX ? change / size : DBL_MAX;
}

#endif
