/* Takes a right-hand side down the ladder, until a step converges or none is left. */
#ifndef KRYLOV_CLIMB_H
#define KRYLOV_CLIMB_H

#include "src/krylov/attempt.h"

/* Collective. Leaves the column's result in the report, and its x with the request. */
Status climb(Solve *solve, int column, Error *err);

/* Collective. The step that the next solve would begin with. */
Status climb_first_step(Solve *solve, Step *step, Error *err);

#endif
