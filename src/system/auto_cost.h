/* Weighs a sparse factorisation against an iteration, for one request. Times are nominal: operation counts with fixed
 * weights, so that a choice does not depend on the machine's load. Calls are collective. */
#ifndef SYSTEM_AUTO_COST_H
#define SYSTEM_AUTO_COST_H

#include "src/system/attempt.h"

/* A factorisation cannot be cancelled. It may take the first while an iteration might still work, and the second as the
 * last resort. */
#define MAX_EARLY_DIRECT_SECONDS 10.0
#define MAX_DIRECT_SECONDS 300.0

/* Of one iteration of `method`, with a preconditioner that reads `pc_bytes` on this rank. */
double iteration_seconds(const Solve *solve, int method, double pc_bytes);

/* The same for BiCGStab with ILU, which stands for any solver that has not been set up. */
double typical_iteration_seconds(const Solve *solve);

/* The least that pc=direct takes, from the numbers of rows and entries alone. */
double least_direct_seconds(const Solve *solve);

/* What it takes by the symbolic factorisation, which runs at the first call for a matrix. Infinite where that would be
 * too long itself, or fails. */
Status predicted_direct_seconds(Solve *solve, double *seconds, Error *err);

#endif
