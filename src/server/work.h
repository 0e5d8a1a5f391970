/* Runs a job on the numerical layers. */
#ifndef SERVER_WORK_H
#define SERVER_WORK_H

#include "src/server/rank.h"

/* Collective over the order's ranks. The results go into the task. */
Status work_run(Rank *rank, Task *task);

#endif
