/* Runs what is stored: a matrix when something needs it, and each user's detached jobs one at a time, in order, so that
 * attached jobs get their turns in between. */
#ifndef SERVER_CATALOG_REPLAY_H
#define SERVER_CATALOG_REPLAY_H

#include "src/server/catalog/entry.h"

/* Hands in the job whose payload is the activity's mapping. `ended` is called from replays_finish. */
void replay_start(Registry *registry, CatalogEntry *entry, ReplayEnd *ended);

/* Starts to bring a kept matrix onto the ranks, unless it is there or on its way. False if the last attempt failed, or
 * too many have crashed the daemon. */
bool replay_load(Registry *registry, CatalogEntry *matrix, Fault *fault);
void replay_cancel(Registry *registry, CatalogEntry *job);

/* Ends the replays that have been answered. */
void replays_finish(Registry *registry);

/* Starts the detached jobs whose turn has come, and ends those that are cancelled or past their deadline. */
void replays_schedule(Registry *registry);

#endif
