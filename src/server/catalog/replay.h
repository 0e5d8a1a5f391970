/* Replays stored jobs: loads a kept matrix on demand, and runs each user's detached jobs one at a time, in order, so
 * that attached jobs can run in between. */
#ifndef SERVER_CATALOG_REPLAY_H
#define SERVER_CATALOG_REPLAY_H

#include "src/server/catalog/entry.h"

/* Submits the stored job, with the operation's mapping as its payload. replays_finish calls `ended`. */
void replay_start(Registry *registry, CatalogEntry *entry, ReplayEnd *ended);

/* Starts to load a kept matrix onto the ranks, unless it is loaded or loading. False if the last attempt failed, or too
 * many have crashed the daemon. */
bool replay_load(Registry *registry, CatalogEntry *matrix, Fault *fault);
void replay_cancel(Registry *registry, CatalogEntry *job);

/* Completes the replays whose reply has arrived. */
void replays_finish(Registry *registry);

/* Starts each user's next detached job, and fails those that are cancelled or past their deadline. */
void replays_schedule(Registry *registry);

#endif
