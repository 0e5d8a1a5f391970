/* What the row kernels share. They compile as C and as HIP, and give the same bits on every back end, so that each
 * builds the same hierarchy: no multiply is fused with an add, and only whole numbers are added atomically. */
#ifndef KERNELS_ROWWISE_COMMON_H
#define KERNELS_ROWWISE_COMMON_H

#include "kernels/arithmetic.h"
#include "kernels/multigrid.h"

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define ON_THE_GPU 1
#endif

EVERYWHERE double multiply_unfused(double a, double b)
{
#ifdef __CUDA_ARCH__
    return __dmul_rn(a, b);
#else
#ifdef __clang__
#pragma clang fp contract(off)
#endif
    return a * b;
#endif
}

/* Returns the count as it was. */
EVERYWHERE int32_t fetch_add(int32_t *count, int32_t by)
{
#ifdef ON_THE_GPU
    return atomicAdd(count, by);
#else
    return (*count += by) - by;
#endif
}

EVERYWHERE void atomic_add_whole(double *sum, double number)
{
#ifdef ON_THE_GPU
    atomicAdd(sum, number);
#else
    *sum += number;
#endif
}

EVERYWHERE void atomic_count_if(bool condition, double *count)
{
#ifdef ON_THE_GPU
    if (condition)
        atomicAdd(count, 1.0);
#else
    *count += condition;
#endif
}

EVERYWHERE void atomic_maximum(int32_t *largest, int32_t number)
{
#ifdef ON_THE_GPU
    atomicMax(largest, number);
#else
    *largest = number > *largest ? number : *largest;
#endif
}

#define FOR_ENTRIES(k, m, row) for (int32_t k = (m).start[row], k##_end = (m).start[(row) + 1]; (k) < k##_end; (k)++)

EVERYWHERE double diagonal_of(const Csr *a, int32_t row)
{
    const int32_t at = find_column(a->column, a->start[row], a->start[row + 1], row);
    return at < 0 ? 0 : a->values[at];
}

/* max(x, 0), without the branch that a CPU's compiler makes of that. */
EVERYWHERE double positive_part(double x) { return 0.5 * x + 0.5 * fabs(x); }

/* -sign(a_ii). A diffusion problem's off-diagonal entries times this are positive. */
EVERYWHERE double opposing_sign(double diagonal) { return diagonal < 0 ? 1 : -1; }

/* Row i of (alpha + gamma remainder) x + beta b: all of spmv_axpby but the SpMV. */
EVERYWHERE double axpby_terms(const SpmvArgs *s, const float *remainder, int32_t i)
{
    const double of_x = s->alpha + (remainder ? s->gamma * remainder[i] : 0);
    return (remainder || s->alpha != 0 ? of_x * s->x[i] : 0) + (s->beta != 0 ? s->beta * s->b[i] : 0);
}

EVERYWHERE int64_t global_column(const Columns *columns, int32_t column)
{
    return column < columns->own ? columns->first + column : columns->global[column - columns->own];
}

EVERYWHERE int32_t local_column(const Columns *columns, int64_t global)
{
    if (global >= columns->first && global < columns->first + columns->own)
        return (int32_t)(global - columns->first);
    int32_t low = 0, high = columns->ghosts - 1;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (columns->global[middle] < global)
            low = middle + 1;
        else
            high = middle;
    }
    return columns->own + low;
}

#endif
