#include "kernels/hip/gpu.h"

#include "kernels/rowwise/assemble.h"
#include "kernels/rowwise/inspect.h"
#include "kernels/rowwise/rigid_modes.h"

ASSEMBLY_ROW_KERNELS(GPU_ROW_KERNEL)

const AssemblyOps *gpu_assembly_ops()
{
    static const AssemblyOps ops = {ASSEMBLY_ROW_KERNELS(ROW_KERNEL_ENTRY)};
    return &ops;
}
