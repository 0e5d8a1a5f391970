/* The context of JobKind.run on each rank. */
#ifndef SERVER_RANK_WORK_H
#define SERVER_RANK_WORK_H

#include "kernels/arena.h"
#include "src/server/rank/staging.h"

/* A copy of an operand from other ranks, which lasts until the job ends. */
typedef struct {
    void *object;
    void (*destroy)(void *object);
} Borrowed;

typedef struct {
    Rank *rank;
    const Team *team;
    int first;  /* the team's first rank in the world */
    Task *task; /* the leader's results go into the reply */
    const Command *command;
    ResidentMatrix *resident; /* the job's matrix; a creating kind fills it in */
    Shares shares;
    Borrowed borrowed;
    void *context; /* for a kind's own use */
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

/* Finds the command's operand, which may have been released while the job was queued. */
Status work_operand(const Work *work, const ResidentMatrix **operand);

/* For host arrays that count towards the job's limit. */
Arena work_arena(const Work *work);

/* Frees an input's staging area before the job ends. */
void work_free_input(Work *work, Kd__Role role);

/* Copies this rank's 4- or 8-byte indices to a new int64_t array, which the caller frees. It always copies, since a
 * client could change its shared buffer after validation. Not collective. */
Status widen_indices(Work *work, Kd__Role role, int64_t **wide);

/* Collective. Gathers the whole array on every rank. Each share's bytes must fit in an int. */
void allgather_array(const Work *work, Kd__Role role, void *whole);

#endif
