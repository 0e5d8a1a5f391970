/* Carries the cancellation of a job from the first rank of its team to the others, which may be deep in work of their
 * own. For the thread that calls MPI. */
#ifndef BASE_RECALL_H
#define BASE_RECALL_H

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Both are collective. Between them, any thread of the first rank may set `*cancelled`. */
void recall_begin(MPI_Comm comm, const atomic_bool *cancelled);
void recall_end(void);

/* Once true, it stays so until recall_end. Cheap enough for inner loops. */
bool recall_has_come(void);

/* MPI_Waitall, during which the first rank still passes a cancellation on. */
void recall_wait(int count, MPI_Request *requests);

#endif
