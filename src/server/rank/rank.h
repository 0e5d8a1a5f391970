/* The state of a rank's main thread. Rank 0's dispatchers use its communicator, doorbell, ledger and usages too. */
#ifndef SERVER_RANK_RANK_H
#define SERVER_RANK_RANK_H

#include "src/server/queue/queue.h"
#include "src/server/rank/buffers.h"
#include "src/server/rank/doorbell.h"
#include "src/server/rank/store.h"

typedef struct {
    Team world; /* the server's own communicator */
    Platform *platform;
    Store store;
    Buffers *buffers;
    Doorbell doorbell;
    Command *inbox; /* `inbox` and `chunk` have the largest size, so that receiving cannot fail */
    char *chunk;
    Ledger *ledger;    /* on rank 0 */
    RankUsage *usages; /* by world rank. Running tasks have disjoint ranks, so rank 0's threads share it */
    int64_t *offsets;  /* room for those of a new matrix */
} Rank;

#endif
