/* A user's questions about their own matrices and jobs. Another user's are answered as if they did not exist. */
#ifndef SERVER_CATALOG_REQUESTS_H
#define SERVER_CATALOG_REQUESTS_H

#include "src/server/jobs/registry.h"

/* Serves the requests that list, open, fetch, cancel and remove. Refuses any other kind. */
bool catalog_serve_request(Registry *registry, Session *session, const Kd__Request *request, Fault *fault);

#endif
