/* Solves for all right-hand sides of a request: in batches where that pays, and otherwise one after another. */
#ifndef SYSTEM_COLUMNS_H
#define SYSTEM_COLUMNS_H

#include "src/system/attempt.h"

/* Collective. */
Status solve_columns(Solve *solve, Error *err);

#endif
