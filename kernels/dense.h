/* One rank's dense algebra, through BLAS and LAPACK or their counterparts on the GPU. As in backend.h, calls are
 * queued in order, and the back end keeps its first failure. */
#ifndef KERNELS_DENSE_H
#define KERNELS_DENSE_H

#include "kernels/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { NUMBERS_FP64, NUMBERS_FP32, NUMBERS_COMPLEX_FP64, NUMBERS_COMPLEX_FP32 } NumberType;

static inline bool numbers_are_fp32(NumberType type) { return type == NUMBERS_FP32 || type == NUMBERS_COMPLEX_FP32; }
static inline bool numbers_are_complex(NumberType type) { return type >= NUMBERS_COMPLEX_FP64; }
static inline int number_parts(NumberType type) { return numbers_are_complex(type) ? 2 : 1; }
static inline size_t number_bytes(NumberType type) { return (numbers_are_fp32(type) ? 4U : 8U) * number_parts(type); }

/* A column-major view, which may be empty; on the device, unless it says otherwise. */
typedef struct {
    void *values;
    NumberType type;
    int32_t rows, columns;
    int32_t stride; /* the leading dimension; at least 1 */
} Dense;

static inline Dense dense_view(void *values, NumberType type, int32_t rows, int32_t columns)
{
    const Dense view = {values, type, rows, columns, rows ? rows : 1};
    return view;
}

static inline Dense dense_part(Dense a, int32_t first_row, int32_t first_column, int32_t rows, int32_t columns)
{
    const size_t skipped = ((size_t)first_column * a.stride + first_row) * number_bytes(a.type);
    const bool exists = a.values && rows && columns;
    const Dense part = {exists ? (char *)a.values + skipped : a.values, a.type, rows, columns, a.stride};
    return part;
}

static inline Dense dense_rows(Dense a, int32_t first, int32_t rows)
{
    return dense_part(a, first, 0, rows, a.columns);
}
static inline bool dense_is_empty(Dense a) { return a.rows == 0 || a.columns == 0; }

/* Zeros on the device. */
static inline Dense dense_new(Arena *arena, NumberType type, int32_t rows, int32_t columns)
{
    return dense_view(arena_device(arena, (int64_t)rows * columns, number_bytes(type)), type, rows, columns);
}

/* CSR on the device. The columns of a row ascend. */
typedef struct {
    int32_t rows, columns, entries;
    const int32_t *row_start, *column;
    const void *values;
} SparseRows;

typedef enum { FORM_PLAIN, FORM_TRANSPOSED, FORM_ADJOINT } Form;

/* Outside a triangle all is zero. The unit diagonal of the lower one is not stored. */
typedef enum { REGION_ALL, REGION_UPPER, REGION_UNIT_LOWER } Region;

/* Real matrices ignore `im`. */
typedef struct {
    double re, im;
} Scalar;

/* The libraries' working memory, which grows on demand. Begin with a zeroed one, and end with scratch_free. */
typedef struct {
    Arena arena;
    void *memory;
    size_t bytes;
} Scratch;

/* NULL, with the failure kept, if out of memory. */
void *scratch_reserve(Scratch *, Backend *, size_t bytes);
void scratch_free(Scratch *);

/* The matrices of one call have one type, except in `convert`. What a call writes overlaps nothing else. */
typedef struct {
    const char *libraries;
    /* The preferred maximum of rows * columns in one qr_factor. */
    int64_t panel_numbers;

    /* Between any two of host and device. The host's memory is in use until the next wait. */
    void (*transfer)(Backend *, Dense to, Dense from);
    /* to = that region of `from`, in that form. A complex matrix does not become real. */
    void (*convert)(Backend *, Dense to, Dense from, Region, Form);
    /* The 2-norms of the columns, or else the rows, of a region, safe from overflow and underflow. `weights` is NULL,
     * or has a factor for each position along them. Both arrays are on the host. Synchronises. */
    void (*norms)(Backend *, Scratch *, Dense a, Region, bool of_rows, const double *weights, double *norms);

    /* GEMM and SpMM: c = alpha a b + beta c. With a beta of zero, c is not read. */
    void (*multiply)(Backend *, Scalar alpha, Dense a, Form a_form, Dense b, Scalar beta, Dense c);
    void (*multiply_sparse)(Backend *, Scratch *, Scalar alpha, const SparseRows *a, Dense b, Scalar beta, Dense c);
    /* TRSM: b = inv(op(T)) b, where T is that triangle of a, and op that form. */
    void (*solve_triangle)(Backend *, Dense a, Region, Form, Dense b);

    /* LAPACK's getrf and getrs, with a.rows pivots on the device. A zero pivot stays on the diagonal. */
    void (*lu_factor)(Backend *, Scratch *, Dense a, int32_t *pivots);
    void (*lu_solve)(Backend *, Scratch *, Dense lu, const int32_t *pivots, Form, Dense b);
    /* geqrf, with min(rows, columns) numbers in `tau` on the device; then b = Q b, or adjoint(Q) b. */
    void (*qr_factor)(Backend *, Scratch *, Dense a, void *tau);
    void (*qr_reflect)(Backend *, Scratch *, Dense qr, const void *tau, Form, Dense b);
} DenseOps;

/* NULL for a GPU in a build without hipBLAS and hipSOLVER. */
const DenseOps *dense_ops(const Backend *);
const DenseOps *cpu_dense_ops(void);
const DenseOps *gpu_dense_ops(void);

#ifdef __cplusplus
}
#endif

#endif
