/* From a client's job to a durable item. A detached job is acknowledged without the ranks; a matrix only after they
 * have assembled it, so that none is kept which they would refuse. */
#ifndef SERVER_CATALOG_SUBMIT_H
#define SERVER_CATALOG_SUBMIT_H

#include "src/server/jobs/registry.h"

extern const SubmitHooks catalog_submit_hooks;

#endif
