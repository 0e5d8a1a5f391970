/* What outlasts its client: kept matrices, detached jobs and their results.
 *
 * Each is a file that holds a job's declaration and arrays, in the state directory or else in memory. To run it, the
 * front end hands that job in as a client would, so this works for every kind of job and on any number of ranks. */
#ifndef SERVER_CATALOG_CATALOG_H
#define SERVER_CATALOG_CATALOG_H

#include "src/server/jobs/registry.h"

/* Sets registry->shelf, with all that the state directory holds. */
Status catalog_open(Registry *registry, Error *err);

/* Before the ranks are told to stop. Unfinished jobs stay in their files. */
void catalog_stop(Registry *registry, const Fault *shutdown_fault);
void catalog_close(Registry *registry);

/* After each event. With `is_tick` it also looks at the deadlines. */
void catalog_advance(Registry *registry, bool is_tick);

/* Whether stopping now would break off a job, or lose one. While the daemon drains, only jobs that would be lost
 * start. */
bool catalog_is_busy(const Registry *registry);

/* Files in the directory of damaged ones. */
int64_t catalog_damaged_files(const Registry *registry);

#endif
