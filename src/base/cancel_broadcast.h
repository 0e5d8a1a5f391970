/* Carries the cancellation of a job from the first rank of its team to the others, which may be deep in work of their
 * own. For a rank's main thread. */
#ifndef BASE_CANCEL_BROADCAST_H
#define BASE_CANCEL_BROADCAST_H

#include <mpi.h>
#include <stdbool.h>

/* Both are collective. Between them, the first rank polls `is_requested`, which must be cheap. */
void cancel_broadcast_begin(MPI_Comm comm, bool (*is_requested)(void *context), void *context);
void cancel_broadcast_end(void);

/* Once true, it stays so until cancel_broadcast_end. Cheap enough for inner loops. */
bool cancel_received(void);

/* MPI_Waitall, during which the first rank still passes a cancellation on. */
void cancellable_waitall(int count, MPI_Request *requests);

#endif
