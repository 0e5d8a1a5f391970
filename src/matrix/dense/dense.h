/* A resident matrix for direct solves and products, with its factors. It exists on every rank of a team, though its
 * rows may lie on few. Calls that return a Status are collective, take shapes and types that fit, and after a failure
 * leave every matrix's values as they were. */
#ifndef MATRIX_DENSE_DENSE_H
#define MATRIX_DENSE_DENSE_H

#include "src/base/tolerance.h"
#include "src/matrix/dense/redistribute.h"
#include "src/matrix/input.h"

typedef struct {
    NumberType type;
    int64_t rows;
    int32_t columns;
    int home, ranks; /* rows are split evenly over `ranks` ranks from rank `home` on, which also holds LU and R */
} DenseShape;

/* A rank's rows. rows_at_home gives all of `rows` to rank `home`, and none to the others. */
RowRange dense_share(const DenseShape *shape, int rank);
static inline RowRange rows_at_home(const DenseShape *shape, int rank, int64_t rows)
{
    return (RowRange){0, rank == shape->home ? (int32_t)rows : 0};
}

typedef struct Lu Lu;
typedef struct Qr Qr;
typedef struct SparsePart SparsePart;

typedef struct {
    Arena arena;
    DenseShape shape;
    LocalRows values;   /* column-major and contiguous; a sparse matrix has only their shape */
    SparsePart *sparse; /* or NULL */
    double largest;     /* no real or imaginary part is larger */
    Lu *lu;
    Qr *qr;
    bool has_lu, has_qr; /* of these values; stale factors keep their memory for the next */
    /* The libraries' workspace and the residual's, kept between solves: a GPU takes milliseconds to allocate them. */
    Scratch scratch, residual;
    int64_t source_version; /* of the system that it is a copy of, if any */
} DenseMatrix;

/* A second matrix of a call, of the first one's type: a resident one, or this rank's rows of one on the host. */
typedef struct {
    DenseMatrix *resident;
    void *values;
    bool row_major;
    RowRange mine;
    int32_t columns;
} DenseOperand;

/* Zeros, unless `values` is given. */
Status dense_create(DenseWork *w, const DenseShape *shape, const DenseOperand *values, DenseMatrix **out);
Status dense_update(DenseWork *w, DenseMatrix *a, const DenseOperand *values);
void dense_destroy(DenseMatrix *a);

/* An operand on the device: a resident one's own rows, or a checked copy that lasts as long as the work. */
Status dense_operand(DenseWork *w, const DenseOperand *given, NumberType type, const char *name, LocalRows *out,
                     double *largest);

/* A sparse matrix of any shape, from entries in any order. It serves only in products. */
Status dense_create_sparse(DenseWork *w, const DenseShape *shape, const MatrixShape *given,
                           const MatrixEntries *entries, const void *values, DenseMatrix **out);
Status dense_update_sparse(DenseWork *w, DenseMatrix *a, const void *values);

typedef enum { DIRECT_LU, DIRECT_QR } DirectMethod;

/* `tolerance` is as in factors.h. LU takes a square. */
Status dense_factor(DenseWork *w, DenseMatrix *a, DirectMethod method, double tolerance);

/* DENSE_ROUNDING: x is as good as its precision allows, and a solution, but short of the tolerance. */
typedef enum { DENSE_CONVERGED, DENSE_ROUNDING, DENSE_UNSOLVED } DenseVerdict;

/* For each right-hand side, on every rank, as long as the work lasts. */
typedef struct {
    double *b, *residual;
    DenseVerdict *verdicts; /* least squares have no tolerance, and always converge */
} DenseNorms;

/* With the factors of that method. QR, in the plain form only, gives the least-squares x or, where the matrix is wide,
 * the minimum-norm one. x is on the host of rank `home`. */
Status dense_solve(DenseWork *w, DenseMatrix *a, DirectMethod method, Form form, const Tolerance *tolerance,
                   const DenseOperand *b, const DenseOperand *x, DenseNorms *norms);

/* result = alpha a b + beta c, where `result` and `c` are one resident matrix or both on the host. */
typedef struct {
    double alpha, beta;
    Form form; /* of a */
    DenseOperand b, c, result;
    const DenseMatrix *left, *right; /* NULL, or in the plain form a term that makes the matrix a + left right */
} DenseProduct;

Status dense_multiply(DenseWork *w, const DenseMatrix *a, const DenseProduct *product);

/* The libraries' own time for this matrix's values, which lie on one rank. */
typedef enum { BASELINE_LU, BASELINE_PRODUCT, BASELINE_LEAST_SQUARES } Baseline;
Status dense_time_libraries(DenseWork *w, const DenseMatrix *a, Baseline baseline, double *seconds);

#endif
