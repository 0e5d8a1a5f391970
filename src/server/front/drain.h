/* Draining: the daemon refuses new jobs, and stops when the accepted ones have ended. */
#ifndef SERVER_FRONT_DRAIN_H
#define SERVER_FRONT_DRAIN_H

#include "src/server/jobs/registry.h"

void drain_begin(Registry *registry, const char *cause);

/* Call before serving each request. Refuses jobs while draining. */
bool drain_admits(Registry *registry, const Kd__Request *request, Fault *fault);

/* Call at every tick. */
bool drain_is_over(Registry *registry, double now);

#endif
