/* Start-up and shutdown of a rank, except for rank 0's front end. Every call is collective. */
#ifndef SERVER_DAEMON_H
#define SERVER_DAEMON_H

#include "src/server/dispatcher.h"
#include "src/server/front/front.h"
#include "src/server/rank/rank.h"

typedef struct {
    Rank rank;
    Admission admission;
    Ports *ports;
    PortAddress *port_addresses;
    Queue queue;
    Dispatchers *dispatchers;
    Heartbeat *heartbeat;
    FrontOptions shared; /* what the front end sees of the above */
} Daemon;

void daemon_init(Daemon *daemon);

/* Call daemon_close even after a failure. */
Status daemon_open(Daemon *daemon, const Flags *flags, Error *err);
void daemon_close(Daemon *daemon);

#endif
