/* What the files that implement dense.h share. */
#ifndef MATRIX_DENSE_PARTS_H
#define MATRIX_DENSE_PARTS_H

#include "src/matrix/dense/dense.h"
#include "src/matrix/dense/equilibrate.h"

/* Each of the three begins with the Arena that owns it. */
struct Lu {
    Arena arena;
    LocalRows factors; /* on rank `home` */
    int32_t *pivots;
    Equilibration rows;          /* the factors are those of the equilibrated matrix; its norms are on every rank */
    double *weights[2];          /* host: the inverse norms of the matrix's rows, and of its columns */
    double norm;                 /* Frobenius norm of the matrix */
    double largest_line;         /* the largest norm of a row or a column */
    bool is_tested, is_singular; /* to rounding */
};

struct SparsePart {
    Arena arena;
    SparseRows rows;
    struct ValueMap *map;
};

Status lu_factor(DenseWork *w, DenseMatrix *a, double tolerance);
Status qr_factor(DenseWork *w, DenseMatrix *a, double tolerance);
void qr_destroy(Qr *qr);

/* A solve by LU, with x on rank `home`. The arrays have a norm for each right-hand side. */
typedef struct {
    DenseWork *w;
    DenseMatrix *a;
    Form form;
    const Tolerance *tolerance;
    LocalRows b, x, residual;
    DenseNorms *norms;
    double *x_norms, *scaled_b, *scaled_residual;
} LuSolve;

/* Sets the verdicts from the residual and its norms, which it may recompute in extended precision. */
Status lu_test_convergence(LuSolve *s);

/* b is distributed like the rows of A, and is overwritten. x is on rank `home`. */
Status qr_solve(DenseWork *w, const DenseMatrix *a, LocalRows b, LocalRows x);

/* Turns what factors.h says, or the back end's failure, into an agreed error. `line` is "column" or "row". */
Status check_factors(DenseWork *w, int32_t found, const char *fault, const char *line);

/* c = alpha a b + beta c on the device, where c is contiguous and has the rows that product_rows gives. */
RowRange product_rows(const DenseWork *w, const DenseMatrix *a, Form form);
Status product_in_place(DenseWork *w, const DenseMatrix *a, Form form, double alpha, LocalRows b, double beta,
                        LocalRows c);

#endif
