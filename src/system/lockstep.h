/* Runs the solves for a batch of right-hand sides in lockstep. Each is a coroutine that runs the code of a single
 * solve, and pauses where that would apply A or the preconditioner, or wait for the device. Once all have paused, one
 * call serves all that want the same. The turns depend only on values that all ranks share, so collectives match. */
#ifndef SYSTEM_LOCKSTEP_H
#define SYSTEM_LOCKSTEP_H

#include "src/precond/precond.h"

typedef struct Lockstep Lockstep;

typedef Status (*LockstepBody)(void *context, Lockstep *lockstep, int member, Error *err);

/* Collective. Runs `body` for up to MAX_BATCH members, for which `pc` has room. After the first failure, which is
 * returned, the others find the back end failed. */
Status lockstep_run(Matrix *a, Precond *pc, int members, LockstepBody body, void *context, Error *err);

/* ---- For the running member ---- */

void lockstep_multiply(Lockstep *lockstep, const double *x, double *y);
void lockstep_precondition(Lockstep *lockstep, const double *r, double *z);
void lockstep_wait(Lockstep *lockstep);

/* As precond_stalled, but true once for each member. */
bool lockstep_stalled(Lockstep *lockstep);

/* Whether all others have ended, so that it never pauses again. */
bool lockstep_is_last(const Lockstep *lockstep);

/* While this is on, the others get no turn. Accepts NULL. */
void lockstep_keep_turn(Lockstep *lockstep, bool on);

#endif
