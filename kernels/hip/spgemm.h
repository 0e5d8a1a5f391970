/* The GPU's SpGEMM, for MultigridOps. */
#ifndef KERNELS_HIP_SPGEMM_H
#define KERNELS_HIP_SPGEMM_H

#include "kernels/multigrid.h"

Csr gpu_spgemm(Backend *, Arena *, const Csr *a, const Csr *b, int32_t columns);
void gpu_spgemm_numeric(Backend *, const Csr *a, const Csr *b, int32_t columns, const Csr *c);

#endif
