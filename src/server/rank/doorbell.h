/* How a thread waits for a message. A blocking MPI call would spin, so on rank 0's host it sleeps on a semaphore that
 * the sender rings, and between hosts it looks for the message between naps. */
#ifndef SERVER_RANK_DOORBELL_H
#define SERVER_RANK_DOORBELL_H

#include "src/base/team.h"

#include <stdatomic.h>
#include <stdbool.h>

/* The tags of the server's communicator. Commands go from rank 0 to a rank and notices come back, each with a bell. */
enum { TAG_COMMAND, TAG_NOTICE, TAG_BYTES, TAG_OUTCOME, TAG_USAGE, TAG_HEARTBEAT };

typedef struct RankBells RankBells;

/* Memory that the ranks of a host share. The pointers are NULL for a rank that is alone there. */
typedef struct {
    const Team *world;
    MPI_Win window;
    int first_on_host;
    RankBells *bells;          /* for each rank of the world; only on rank 0's host */
    _Atomic int64_t *counters; /* see HostCeilings */
} Doorbell;

/* Collective. */
void doorbell_create(const Team *world, Doorbell *doorbell);
void doorbell_destroy(Doorbell *doorbell);

/* Before a command is sent to the rank, or a notice by it. */
void doorbell_ring(const Doorbell *doorbell, int rank, int tag);

/* True once such a message is on its way; false after about that long. The wait began at `since`, in clock_seconds. */
bool doorbell_wait(const Doorbell *doorbell, int rank, int tag, double seconds, double since);

/* Sleeps for a sixteenth of the time waited, so that a busy daemon answers quickly and an idle one costs about 1% of a
 * core. */
void nap(double since);

/* Open MPI polls its TCP sockets on only some of the calls that make progress, so a look makes this many. */
enum { CALLS_PER_LOOK = 8 };
bool has_message(MPI_Comm comm, int source, int tag);

#endif
