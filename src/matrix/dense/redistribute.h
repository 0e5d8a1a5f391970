/* Dense matrices whose rows are spread over a team, and how they move between ranks and to and from the host. Calls
 * that return a Status are collective, and agree on it. */
#ifndef MATRIX_DENSE_REDISTRIBUTE_H
#define MATRIX_DENSE_REDISTRIBUTE_H

#include "kernels/dense.h"
#include "src/base/platform.h"

/* What one call works with. Its arena and scratch end with it. */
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
} Rows;

/* This rank's rows. They may be none, and several ranks may have the same. */
typedef struct {
    int64_t first;
    Dense local;
} Spread;

static inline Rows spread_rows(Spread a) { return (Rows){a.first, a.local.rows}; }

/* Zeros; a failure stays with the back end. */
static inline Spread spread_new(Arena *arena, NumberType type, Rows rows, int32_t columns)
{
    const Spread a = {rows.first,
                      rows.count ? dense_new(arena, type, rows.count, columns) : dense_view(NULL, type, 0, columns)};
    return a;
}

/* Fills the rows of `to`. No two ranks may have the same row of `from`. */
Status spread_copy(DenseWork *w, Spread to, Spread from);

/* The wanted rows, for reading: a view where this rank has them, and otherwise a copy. */
Status spread_borrow(DenseWork *w, Spread from, Rows wanted, Spread *out);

/* Between the device and the same rows, without gaps, on the host. Importing refuses a number that is not finite. */
Status spread_import(DenseWork *w, Spread to, const void *values, bool row_major, const char *name, double *largest);
Status spread_export(DenseWork *w, Spread from, void *values, bool row_major);

/* Refuses a result that is not finite. It must have no gaps between its columns. */
Status spread_check_result(DenseWork *w, Spread a, const char *name, double *largest);

/* The columns' norms, for every rank, in the work's arena. `weights` is NULL, or a host array with a factor for each
 * row on any rank. */
Status spread_norms(DenseWork *w, Spread a, const double *weights, double **norms);

#endif
