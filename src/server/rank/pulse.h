/* Tells a frozen rank from a busy one. Each rank on rank 0's host has a thread that counts in shared memory, since a
 * rank's main thread may compute for minutes, and no other thread may call MPI. */
#ifndef SERVER_RANK_PULSE_H
#define SERVER_RANK_PULSE_H

#include "src/base/team.h"

typedef struct Pulse Pulse;

/* Collective. */
Status pulse_start(const Team *world, Pulse **out, Error *err);
void pulse_stop(Pulse **pulse);

/* For one thread on rank 0, `elapsed` seconds after its last call. The first rank that has not counted for `patience`
 * seconds, or -1. */
int pulse_check(Pulse *pulse, double elapsed, double patience);

#endif
