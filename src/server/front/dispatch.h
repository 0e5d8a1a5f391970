/* What the front end does with each request on its main socket, and with the clients that send them. */
#ifndef SERVER_FRONT_DISPATCH_H
#define SERVER_FRONT_DISPATCH_H

#include "src/server/jobs/registry.h"
#include "src/server/rank/inbound.h"

/* Serves it or answers with a failure. */
void dispatch_request(Registry *registry, Inbound *inbound);

/* Cancels the client's job, releases its matrices and forgets it. */
void end_session(Registry *registry, Session *session);

/* Ends the sessions whose key no longer stands for their user, and brings the others' rights up to date. */
void revalidate_sessions(Registry *registry);

#endif
