/* What a kind of job works with on each rank. */
#ifndef SERVER_RANK_WORK_H
#define SERVER_RANK_WORK_H

#include "src/server/rank/staging.h"

typedef struct {
    Rank *rank;
    const Team *team;
    Task *task; /* what a kind leaves in rank 0's goes into the reply */
    const Order *order;
    Resident *resident; /* the job's matrix; a creating kind fills it in */
    Shares shares;
    Error *err;
} Work;

static inline Range my_share(const Work *work, Kd__Role role)
{
    return order_share(work->order, role, work->team->rank);
}

static inline int64_t all_items(const Order *order, Kd__Role role)
{
    return order_rank_offsets(order, role)[order->ranks];
}

/* The order's operand, on the ranks that hold it. It may have been released while the job waited. */
Status work_operand(const Work *work, const Resident **operand);

/* Frees an input's staging area before the job's end. */
void work_drop(Work *work, Kd__Role role);

/* This rank's share of 4- or 8-byte indices, as a copy that the caller frees: a client could change its shared buffer
 * after they have been checked. Not collective. */
Status widen_indices(Work *work, Kd__Role role, int64_t **wide);

/* Collective. Gives every rank all of an array whose size MPI can count. */
void share_with_all(const Work *work, Kd__Role role, void *whole);

#endif
