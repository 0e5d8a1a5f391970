/* Level scheduling of a triangular solve: which worker takes which rows, and in what order, from the graph alone.
 *
 * Rows of one level do not depend on each other, in either direction. A worker (a thread block) takes its rows level by
 * level, so any assignment is free of deadlock. A good one keeps most dependencies inside a worker, where passing a
 * result on costs a fraction of what it does between workers. */
#ifndef KERNELS_PLAN_TILING_H
#define KERNELS_PLAN_TILING_H

#include "kernels/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int32_t levels, workers;
    int32_t *diagonal;     /* of each row: its position in the pattern */
    int32_t *level;        /* of each row */
    int32_t *by_level;     /* the rows, by level */
    int32_t *order;        /* the rows, by worker and then by level */
    int32_t *position;     /* of each row in `order` */
    int32_t *worker_start; /* in `order` */
} Tiling;

/* A tile gets at least `min_width` rows of a level, where the graph has them. Everything lives in `arena`; false if
 * out of memory. */
bool tiling_create(Arena *arena, const Pattern *a, int32_t max_workers, int32_t min_width, Tiling *tiling);

#ifdef __cplusplus
}
#endif

#endif
