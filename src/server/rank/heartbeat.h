/* Tells a frozen rank from a busy one. A rank's main thread may compute for minutes, so another thread of each rank
 * sends messages, which a thread of rank 0 counts. That needs MPI_THREAD_MULTIPLE. */
#ifndef SERVER_RANK_HEARTBEAT_H
#define SERVER_RANK_HEARTBEAT_H

#include "src/base/platform.h"

typedef struct Heartbeat Heartbeat;

/* Both are collective. */
Status heartbeat_start(const Team *world, const Platform *platform, Heartbeat **out, Error *err);
void heartbeat_stop(Heartbeat **heartbeat);

/* Call from one thread on rank 0, `elapsed` seconds after the last call. Returns a number for each rank: its own if it
 * has had no heartbeat for `timeout` seconds, and otherwise -1. The caller may change them until the next call. */
int *heartbeat_check(Heartbeat *heartbeat, double elapsed, double timeout);

#endif
