/* What a kind of job works with on each rank. */
#ifndef SERVER_RANK_WORK_H
#define SERVER_RANK_WORK_H

#include "src/server/rank/staging.h"

typedef struct {
    Rank *rank;
    const Team *team;
    Task *task; /* what a kind leaves in rank 0's goes into the reply */
    const Command *command;
    ResidentMatrix *resident; /* the job's matrix; a creating kind fills it in */
    Shares shares;
    Error *err;
} Work;

static inline Range my_share(const Work *work, Kd__Role role)
{
    return command_share(work->command, role, work->team->rank);
}

static inline int64_t all_items(const Command *command, Kd__Role role)
{
    return command_rank_offsets(command, role)[command->ranks];
}

/* The order's operand, on the ranks that hold it. It may have been released while the job waited. */
Status work_operand(const Work *work, const ResidentMatrix **operand);

/* Frees an input's staging area before the job's end. */
void work_free_input(Work *work, Kd__Role role);

/* This rank's share of 4- or 8-byte indices, as a copy that the caller frees: a client could change its shared buffer
 * after they have been checked. Not collective. */
Status widen_indices(Work *work, Kd__Role role, int64_t **wide);

/* Collective. Gives every rank all of an array whose size MPI can count. */
void allgather_array(const Work *work, Kd__Role role, void *whole);

#endif
