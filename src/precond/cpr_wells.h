/* The wells' part in CPR's pressure system: one more unknown for each, the mean pressure at its perforations.
 *
 * Without it, a well under rate control would act as a fixed pressure, and cost the solve several iterations. A well
 * that spans ranks gets such an unknown on each. Calls are collective. */
#ifndef PRECOND_CPR_WELLS_H
#define PRECOND_CPR_WELLS_H

#include "kernels/multigrid.h"
#include "src/matrix/wells.h"

typedef struct {
    Arena arena;
    int32_t unknowns;
    LocalMatrix part;      /* as ScalarExtraction.wells */
    const int32_t *row_of; /* on the host */
} PressureWells;

/* From the present wells, which may be NULL, and weights on the device. `*moved` says whether the pattern has changed
 * on any rank; the arrays change in any case. */
Status pressure_wells_update(PressureWells *out, const Distribution *rows, const Wells *wells, bool transposed,
                             const double *left, const double *right, bool *moved, Error *err);

#endif
