/* Tries each candidate solver on a right-hand side, until one converges or none is left. */
#ifndef SYSTEM_AUTO_SOLVE_H
#define SYSTEM_AUTO_SOLVE_H

#include "src/system/attempt.h"

/* Collective. Leaves the column's result in the report, and its x with the request. */
Status solve_with_fallbacks(Solve *solve, int column, Error *err);

/* Collective. Prepares the choice that the column would begin with, if that is named or has worked before. */
Status auto_prepare_settled_choice(Solve *solve, int column, bool *is_settled, Error *err);

/* Collective. The iteration that the options and the matrix suggest first. */
Status auto_first_choice(Solve *solve, SolverChoice *choice, Error *err);

#endif
