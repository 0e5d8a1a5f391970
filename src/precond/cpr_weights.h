/* The client's own weights for the equations that CPR adds up. */
#ifndef PRECOND_CPR_WEIGHTS_H
#define PRECOND_CPR_WEIGHTS_H

#include "src/matrix/distribution.h"

typedef struct {
    Arena arena;
    double *values; /* on the device, one for each row; or NULL */
} CprWeights;

/* Collective. `given` has this rank's home rows, or is NULL for no weights. Those that are refused change nothing. */
Status cpr_weights_set(const Distribution *rows, const MatrixValues *given, CprWeights *weights, Error *err);

#endif
