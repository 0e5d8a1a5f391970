/* pc=direct, and what `auto` needs to know of its cost. */
#ifndef PRECOND_DIRECT_DIRECT_H
#define PRECOND_DIRECT_DIRECT_H

#include "src/precond/direct/cost.h"
#include "src/precond/precond.h"

/* False in a build without MUMPS. */
bool direct_is_built(void);

/* Collective. Runs the symbolic factorisation for the present values, which precond_setup then need not repeat. */
Status direct_predict(Precond *pc, DirectCost *cost, Error *err);

#endif
