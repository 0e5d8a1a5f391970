/* The row kernels of the stopping test: row norms, row scaling, and residuals in extended precision. As in multigrid.h,
 * the rows are independent, and every pointer is to device memory. */
#ifndef KERNELS_RESIDUAL_H
#define KERNELS_RESIDUAL_H

#include "kernels/dense.h"

/* y = |A| |x|; for a boundary part, y += |A| |x|. No sum exceeds DBL_MAX. */
typedef struct {
    LocalMatrix a;
    const double *x; /* NULL for ones, which gives the rows' 1-norms */
    double *y;
} AbsProduct;

/* r = b - A x, by compensated summation: as if in twice fp64's precision, and then rounded. */
typedef struct {
    LocalMatrix interior, boundary;
    const double *x, *ghosts, *b;
    double *r;
} SparseResidual;

/* The same for one column, with a square A in that form. */
typedef struct {
    Dense a;
    Form form;
    const void *x, *b;
    void *r;
} DenseResidual;

/* out = factor D in, with D = diag(1 / row_norms); or the inverse of that. `out` may be `in`. */
typedef struct {
    const double *row_norms;
    double empty_norm; /* stands for the norm of a row of zeros */
    double factor;
    bool inverse;
    const double *in; /* NULL for ones */
    double *out;
} RowScaling;

/* column[i] *= factors[i] */
typedef struct {
    void *column;
    NumberType type;
    const double *factors;
} DenseRowScaling;

typedef struct {
    double *x;
} Narrowing;

/* out = sqrt(|in|) for each real or complex number, so that out . out is the 1-norm of `in`. `out` may be `in`. */
typedef struct {
    bool is_complex;
    const double *in;
    double *out;
} MagnitudeRoots;

/* The slots by which the device tells that an iteration may be the last. */
typedef struct {
    int r_r; /* the square of the residual's norm */
    struct {
        int over, under; /* 0 ends the list */
    } ratios[2];         /* the method breaks down if one leaves fp64's range */
    bool keeps_signs;    /* or if one of their terms changes its sign */
} StopTest;

/* One thread. Appends the slots from `first` up to `end` to the records that follow them, counts it in slot `records`,
 * and sets slot `done` if the test says so. Once that is set, it restores those slots from the last record instead. */
typedef struct {
    double *scalars;
    int parts, done, records, first, end;
    StopTest test;
    double target, diverged; /* bounds of the residual's norm */
} IterationRecord;

/* *out = 1 / sqrt(*square), for a single row. */
typedef struct {
    const double *square;
    double *out;
} InverseRoot;

/* The sparse kernels run for each scalar row. */
#define RESIDUAL_ROW_KERNELS(X)                                                                                        \
    X(abs_product, AbsProduct)                                                                                         \
    X(sparse_residual, SparseResidual)                                                                                 \
    X(dense_residual, DenseResidual)                                                                                   \
    X(scale_rows, RowScaling)                                                                                          \
    X(scale_dense_rows, DenseRowScaling)                                                                               \
    X(magnitude_roots, MagnitudeRoots)                                                                                 \
    X(record_iteration, IterationRecord)                                                                               \
    X(inverse_root, InverseRoot)                                                                                       \
    X(round_to_fp32, Narrowing)

typedef struct ResidualOps {
    RESIDUAL_ROW_KERNELS(ROW_KERNEL_SLOT)
} ResidualOps;

#define RESIDUAL_STEP(backend, name, ...) (backend)->ops->residual->name(backend, __VA_ARGS__)

#endif
