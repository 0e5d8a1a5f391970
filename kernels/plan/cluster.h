/* Compact groups of rows, by repeatedly joining pairs of neighbouring groups. */
#ifndef KERNELS_PLAN_CLUSTER_H
#define KERNELS_PLAN_CLUSTER_H

#include "kernels/arena.h"

/* A group is `size` wide from `first` to `last`. Joining adds the sizes only of groups whose spans overlap. */
typedef struct {
    int32_t size, first, last;
} GroupExtent;

typedef struct {
    int32_t count;
    int32_t *of_row;
    GroupExtent *extent;
} Groups;

/* The distance back to an earlier neighbour that most rows have: on a grid, the step along its longest side. `seen` is
 * room for a number for each row. */
int32_t commonest_step(const Pattern *a, int32_t *seen);

/* Both join `groups` in place, and are false if out of memory. */

/* Each group joins its most strongly connected neighbour, up to `max_size`. There is a `strength` for each entry.
 */
bool cluster_by_strength(Backend *backend, const Pattern *a, const float *strength, int32_t max_size, Groups *groups);

/* All join along the commonest step, until `max_joined` have become one. On a regular grid the boxes line up. */
bool cluster_by_step(Backend *backend, const Pattern *a, int32_t max_joined, Groups *groups);

#endif
