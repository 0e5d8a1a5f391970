/* Stores a client's job as a durable catalog entry. A detached job is acknowledged without the ranks. A matrix is
 * assembled first, so that no invalid one is kept. */
#ifndef SERVER_CATALOG_SUBMIT_H
#define SERVER_CATALOG_SUBMIT_H

#include "src/server/jobs/registry.h"

extern const SubmitHooks catalog_submit_hooks;

#endif
