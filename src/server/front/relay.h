/* Chunks on the main socket: the way to a rank whose own ports the client cannot reach. */
#ifndef SERVER_FRONT_RELAY_H
#define SERVER_FRONT_RELAY_H

#include "src/server/jobs/registry.h"
#include "src/server/rank/inbound.h"

/* Each chunk is a short task of its own, so a slow client keeps nobody waiting. */
bool relay_chunk(Registry *registry, Session *session, Inbound *inbound, Fault *fault);

#endif
