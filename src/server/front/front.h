/* Rank 0's front-end thread: it talks to the clients and fills the queue, and calls neither MPI nor a GPU. */
#ifndef SERVER_FRONT_FRONT_H
#define SERVER_FRONT_FRONT_H

#include "src/server/queue/queue.h"
#include "src/server/rank/ports.h"
#include "src/server/rank/pulse.h"
#include "src/server/settings/flags.h"

typedef struct Front Front;

typedef struct {
    const Flags *flags;
    const Platform *platform;
    const Admission *admission;
    Store *store; /* rank 0's */
    Queue *queue;
    Ledger *ledger;
    Pulse *pulse;
    int ranks;
    uint64_t instance, buffer_key;
    int ports_per_rank;
    const PortAddress *ports;
} FrontOptions;

/* Binds the addresses, prints them, and starts the thread. That ends after ORDER_STOP, which it gives itself. */
Status front_start(const FrontOptions *options, Front **out, Error *err);
void front_join(Front **front);

#endif
