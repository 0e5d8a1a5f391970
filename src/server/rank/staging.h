/* Brings a job's arrays from wherever the members put them to one piece of memory on each rank, and its solution
 * back. All three calls are collective over the order's ranks, which agree on the outcome. */
#ifndef SERVER_RANK_STAGING_H
#define SERVER_RANK_STAGING_H

#include "src/server/rank/rank.h"

/* This rank's share of each array: in a staging area, or in the client's own buffer. */
typedef struct {
    ResidentMatrix *stage;
    char *array[WIRE_ROLES];
} Shares;

/* Makes room, and lets chunks in. */
Status staging_prepare(Rank *rank, const Command *command, ResidentMatrix **resident, Error *err);

/* Shuts chunks out, checks that all have come, and adds the inline and shared parts. */
Status staging_collect(Rank *rank, Task *task, Shares *shares);

/* Writes the solution to its inline and shared parts, and lets the members fetch the streamed ones. */
void staging_deliver(Rank *rank, Task *task, const Shares *shares);

#endif
