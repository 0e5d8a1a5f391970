/* The part of the GPU's dense table that needs neither hipBLAS nor hipSOLVER. */
#ifndef KERNELS_HIP_DENSE_H
#define KERNELS_HIP_DENSE_H

#include "kernels/hip/gpu.h"

#include "kernels/dense_arithmetic.h"

void gpu_convert(Backend *, Dense to, Dense from, Region, Form);
void gpu_norms(Backend *, Scratch *, Dense a, Region, bool of_rows, const double *weights, double *norms);

#endif
