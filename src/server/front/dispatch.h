/* Dispatches the requests on the main socket, and manages the clients' sessions. */
#ifndef SERVER_FRONT_DISPATCH_H
#define SERVER_FRONT_DISPATCH_H

#include "src/server/jobs/registry.h"
#include "src/server/rank/inbound.h"

/* Serves the request, or replies with an error. */
void dispatch_request(Registry *registry, Inbound *inbound);

/* Cancels the client's job, releases its matrices and frees the session. */
void end_session(Registry *registry, Session *session);

/* Ends the sessions whose key was revoked or reassigned, and updates the others' admin rights. */
void revalidate_sessions(Registry *registry);

#endif
