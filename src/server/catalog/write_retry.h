/* Results that found the disk full wait in memory, and go there once it has room. Running their jobs again after a
 * restart is only a last resort: by then the matrix may be gone, or the deadline past. */
#ifndef SERVER_CATALOG_WRITE_RETRY_H
#define SERVER_CATALOG_WRITE_RETRY_H

#include "src/server/jobs/registry.h"

/* Tries to store them; unless `at_once`, only now and then. */
void retry_result_writes(Registry *registry, bool at_once);

#endif
