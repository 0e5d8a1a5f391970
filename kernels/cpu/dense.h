/* The part of the CPU's dense table that is not a library call. */
#ifndef KERNELS_CPU_DENSE_H
#define KERNELS_CPU_DENSE_H

#include "kernels/dense_arithmetic.h"

static inline bool has_work(const Backend *backend, Dense result)
{
    return backend->failure == BACKEND_OK && !dense_is_empty(result);
}

void cpu_transfer(Backend *, Dense to, Dense from);
void cpu_convert(Backend *, Dense to, Dense from, Region, Form);
void cpu_norms(Backend *, Scratch *, Dense a, Region, bool of_rows, const double *weights, double *norms);
void cpu_multiply_sparse(Backend *, Scratch *, Scalar alpha, const SparseRows *a, Dense b, Scalar beta, Dense c);

#endif
