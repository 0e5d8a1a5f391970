/* Draining: the daemon takes no new jobs, and stops when those that it has are over. */
#ifndef SERVER_FRONT_DRAIN_H
#define SERVER_FRONT_DRAIN_H

#include "src/server/jobs/registry.h"

void drain_begin(Registry *registry, const char *cause);

/* Sees each request of a client before it is served, and refuses the jobs. */
bool drain_admits(Registry *registry, const Kd__Request *request, Fault *fault);

/* To be asked at every tick. */
bool drain_is_over(Registry *registry, double now);

#endif
