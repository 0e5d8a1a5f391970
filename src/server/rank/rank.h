/* The state of a rank's main thread. */
#ifndef SERVER_RANK_RANK_H
#define SERVER_RANK_RANK_H

#include "src/server/queue/queue.h"
#include "src/server/rank/buffers.h"
#include "src/server/rank/doorbell.h"
#include "src/server/rank/store.h"

enum { TAG_COMMAND, TAG_BYTES, TAG_OUTCOME };

typedef struct {
    Team world; /* the server's own communicator */
    Platform *platform;
    Store store;
    Buffers *buffers;
    Doorbell doorbell;
    Command *inbox; /* `inbox` and `chunk` have the largest size, so that receiving cannot fail */
    char *chunk;
    Ledger *ledger; /* on rank 0 */
    Usage *changes; /* receives each rank's change in memory */
} Rank;

#endif
