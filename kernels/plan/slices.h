/* The layout of one triangular factor for a GPU's wavefronts: a variant of sliced ELL.
 *
 * A slice is what one wavefront does at a time: neighbouring rows of one worker and one level. A row's entries go
 * round-robin to `split` parts, so that long rows take more lanes and not more time. Entry t of row r is at
 *     first_entry + (t / split) * rows * split + r * split + t % split. */
#ifndef KERNELS_PLAN_SLICES_H
#define KERNELS_PLAN_SLICES_H

#include "kernels/plan/tiling.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int32_t first_entry;
    int32_t first_row; /* a position in the order of rows */
    int32_t after;     /* how many of the worker's slices belong to earlier levels */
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

typedef struct {
    int32_t count;
    Slice *slices;         /* by worker, each worker's in the order in which it takes them */
    int32_t *worker_start; /* in `slices` */
    int32_t *by_level;     /* the slices by level, in the order of the sweep; NULL if that is their own order */
    int32_t *level_start;  /* in `by_level` */
    int32_t entries;
    int32_t *column;
    int32_t *source; /* each entry's position in the pattern, or PADDING */
} Slices;

/* How many rows of the usual length fit one slice. */
int32_t rows_in_slice(const Pattern *a, const SliceShape *shape);

/* Everything lives in `arena`; false after a failure. */
bool slices_create(Arena *arena, const Pattern *a, const Tiling *tiling, const SliceShape *shape, bool upper,
                   Slices *out);

/* The lower triangle's rows in the order of tiling->by_level, with no entries: for the factorisation, which reads the
 * matrix itself. */
bool slices_by_level(Arena *arena, const Pattern *a, const Tiling *tiling, const SliceShape *shape, Slices *out);

/* Lists the entries of such slices. In place of a column, each gets its transposed entry's position, or PADDING. */
bool slices_list_transposed(Arena *arena, const Pattern *a, const Tiling *tiling, Slices *plan);

#ifdef __cplusplus
}
#endif

#endif
