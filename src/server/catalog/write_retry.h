/* A result that did not fit on the disk stays in memory until a retry writes it. Running its job again after a restart
 * is the last resort: by then the matrix may be gone, or the deadline past. */
#ifndef SERVER_CATALOG_WRITE_RETRY_H
#define SERVER_CATALOG_WRITE_RETRY_H

#include "src/server/jobs/registry.h"

/* Retries the writes; unless `at_once`, only every few seconds. */
void retry_result_writes(Registry *registry, bool at_once);

#endif
