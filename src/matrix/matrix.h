/* A distributed block CSR matrix. Calls that take an Error are collective, as is the SpMV. */
#ifndef MATRIX_MATRIX_H
#define MATRIX_MATRIX_H

#include "kernels/batch.h"
#include "src/matrix/halo.h"
#include "src/matrix/input.h"

typedef enum { KERNELS_NATIVE, KERNELS_VENDOR, KERNEL_CHOICES } Kernels;

typedef struct Matrix Matrix;

/* A matrix-free operator. It is real, stores only its diagonal, and is symmetric but for its fixed (Dirichlet) rows,
 * which are those of the identity. */
typedef struct {
    void (*apply)(Matrix *, const double *x, double *y);
    /* Copies b to x in the fixed rows. Residuals then stay zero there, so that a method sees a symmetric matrix. */
    void (*fix)(const Matrix *, const double *b, double *x);
    /* Collective. Makes `*sparse`, which is created if NULL, a matrix on the same rows to precondition this one. */
    Status (*approximate)(const Matrix *, Matrix **sparse, Error *);
    void (*release)(Matrix *);
} MatrixFreeOps;

/* The boundary's blocks follow the interior's in one array of values. */
typedef struct {
    LocalMatrix interior, boundary; /* on a GPU, the arrays of interior.host need matrix_fetch_pattern */
    const int32_t *boundary_rows;   /* boundary.row_of, on the host */
    int64_t interior_blocks, blocks;
    GatherMap map;
} Assembly;

/* A copy of a square local matrix on another pattern. */
typedef struct {
    LocalMatrix matrix;
    GatherMap map; /* from the original's values */
} PatternCopy;

struct Matrix {
    Arena arena;
    const MatrixFreeOps *matrix_free; /* or NULL */
    Backend *backend;
    const Team *team;
    const Distribution *rows; /* must outlive the matrix */
    Assembly local;
    Arena host_pattern;
    Halo halo;

    ExchangePlan entry_plan;
    int64_t first_entry;
    int index_base;
    int64_t version; /* counts the changes of values */

    struct {
        Spmv *interior, *boundary;
    } spmvs[KERNEL_CHOICES];
};

/* Not collective. A zeroed struct of `size` bytes that begins with a Matrix, with only its rows set; or NULL. */
void *matrix_object(Backend *backend, const Distribution *rows, size_t size);
void matrix_destroy(Matrix **matrix);

/* Refuses values that are not finite, and then changes nothing. */
Status matrix_set_values(Matrix *a, MatrixValues values, Error *err);

/* Makes `*copy` hold a's values, or its transpose's, on `rows` and `backend`. It is created if NULL.
 * `rows` may group a scalar matrix's rows into blocks, on the same back end and without a transpose.
 * A matrix-free operator gives its sparse approximation instead, on its own rows and back end. */
Status matrix_copy(const Matrix *a, Backend *backend, const Distribution *rows, bool transposed, Matrix **copy,
                   Error *err);

/* Gives `a` its device pattern, from the host's. */
void share_pattern(Arena *arena, LocalMatrix *a);

/* Not collective. Downloads the interior's pattern, once. False if the back end has failed. */
bool matrix_fetch_pattern(const Matrix *a);

/* This rank's values on the host: a copy in `arena` if they are on a GPU. It also fetches the pattern. Not collective,
 * and needs a check. */
const double *matrix_host_values(const Matrix *a, Arena *arena);

/* Calls `visit` for each of this rank's blocks, in the order of the values. A column from a->rows->rows on is a
 * ghost. It fetches the pattern. A failure of that, or a cancellation, stops it. */
void matrix_visit(const Matrix *a, void (*visit)(void *context, int32_t block, int32_t row, int32_t column),
                  void *context);
int64_t matrix_global_column(const Matrix *a, int32_t column);

const SparseOps *sparse_ops(const Backend *backend, Kernels kernels);

/* The symbolic phase of the SpMV with these kernels. */
Status matrix_prepare(Matrix *a, Kernels kernels, Error *err);

/* SpMV, y = A x. The halo exchange overlaps the interior part. */
void matrix_apply(Matrix *a, Kernels kernels, const double *x, double *y);

/* SpMM: the same for each vector, with the native kernels. */
void matrix_apply_batch(Matrix *a, const Batch *batch);

/* y = |A| |x|, where NULL on every rank stands for ones. Of a matrix-free operator, only the diagonal counts. */
void matrix_abs_apply(Matrix *a, const double *x, double *y);

/* r = b - A x in extended precision, for a matrix that has entries. */
void matrix_accurate_residual(Matrix *a, const double *b, const double *x, double *r);

#endif
