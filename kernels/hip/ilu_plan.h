/* ILU's symbolic phase: which thread block takes which rows, in what order, and where their entries lie. It runs on
 * the device, from the graph alone. Arrays are on the device unless they are named for the host.
 *
 * Each function allocates its results in `arena`. It leaves a failure with the back end, and does nothing after one.
 * Compiles as C and as HIP. */
#ifndef KERNELS_HIP_ILU_PLAN_H
#define KERNELS_HIP_ILU_PLAN_H

#include "kernels/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Items that are numbered level by level. */
typedef struct {
    int32_t levels;
    const int32_t *start, *host_start;
} LevelList;

/* Rows of one level do not depend on each other, in either triangle. */
typedef struct {
    Pattern a;
    int32_t entries, count;
    const int32_t *diagonal;                    /* of each row: its position in the pattern */
    const int32_t *successor_start, *successor; /* of each row: the later rows that it is coupled to, in any order */
    const int32_t *of_row;
    const int32_t *rows;               /* by level, and then by length, so that slices need little padding */
    const int32_t *start, *host_start; /* in `rows` */
} Levels;

Levels levels_create(Arena *arena, const Pattern *a);

/* Whether ILU(0) may change a block off the diagonal. It does not where the graph has no triangles, as with two-point
 * fluxes on a regular grid; the factorisation then needs no working copy of the matrix. */
bool may_have_triangles(Backend *, const Levels *);

/* A worker (a thread block) takes its rows level by level, so any assignment is free of deadlock. A good one keeps most
 * dependencies inside a worker, where passing a result on costs a fraction of what it does between workers.
 * A step is the rows of one worker and one level. */
typedef struct {
    int32_t workers, steps;
    const int32_t *order;      /* the rows, by worker and then by level */
    const int32_t *position;   /* of each row in `order` */
    const int32_t *step;       /* of each row */
    const int32_t *step_start; /* in `order` */
    const int32_t *worker;     /* of each step */
} Tiling;

/* A tile gets at least `min_width` rows of a level, where the graph has them. */
Tiling tiling_create(Arena *arena, const Levels *, int32_t max_workers, int32_t min_width);

/* A stage is what one launch does. What a step needs of other workers belongs to earlier stages. The upper triangle
 * takes the same stages backwards. */
typedef struct {
    int32_t count;
    const int32_t *of_step; /* NULL for one stage, in which workers may wait for each other */
} Stages;

Stages stages_create(Arena *arena, const Levels *, const Tiling *);

/* A factor's layout is a variant of sliced ELL. A slice is what one wavefront does at a time: neighbouring rows of one
 * step, with `split` parts for each. A row's entries go round-robin to s of them, so that long rows take more lanes and
 * not more time. As s depends only on the row's length, no tiling changes the order of a sum. Entry t of row r is at
 *     first_entry + (t / s) * rows * split + r * split + t % s. */
typedef struct {
    int32_t first_entry;
    int32_t first_row; /* a position in the order of rows */
    int32_t after;     /* the first slice of its step */
    uint32_t rows : 7, split_log : 3;
    uint32_t width : 22; /* entries in each part */
} __attribute__((aligned(16))) Slice;

/* An entry's column is the position of the row that it depends on; or padding; or -2 - position, if the same worker has
 * that result in its ring of recent ones. */
enum { PADDING = -1 };

typedef struct {
    int slots;        /* rows times split, in one slice */
    int max_split;    /* a power of two, at most `slots` */
    int part_entries; /* how many entries a lane holds at once */
    int ring_rows;
} SliceShape;

/* How many rows of the usual length fit one slice. */
int32_t rows_in_slice(const Levels *, const SliceShape *);

/* The slices from `first` up to `end`: what one worker does in one stage. */
typedef struct {
    int32_t first, end;
} __attribute__((aligned(8))) Run;

typedef struct {
    int32_t count, entries, stages;
    const Slice *slices;
    const int32_t *column;
    const int32_t *source;           /* each entry's position in the pattern, or PADDING */
    const Run *runs;                 /* by stage */
    const int32_t *host_stage_start; /* in `runs` */
} SweepPlan;

/* The stages decide the runs and what is read from the ring, but not where an entry lies. */
SweepPlan sweep_plan_create(Arena *arena, const Levels *, const Tiling *, const Stages *, const SliceShape *,
                            bool upper);

/* The factorisation reads the matrix itself, in the order of Levels.rows. In general it takes a row at a time, and
 * needs only `by_level`. Where only pivots change, it takes slices of the lower triangle with a lane for each entry. */
typedef struct {
    LevelList by_level; /* of rows, or of slices */
    const Slice *slices;
    /* Positions in the pattern: A_ii for each row, and A_ik and A_ki (or PADDING) for each entry. */
    const int32_t *diagonal, *source, *transposed;
} EliminationPlan;

EliminationPlan elimination_plan_create(Arena *arena, const Levels *, bool pivots_only);

#ifdef __cplusplus
}
#endif

#endif
