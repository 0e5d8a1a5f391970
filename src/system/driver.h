/* Solves for one right-hand side, under the contract: converged means that the recomputed residual is small enough. */
#ifndef SYSTEM_DRIVER_H
#define SYSTEM_DRIVER_H

#include "src/system/iteration.h"

/* Collective. Brings it->column of the request to the devices, checks it, and finds the first residual. */
Status driver_begin(Iteration *it, Error *err);

/* Collective. The same from x = 0, for the b that is on the devices, whose largest number is given. */
void driver_start_from_zero(Iteration *it, double largest_b);

/* Collective. Iterates until it->result has a reason, or it->krylov.limit iterations. It can be called again to go on.
 * A reason that rests on an x at the limit of fp64 holds only after rounding_review. */
Status driver_iterate(Iteration *it, Error *err);

/* Collective. Goes on from this iterate, a vector on the device. */
void driver_adopt(Iteration *it, const double *x);

/* Puts the residual of the present iterate into it->result. */
void driver_record_residual(const Iteration *it);

/* Collective. Returns x to the request. */
Status driver_end(Iteration *it, Error *err);

#endif
