/* The part of the CPU's dense table that is not a library call. */
#ifndef KERNELS_CPU_DENSE_LOOPS_H
#define KERNELS_CPU_DENSE_LOOPS_H

#include "kernels/cancellation.h"
#include "kernels/dense_arithmetic.h"

/* The multiply-adds that BLAS gets in one call, so that a cancellation need not wait long. */
static const double MAX_AT_ONCE = 3e9;

static inline double multiply_adds(NumberType type, double rows, double columns, double inner)
{
    return rows * columns * inner * (numbers_are_complex(type) ? 4 : 1);
}

static inline bool has_work(const Backend *backend, Dense result)
{
    return backend->failure == BACKEND_OK && !dense_is_empty(result) && !is_cancelled();
}

void cpu_transfer(Backend *, Dense to, Dense from);
void cpu_convert(Backend *, Dense to, Dense from, Region, Form);
void cpu_norms(Backend *, Scratch *, Dense a, Region, bool of_rows, const double *weights, double *norms);
void cpu_multiply_sparse(Backend *, Scratch *, Scalar alpha, const SparseRows *a, Dense b, Scalar beta, Dense c);

#endif
