/* Takes the place of kernels/hip/vendor.hip, so that kernels=vendor is refused and its tests are skipped. */
#include "kernels/hip/gpu.h"

const SparseOps *vendor_sparse_ops() { return nullptr; }
