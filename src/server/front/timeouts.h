/* What ends because time has passed: jobs past a deadline or behind a frozen rank, and clients' leases. */
#ifndef SERVER_FRONT_TIMEOUTS_H
#define SERVER_FRONT_TIMEOUTS_H

#include "src/server/jobs/registry.h"

/* Several times a second. A client whose lease has ended is marked as gone. */
void timeouts_check(Registry *registry);

#endif
