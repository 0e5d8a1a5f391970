/* Tells a frozen rank from a busy one. Each rank on rank 0's host has a thread that counts in shared memory, since a
 * rank's main thread may compute for minutes, and no other thread may call MPI. Rank 0's thread counts for the ranks on
 * other hosts, while their ports answer. */
#ifndef SERVER_RANK_HEARTBEAT_H
#define SERVER_RANK_HEARTBEAT_H

#include "src/base/team.h"
#include "src/server/rank/ports.h"

typedef struct Heartbeat Heartbeat;

/* Collective. Only rank 0 has the addresses of all ranks' ports. */
Status heartbeat_start(const Team *world, const PortAddress *ports, int ports_per_rank, Heartbeat **out, Error *err);
void heartbeat_stop(Heartbeat **heartbeat);

/* For one thread on rank 0, `elapsed` seconds after its last call. The first rank that has not counted for `patience`
 * seconds, or -1. */
int heartbeat_check(Heartbeat *heartbeat, double elapsed, double timeout);

#endif
