/* Ends a detached job: its result or its error replaces its state file. */
#ifndef SERVER_CATALOG_RESULT_H
#define SERVER_CATALOG_RESULT_H

#include "src/server/catalog/entry.h"

/* For the I/O worker: reserves disk space for a job's result, so that a full disk refuses or delays the job before it
 * runs. Returns 0 or an errno. */
int result_reserve(const StateDir *dir, const CatalogEntry *entry);

/* Stores local_reply.done if that is set, and otherwise the fault. */
void result_record(Registry *registry, CatalogEntry *entry, const Fault *fault);

#endif
