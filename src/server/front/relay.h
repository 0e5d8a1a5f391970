/* Relays chunks through rank 0, for clients that cannot reach a rank's own ports. */
#ifndef SERVER_FRONT_RELAY_H
#define SERVER_FRONT_RELAY_H

#include "src/server/jobs/registry.h"
#include "src/server/rank/inbound.h"

/* Each chunk is a short task of its own, so a slow client blocks no other. */
bool relay_chunk(Registry *registry, Session *session, Inbound *inbound, Fault *fault);

#endif
