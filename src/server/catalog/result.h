/* A detached job's end: its result, or its failure, takes the place of its file. */
#ifndef SERVER_CATALOG_RESULT_H
#define SERVER_CATALOG_RESULT_H

#include "src/server/catalog/entry.h"

/* Ends a job with the reply in its mailbox, or else with the fault. */
void result_record(Registry *registry, CatalogEntry *entry, const Fault *fault);

#endif
