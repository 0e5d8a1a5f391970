/* Tells a frozen rank from a busy one. A rank's main thread may compute for minutes, and no other may call MPI. So on
 * rank 0's host, a thread of each rank increments a counter in shared memory. For ranks on other hosts, a thread of
 * rank 0 counts the replies to port probes. */
#ifndef SERVER_RANK_HEARTBEAT_H
#define SERVER_RANK_HEARTBEAT_H

#include "src/base/team.h"
#include "src/server/rank/ports.h"

typedef struct Heartbeat Heartbeat;

/* Collective. Only rank 0 has the addresses of all ranks' ports. */
Status heartbeat_start(const Team *world, const PortAddress *ports, int ports_per_rank, Heartbeat **out, Error *err);
void heartbeat_stop(Heartbeat **heartbeat);

/* Call from one thread on rank 0, `elapsed` seconds after the last call. Returns the first rank with no heartbeat for
 * `timeout` seconds, or -1. */
int heartbeat_check(Heartbeat *heartbeat, double elapsed, double timeout);

#endif
