/* Compact groups of rows, by repeated pairwise matching of neighbouring groups. */
#ifndef KERNELS_PLAN_CLUSTER_H
#define KERNELS_PLAN_CLUSTER_H

#include "kernels/arena.h"

/* A group has up to `size` rows in each level from `first` to `last`. Joining adds the sizes only if those overlap. */
typedef struct {
    int32_t size, first, last;
} GroupExtent;

typedef struct {
    int32_t count;
    int32_t *of_row;
    GroupExtent *extent;
} Groups;

/* Both join `groups` in place, and are false if out of memory. */

/* Each group joins its most strongly connected neighbour, up to `max_size`. `strength` is per nonzero. */
bool cluster_by_strength(Backend *backend, const Pattern *a, const float *strength, int32_t max_size, Groups *groups);

/* All join along the commonest stride (row - column), until `max_joined` have become one. On a regular grid the boxes
 * line up. */
bool cluster_by_stride(Backend *backend, const Pattern *a, int32_t max_joined, Groups *groups);

#endif
