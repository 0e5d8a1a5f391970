/* Runs the iterations of a method with a short recurrence. Where `check_interval` allows, several are queued at once:
 * the device then records each one's scalars, and skips the updates of the vectors after one that may be the last. The
 * method reads the records as if each iteration had just run, so it stops where it otherwise would. */
#ifndef KRYLOV_RECURRENCE_H
#define KRYLOV_RECURRENCE_H

#include "kernels/residual.h"
#include "src/krylov/lookahead.h"

typedef struct {
    void (*step)(Krylov *); /* queues one iteration, and does not synchronise */
    int end;                /* of the method's slots */
    StopTest test;
} RecurrenceRule;

typedef struct {
    Krylov *krylov;
    const RecurrenceRule *rule;
    Lookahead lookahead;
} Recurrence;

/* For a WorkspaceSize. */
int recurrence_scalars(const RecurrenceRule *rule, const KrylovOptions *options);

Recurrence recurrence_begin(Krylov *k, const RecurrenceRule *rule);

/* The next iteration's scalars, as from krylov_read. */
const Number *recurrence_next(Recurrence *recurrence);

#endif
