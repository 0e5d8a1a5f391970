/* Whether an x at the limit of fp64 is a solution. It is none if the matrix is singular to rounding: then a huge x has
 * a small backward error for any b. */
#ifndef SYSTEM_ROUNDING_H
#define SYSTEM_ROUNDING_H

#include "src/system/iteration.h"

/* Collective. After driver_iterate: if x is no solution, sets REASON_STAGNATION and adds a note. */
Status rounding_review(Iteration *it, Error *err);

#endif
