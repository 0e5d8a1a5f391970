/* Subsets of a matrix's rows, and the submatrices between them. The symbolic phase runs on the host, and new values
 * are gathered on the device. Calls that take an Error are collective, and leave what they made for `release`. */
#ifndef MATRIX_SUBMATRIX_H
#define MATRIX_SUBMATRIX_H

#include "src/matrix/entries.h"
#include "src/matrix/matrix.h"

/* A scalar row's two numbers within a subset; both are -1 outside it. */
typedef struct {
    int64_t number;  /* in the client's order, as the subset's Distribution counts */
    int64_t by_rank; /* with each rank's rows numbered consecutively */
} SubsetPlace;

/* Each row stays on its rank. A subset keeps blocks if it takes the same number of rows from each block that it meets.
 */
typedef struct {
    Arena arena;
    const Matrix *whole;
    Distribution *rows;
    const int64_t *offsets;   /* of each rank's range of `by_rank`, and the end */
    const int32_t *row_of;    /* on the host: the whole's local scalar row, for each of the subset's */
    GatherMap from_whole;     /* the same on the device, for vectors */
    const SubsetPlace *place; /* of each of the whole's local scalar columns, ghosts included; until subset_trim */
} RowSubset;

/* `chosen` has a flag for each of this rank's rows; a complex row has one. */
Status subset_create(const Matrix *whole, const bool *chosen, RowSubset *out, Error *err);
/* Frees what only the symbolic phase of submatrices needs. */
void subset_trim(RowSubset *subset);
void subset_release(RowSubset *subset);

/* Scalar CSR on the host. */
typedef struct {
    int32_t rows, count;
    int32_t *start;
    int32_t *column; /* the whole's local scalar columns */
    int32_t *source; /* positions in the whole's values */
} SubPattern;

/* Not collective, and needs a check. The entries in the rows of one subset and the columns of another. */
SubPattern subpattern_of(Arena *arena, const RowSubset *rows, const RowSubset *columns);

/* A subset's diagonal block, plus a matrix E on the same rows. */
typedef struct {
    Arena arena;
    Matrix *a;
    const Matrix *whole;
    GatherMap from_whole;
} Submatrix;

/* `extra` has E's pattern on this rank's rows, as SubsetPlace.number. It may have no entries. */
Status submatrix_create(const RowSubset *subset, Coo extra, Submatrix *out, Error *err);
/* The numeric phase, which needs a check. `extra` gathers E's entries from the device array `values`, or is NULL. */
void submatrix_update(Submatrix *submatrix, const GatherMap *extra, const double *values);
void submatrix_release(Submatrix *submatrix);

/* Needs a check. From a's values to its diagonal, as a vector. */
GatherMap diagonal_map(Arena *arena, const Matrix *a);
/* Needs a check. That vector, on the host. */
double *diagonal_fetch(Arena *arena, const Matrix *a, const GatherMap *map);

static inline bool is_zero_at(const double *vector, int parts, int64_t row)
{
    return vector[row * parts] == 0 && vector[row * parts + parts - 1] == 0;
}

#endif
