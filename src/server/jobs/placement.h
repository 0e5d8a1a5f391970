/* Chooses the ranks of a new matrix. */
#ifndef SERVER_JOBS_PLACEMENT_H
#define SERVER_JOBS_PLACEMENT_H

#include "src/server/jobs/registry.h"

/* The first of plan->ranks consecutive ranks, each to hold about `bytes`. Those with room come first, then those
 * without a job, then those that hold least. */
int place_anywhere(const Registry *registry, const Account *account, const SystemPlan *plan, double bytes);

/* The same for a system, which gets GPUs like those that its plan assumes: each its own, and like rank 0's and the
 * following. Where there is room, it joins the client's last matrix of its size, since one may precondition the other,
 * or else the client's last device buffer. */
int place_system(const Registry *registry, const Session *session, const MatrixShape *shape, const SystemPlan *plan);

#endif
