/* What each rank's main thread works with, and its loop. */
#ifndef SERVER_RANK_RANK_H
#define SERVER_RANK_RANK_H

#include "src/server/queue/queue.h"
#include "src/server/rank/buffers.h"
#include "src/server/rank/doorbell.h"
#include "src/server/rank/store.h"

enum { TAG_ORDER, TAG_BYTES, TAG_OUTCOME };

typedef struct {
    Team world; /* the server's own communicator */
    Platform *platform;
    Store store;
    Buffers *buffers;
    Doorbell doorbell;
    Order *inbox; /* room for any order and any chunk, so that receiving cannot fail */
    char *chunk;
    Ledger *ledger; /* on rank 0 */
    Usage *changes; /* room for what each rank reports to it */
} Rank;

/* Rank 0 takes tasks from the queue and leads the others through them. Both return after ORDER_STOP. */
void rank_lead(Rank *rank, Queue *queue);
void rank_follow(Rank *rank);

/* One turn of rank_lead, for a task from queue_start_next. */
void rank_lead_task(Rank *rank, Queue *queue, Task *task);

#endif
