/* Gathers a job's arrays from inline payloads, streams and shared buffers into contiguous memory on each rank, and
 * scatters its solution back. The calls are collective over the command's ranks, which agree on the status. */
#ifndef SERVER_RANK_STAGING_H
#define SERVER_RANK_STAGING_H

#include "src/server/rank/rank.h"

/* This rank's share of each array: in a staging area, which may be on the GPU, or in the client's own buffer. */
typedef struct {
    ResidentMatrix *stage;
    char *array[WIRE_ROLES];
} Shares;

/* Allocates the staging areas, and starts to accept chunks. */
Status staging_prepare(Rank *rank, const Command *command, ResidentMatrix **resident, Error *err);

/* Stops accepting chunks, checks that all have arrived, and copies in the inline and shared parts. If the job has
 * failed already, `earlier` is that status. */
Status staging_collect(Rank *rank, Task *task, Status earlier, Shares *shares);

/* After the job has run. */
void staging_free_inputs(Rank *rank, const Command *command, const Shares *shares);

/* Writes the solution to its inline and shared parts, and lets the members fetch the streamed ones. */
Status staging_deliver(Rank *rank, Task *task, const Shares *shares);

/* Rank 0's side of the inline inputs, or of the output, for a job that runs on other ranks. */
void staging_serve_inline(const Rank *rank, const Task *task, bool output);

#endif
