#ifndef SERVER_FRONT_GAUGES_H
#define SERVER_FRONT_GAUGES_H

#include "src/server/jobs/registry.h"

/* Copies the front end's state to the metrics, where other threads can read it. */
void gauges_publish(const Registry *registry);

#endif
