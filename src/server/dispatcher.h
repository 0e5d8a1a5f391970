/* Rank 0's side of a task: it sets the limits, sends the command, and charges the user. Rank 0's main thread does that
 * for the tasks that it leads. For each other leader there is a thread, which also passes on inline arrays, progress
 * and cancellation. */
#ifndef SERVER_DISPATCHER_H
#define SERVER_DISPATCHER_H

#include "src/server/rank/rank.h"

/* Takes a task from its start to queue_finish. `run` is rank 0's own work if it leads, and otherwise NULL. */
void dispatch_task(Rank *rank, Queue *queue, Task *task, void (*run)(Rank *rank, Task *task));

typedef struct Dispatchers Dispatchers;

/* On rank 0, and only under MPI_THREAD_MULTIPLE. Stopping closes the queue. */
Status dispatchers_start(Rank *rank, Queue *queue, Dispatchers **out, Error *err);
void dispatchers_stop(Dispatchers **dispatchers);

#endif
