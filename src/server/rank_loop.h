/* The loop of each rank's main thread. */
#ifndef SERVER_RANK_LOOP_H
#define SERVER_RANK_LOOP_H

#include "src/server/rank/rank.h"

/* Rank 0 takes its tasks from the queue, and the others get commands from it. Both return after COMMAND_STOP. */
void rank_serve_queue(Rank *rank, Queue *queue);
void rank_serve_commands(Rank *rank);

/* One iteration of rank_serve_queue, for a task from queue_take. */
void rank_serve_task(Rank *rank, Queue *queue, Task *task);

#endif
