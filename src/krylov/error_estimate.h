/* A small residual means a small error only if the scaled matrix is well conditioned, which a penalty that ties
 * unknowns together, or a body behind a nearly sealing layer, prevents. inv(M) r estimates the error itself. */
#ifndef KRYLOV_ERROR_ESTIMATE_H
#define KRYLOV_ERROR_ESTIMATE_H

#include "src/krylov/krylov.h"

/* Collective. After driver_iterate has met a tolerance that the user did not name: iterates on while that estimate is
 * large. If it stays so short of the rounding limit, the solve has not converged after all. */
Status iterate_until_accurate(Krylov *k, const Method *method, Error *err);

#endif
