/* Verifies a result's checksum, and sends or streams it. Its file stays open for the client, even if it is removed. */
#ifndef SERVER_CATALOG_FETCH_H
#define SERVER_CATALOG_FETCH_H

#include "src/server/jobs/job.h"

bool fetch_result(Registry *registry, Session *session, uint64_t id, const CatalogEntry *entry, const Kd__Fetch *given,
                  Fault *fault);

/* Marks the result of a job that has ended as fetched. */
bool fetch_acknowledge(Registry *registry, const CatalogEntry *entry, Fault *fault);
/* Marks the client's streamed result as fetched, if all of it has been read. */
void fetch_check_complete(Registry *registry, Session *session);
/* Closes the result that the client last fetched. */
void fetch_end(Registry *registry, Session *session);

#endif
