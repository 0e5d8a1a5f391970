#include "kernels/rowwise/residual.h"
#include "kernels/cpu/cpu.h"

RESIDUAL_ROW_KERNELS(CPU_ROW_KERNEL)

const ResidualOps cpu_residual_ops = {RESIDUAL_ROW_KERNELS(ROW_KERNEL_ENTRY)};
