/* A user's questions about their own matrices and jobs. Another user's are answered as if they did not exist. */
#ifndef SERVER_SHELF_DESK_H
#define SERVER_SHELF_DESK_H

#include "src/server/jobs/registry.h"

/* Serves the requests that list, open, fetch, cancel and remove. Refuses any other kind. */
bool desk_serve(Registry *registry, Session *session, const Kd__Request *request, Fault *fault);

#endif
