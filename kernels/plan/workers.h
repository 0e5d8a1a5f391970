/* List scheduling of ILU's tiles on thread blocks. */
#ifndef KERNELS_PLAN_WORKERS_H
#define KERNELS_PLAN_WORKERS_H

#include "kernels/plan/cluster.h"

/* In the order in which they begin, each tile goes to the worker that is free first. A worker does `width` rows at a
 * time. The groups of the `members` then are the workers. False after a failure or a cancellation. */
bool assign_tiles(Arena *scratch, int32_t members, int32_t levels, int32_t max_workers, int32_t width, Groups *tiles);

#endif
