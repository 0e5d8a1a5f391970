#include "kernels/hip/gpu.h"

#include "kernels/rowwise/residual.h"

RESIDUAL_ROW_KERNELS(GPU_ROW_KERNEL)

const ResidualOps *gpu_residual_ops()
{
    static const ResidualOps ops = {RESIDUAL_ROW_KERNELS(ROW_KERNEL_ENTRY)};
    return &ops;
}
