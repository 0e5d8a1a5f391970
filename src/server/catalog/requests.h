/* Requests on a user's own matrices and jobs. Those of other users appear not to exist. */
#ifndef SERVER_CATALOG_REQUESTS_H
#define SERVER_CATALOG_REQUESTS_H

#include "src/server/jobs/registry.h"

/* Serves list, open, fetch, cancel and remove. Refuses any other request. */
bool catalog_serve_request(Registry *registry, Session *session, const Kd__Request *request, Fault *fault);

#endif
