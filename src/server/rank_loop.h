/* The loop of each rank's main thread. */
#ifndef SERVER_RANK_LOOP_H
#define SERVER_RANK_LOOP_H

#include "src/server/rank/rank.h"

/* Rank 0 takes tasks from the queue and sends their commands to the others. Both return after COMMAND_STOP. */
void rank_lead(Rank *rank, Queue *queue);
void rank_follow(Rank *rank);

/* One iteration of rank_lead, for a task from queue_start_next. */
void rank_lead_task(Rank *rank, Queue *queue, Task *task);

#endif
