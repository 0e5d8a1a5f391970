/* A whole matrix on rank 0, as the coordinate list that MUMPS takes: scalar entries, in the client's order of rows,
 * counted from 1. Calls are collective. */
#ifndef PRECOND_DIRECT_TRIPLETS_H
#define PRECOND_DIRECT_TRIPLETS_H

#include "src/matrix/matrix.h"

/* What the values decide of the list and its analysis. The same on every rank. */
typedef struct {
    bool symmetric;          /* A = A^T to rounding; only the lower triangle is then listed */
    bool has_dense_rows;     /* or columns */
    uint64_t zero_diagonals; /* a hash of the diagonal blocks that are zero, and are left out */
    int64_t count;
} TripletForm;

typedef struct {
    int32_t row, column;
} BlockPosition;

typedef struct {
    const Matrix *a;
    int32_t n;
    ExchangePlan to_first;
    const BlockPosition *blocks;
    TripletForm form;
    int32_t *row, *column;
    double *values; /* a pair for each complex number */
} Triplets;

/* Gathers the pattern. All is in `arena`. */
Status triplets_create(Arena *arena, const Matrix *a, Triplets *out, Error *err);

/* Lists the present values. Rows and columns stay as they were, unless `form` changes. */
Status triplets_update(Arena *arena, Triplets *triplets, Error *err);

static inline bool same_form(const TripletForm *a, const TripletForm *b)
{
    return a->symmetric == b->symmetric && a->zero_diagonals == b->zero_diagonals && a->count == b->count;
}

#endif
