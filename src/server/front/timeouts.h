/* Enforces job deadlines, --max-job-time, --rank-timeout and clients' leases. */
#ifndef SERVER_FRONT_TIMEOUTS_H
#define SERVER_FRONT_TIMEOUTS_H

#include "src/server/jobs/registry.h"

/* Call several times a second. A client whose lease has expired is marked as gone. */
void timeouts_check(Registry *registry);

#endif
