/* A small residual means a small error only if the scaled matrix is well conditioned, which a penalty that ties
 * unknowns together, or a body behind a nearly sealing layer, prevents. inv(M) r estimates the error itself. */
#ifndef SYSTEM_ERROR_ESTIMATE_H
#define SYSTEM_ERROR_ESTIMATE_H

#include "src/system/iteration.h"

/* Collective. After driver_iterate has met a tolerance that the user did not name: iterates on while that estimate is
 * large. If it stays large for any reason but rounding, the solve fails. */
Status iterate_until_accurate(Iteration *it, Error *err);

#endif
