/* The catalog of what outlives its client: kept (persistent) matrices, detached jobs and their results.
 *
 * Each entry is a file with a job's declaration and arrays, in the state directory or else in memory. The front end
 * replays it by submitting that job as a client would, which works for every kind of job and any number of ranks. */
#ifndef SERVER_CATALOG_CATALOG_H
#define SERVER_CATALOG_CATALOG_H

#include "src/server/jobs/registry.h"

/* Sets registry->catalog, and recovers the entries of the state directory. */
Status catalog_open(Registry *registry, Error *err);

/* Call before COMMAND_STOP. Unfinished jobs stay in their files. */
void catalog_stop(Registry *registry, const Fault *shutdown_fault);
void catalog_close(Registry *registry);

/* Call after each event. With `is_tick` it also checks deadlines. */
void catalog_advance(Registry *registry, bool is_tick);

/* Whether a stop now would abort or lose a job. During a drain, only jobs that would be lost are started. */
bool catalog_is_busy(const Registry *registry);

/* The number of files in damaged/. */
int64_t catalog_damaged_files(const Registry *registry);

#endif
