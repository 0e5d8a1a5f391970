/* A sparse approximation of the Schur complement of [A B; C D]: S = D - C inv(diag(A)) B. Calls are collective. */
#ifndef PRECOND_FIELDSPLIT_SCHUR_H
#define PRECOND_FIELDSPLIT_SCHUR_H

#include "src/precond/fieldsplit/off_diagonal.h"

typedef struct {
    const Matrix *a;
    const OffDiagonal *b, *c;
    const RowSubset *rows; /* of D */
    bool only_diagonal;    /* of the product */
} SchurInput;

typedef struct {
    SchurInput in;
    Submatrix *s;
    BlockInverse *diagonal_of_a;
    double *minus_ones, *reciprocals; /* -1, and -1 / a_ii, as vectors */
    Csr scaling;                      /* -inv(diag(A)) */
    ExtendedCsr scaled_b;
    Csr product;
    GatherMap kept, diagonal_of_s;
} SchurComplement;

/* The symbolic phase, which also creates `*s`. The rest is in `arena`. */
Status schur_create(Arena *arena, const SchurInput *in, Submatrix *s, SchurComplement *out, Error *err);

/* The numeric phase, after those of A, B and C. A zero on S's diagonal, as an empty row leaves it, becomes 1. */
Status schur_update(SchurComplement *schur, Error *err);

/* Not collective. Also for one that is zeroed, or whose creation has failed. */
void schur_release(SchurComplement *schur);

#endif
