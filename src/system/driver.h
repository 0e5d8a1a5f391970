/* Solves for one right-hand side: reruns the method until the recomputed residual passes the stopping test. */
#ifndef SYSTEM_DRIVER_H
#define SYSTEM_DRIVER_H

#include "src/system/iteration.h"

/* Collective. Brings it->column of the request to the devices, checks it, and finds the first residual. */
Status driver_begin(Iteration *it, Error *err);

/* Collective. The same from x = 0, for the b on the devices; `largest_b` is max |b_i|. */
void driver_start_from_zero(Iteration *it, double largest_b);

/* Collective. Iterates until it->result has a reason, or it->krylov.limit iterations. It can be called again to go on.
 * rounding_review must follow, and may overrule the reason. */
Status driver_iterate(Iteration *it, Error *err);

/* Collective. Goes on from this iterate, a vector on the device. */
void driver_adopt(Iteration *it, const double *x);

/* Puts the residual of the present iterate into it->result. */
void driver_record_residual(const Iteration *it);

/* Collective. Returns x to the request. */
Status driver_end(Iteration *it, Error *err);

#endif
