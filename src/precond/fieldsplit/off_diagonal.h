/* A rectangular block of a matrix: the rows of one subset, and the columns of another. */
#ifndef PRECOND_FIELDSPLIT_OFF_DIAGONAL_H
#define PRECOND_FIELDSPLIT_OFF_DIAGONAL_H

#include "src/matrix/submatrix.h"
#include "src/precond/amg/dist_csr.h"

typedef struct {
    const Matrix *whole; /* NULL until it is created */
    Csr m;
    ColumnMap columns; /* as SubsetPlace.by_rank */
    Halo halo;
    GatherMap from_whole;
    double *x; /* with its ghosts */
} OffDiagonal;

/* Collective. The symbolic phase. All is in `arena`. */
Status off_diagonal_create(Arena *arena, const RowSubset *rows, const RowSubset *columns, OffDiagonal *out, Error *err);

/* The numeric phase. */
void off_diagonal_update(OffDiagonal *block);

/* Collective. r -= block x */
void off_diagonal_subtract(OffDiagonal *block, const double *x, double *r);

#endif
