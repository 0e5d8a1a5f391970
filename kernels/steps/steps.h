/* Every step in MULTIGRID_STEPS, for the back ends. */
#ifndef KERNELS_STEPS_STEPS_H
#define KERNELS_STEPS_STEPS_H

#include "kernels/steps/coarsen.h"
#include "kernels/steps/interpolate.h"
#include "kernels/steps/rearrange.h"
#include "kernels/steps/residual.h"
#include "kernels/steps/scalar_system.h"

#endif
