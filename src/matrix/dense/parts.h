/* What the files that implement dense.h share. */
#ifndef MATRIX_DENSE_PARTS_H
#define MATRIX_DENSE_PARTS_H

#include "src/matrix/dense/dense.h"

/* Each of the three begins with the Arena that owns it. */
struct Lu {
    Arena arena;
    Spread factors; /* at home */
    int32_t *pivots;
    double norm; /* Frobenius's, of the matrix */
};

struct SparsePart {
    Arena arena;
    SparseRows rows;
    struct Placing *placing;
};

Status lu_factor(DenseWork *w, DenseMatrix *a, double tolerance);
Status qr_factor(DenseWork *w, DenseMatrix *a, double tolerance);
void qr_destroy(Qr *qr);

/* From b, which lies like the rows of A and is overwritten, to x at home. */
Status qr_solve(DenseWork *w, const DenseMatrix *a, Spread b, Spread x);

/* Turns what factors.h says, or the back end's failure, into an agreed error. `line` is "column" or "row". */
Status judge_factors(DenseWork *w, int32_t found, const char *fault, const char *line);

/* c = alpha a b + beta c on the device, where c has the rows that product_rows gives and no gaps. */
Rows product_rows(const DenseWork *w, const DenseMatrix *a, Form form);
Status product_in_place(DenseWork *w, const DenseMatrix *a, Form form, double alpha, Spread b, double beta, Spread c);

#endif
