/* Dense matrices distributed by rows, and their copies between ranks and between host and device. Calls that return a
 * Status are collective, and agree on it. */
#ifndef MATRIX_DENSE_REDISTRIBUTE_H
#define MATRIX_DENSE_REDISTRIBUTE_H

#include "kernels/dense.h"
#include "src/base/platform.h"

/* The context of one call. Its arena and scratch end with it. */
typedef struct {
    const Team *team;
    Backend *backend;
    const DenseOps *ops;
    int index_base;
    Error *err;
    Arena arena;
    Scratch scratch;
} DenseWork;

DenseWork dense_work_begin(const Team *team, Backend *backend, int index_base, Error *err);
void dense_work_end(DenseWork *w);

static inline Status dense_check(DenseWork *w) { return team_check(w->team, w->backend, w->err); }

typedef struct {
    int64_t first;
    int32_t count;
} RowRange;

/* This rank's rows. They may be none, and several ranks may have the same. */
typedef struct {
    int64_t first;
    Dense local;
} LocalRows;

static inline RowRange local_range(LocalRows a) { return (RowRange){a.first, a.local.rows}; }

/* Zeros; a failure stays with the back end. */
static inline LocalRows local_rows_new(Arena *arena, NumberType type, RowRange rows, int32_t columns)
{
    const LocalRows a = {rows.first,
                         rows.count ? dense_new(arena, type, rows.count, columns) : dense_view(NULL, type, 0, columns)};
    return a;
}

/* Fills the rows of `to`. No two ranks may have the same row of `from`. */
Status local_rows_copy(DenseWork *w, LocalRows to, LocalRows from);

/* The wanted rows, for reading: a view where this rank has them, and otherwise a copy. */
Status local_rows_fetch(DenseWork *w, LocalRows from, RowRange wanted, LocalRows *out);

/* Between the device and the same rows, without gaps, on the host. Importing refuses a number that is not finite. */
Status local_rows_import(DenseWork *w, LocalRows to, const void *values, bool row_major, const char *name,
                         double *largest);
Status local_rows_export(DenseWork *w, LocalRows from, void *values, bool row_major);

/* Refuses a result that is not finite. It must have no gaps between its columns. */
Status local_rows_check_result(DenseWork *w, LocalRows a, const char *name, double *largest);

/* The columns' norms, for every rank, in the work's arena. `weights` is NULL, or a host array with a factor for each
 * row on any rank. */
Status local_rows_norms(DenseWork *w, LocalRows a, const double *weights, double **norms);

#endif
