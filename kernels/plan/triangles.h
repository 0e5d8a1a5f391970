#ifndef KERNELS_PLAN_TRIANGLES_H
#define KERNELS_PLAN_TRIANGLES_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether ILU(0) changes any block off the diagonal. It does not where the graph has no triangles, as with two-point
 * fluxes on a regular grid; the factorisation then needs no working copy of the matrix. */
bool has_triangles(const Pattern *a, const int32_t *diagonal);

#ifdef __cplusplus
}
#endif

#endif
