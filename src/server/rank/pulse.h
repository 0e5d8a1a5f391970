/* Tells a frozen rank from a busy one. Each rank on rank 0's host has a thread that counts in shared memory, since a
 * rank's main thread may compute for minutes, and no other thread may call MPI. Rank 0's thread counts for the ranks on
 * other hosts, while their ports answer. */
#ifndef SERVER_RANK_PULSE_H
#define SERVER_RANK_PULSE_H

#include "src/base/team.h"
#include "src/server/rank/ports.h"

typedef struct Pulse Pulse;

/* Collective. Only rank 0 has the addresses of all ranks' ports. */
Status pulse_start(const Team *world, const PortAddress *ports, int ports_per_rank, Pulse **out, Error *err);
void pulse_stop(Pulse **pulse);

/* For one thread on rank 0, `elapsed` seconds after its last call. The first rank that has not counted for `patience`
 * seconds, or -1. */
int pulse_check(Pulse *pulse, double elapsed, double patience);

#endif
