/* Rank 0's front-end thread: it talks to the clients and fills the queue, and calls neither MPI nor a GPU. */
#ifndef SERVER_FRONT_FRONT_H
#define SERVER_FRONT_FRONT_H

#include "src/server/jobs/registry.h"

typedef struct Front Front;

/* Binds the addresses, prints them, and starts the thread. That ends after COMMAND_STOP, which it gives itself. */
Status front_start(const FrontOptions *options, Front **out, Error *err);
void front_join(Front **front);

#endif
