/* Every kernel in MULTIGRID_ROW_KERNELS, for the back ends. */
#ifndef KERNELS_ROWWISE_MULTIGRID_H
#define KERNELS_ROWWISE_MULTIGRID_H

#include "kernels/rowwise/boundary.h"
#include "kernels/rowwise/coarsen.h"
#include "kernels/rowwise/interpolate.h"
#include "kernels/rowwise/rearrange.h"
#include "kernels/rowwise/scalar_system.h"

#endif
