/* Compact groups of rows, by repeatedly joining the pairs of groups that are most strongly connected. On a regular
 * grid the groups come out as boxes. */
#ifndef KERNELS_PLAN_CLUSTER_H
#define KERNELS_PLAN_CLUSTER_H

#include "kernels/arena.h"

/* A group is `size` wide from `first` to `last`. Joining adds the sizes only of groups whose spans overlap. */
typedef struct {
    int32_t size, first, last;
} Extent;

typedef struct {
    int32_t count;
    int32_t *of_row;
    Extent *extent;
} Groups;

/* Joins `groups` in place, up to `largest_size`. `strength` has a number for each entry of `a`, or is NULL for ones.
 * False if out of memory. */
bool cluster(Backend *backend, const Pattern *a, const float *strength, int32_t largest_size, Groups *groups);

#endif
