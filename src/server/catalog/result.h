/* Ends a detached job: its result or its error replaces its state file. */
#ifndef SERVER_CATALOG_RESULT_H
#define SERVER_CATALOG_RESULT_H

#include "src/server/catalog/entry.h"

/* Stores local_reply.done if that is set, and otherwise the fault. */
void result_record(Registry *registry, CatalogEntry *entry, const Fault *fault);

#endif
