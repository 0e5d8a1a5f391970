#include "kernels/cpu/cpu.h"
#include "kernels/rowwise/assemble.h"
#include "kernels/rowwise/inspect.h"
#include "kernels/rowwise/rigid_modes.h"

ASSEMBLY_ROW_KERNELS(CPU_ROW_KERNEL)

const AssemblyOps cpu_assembly_ops = {ASSEMBLY_ROW_KERNELS(ROW_KERNEL_ENTRY)};
