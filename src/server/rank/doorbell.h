/* How a rank waits for its next command. A blocking MPI call would spin, so the ranks on rank 0's host sleep on a
 * semaphore that it rings, and the others look for a message between naps. */
#ifndef SERVER_RANK_DOORBELL_H
#define SERVER_RANK_DOORBELL_H

#include "src/base/team.h"

#include <semaphore.h>
#include <stdbool.h>

typedef struct {
    const Team *world;
    MPI_Win window;
    sem_t *bells; /* one for each rank of the world; NULL on other hosts than rank 0's */
    double quiet_since;
} Doorbell;

/* Collective. Zeroed memory that the ranks on rank 0's host share; NULL on the others, and if rank 0 is alone there. */
void *share_on_first_host(const Team *world, size_t size, MPI_Win *window);

/* Collective. */
void doorbell_create(const Team *world, Doorbell *doorbell);
void doorbell_destroy(Doorbell *doorbell);

/* On rank 0, before it sends the command. */
void doorbell_ring(Doorbell *doorbell, int rank);

/* True once a command with this tag is on its way; false after about that long. */
bool doorbell_wait(Doorbell *doorbell, int tag, double seconds);

#endif
