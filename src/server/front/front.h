/* Rank 0's front-end thread: it serves the clients and fills the queue, and calls neither MPI nor a GPU. */
#ifndef SERVER_FRONT_FRONT_H
#define SERVER_FRONT_FRONT_H

#include "src/server/jobs/registry.h"

typedef struct Front Front;

/* Binds and prints the addresses, and starts the thread. The thread queues COMMAND_STOP, and ends once that has run. */
Status front_start(const FrontOptions *options, Front **out, Error *err);
void front_join(Front **front);

#endif
