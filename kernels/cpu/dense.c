/* The CPU's dense table, on BLAS and LAPACKE. */
#include "kernels/cpu/dense_loops.h"

#include "kernels/cpu/lapack_subprocess.h"

#include <cblas.h>
#include <lapacke.h>
#include <stdlib.h>
#include <sys/param.h>

/* Null with any other BLAS. */
void openblas_set_num_threads(int) __attribute__((weak)); /* NOLINT(readability-redundant-declaration) */
int blas_thread_shutdown_(void) __attribute__((weak));

/* OpenBLAS starts a spinning thread for each CPU as it is loaded. Several ranks would oversubscribe the cores, and the
 * thread count would show in the last bits of a result. Like the rest of this back end, it gets one. */
__attribute__((constructor)) static void use_one_thread(void)
{
    if (!openblas_set_num_threads || getenv("OPENBLAS_NUM_THREADS"))
        return;
    openblas_set_num_threads(1);
    if (blas_thread_shutdown_)
        blas_thread_shutdown_();
}

/* CBLAS takes real scalars by value, and complex ones by address. `call` gets a routine and what passes a scalar. */
#define AS_FP64(scalar) (scalar).fp64[0]
#define AS_FP32(scalar) (scalar).fp32[0]
#define AS_PAIR(scalar) &(scalar)
#define BLAS(type, name, call)                                                                                         \
    ((type) == NUMBERS_FP64           ? call(cblas_d##name, AS_FP64)                                                   \
     : (type) == NUMBERS_FP32         ? call(cblas_s##name, AS_FP32)                                                   \
     : (type) == NUMBERS_COMPLEX_FP64 ? call(cblas_z##name, AS_PAIR)                                                   \
                                      : call(cblas_c##name, AS_PAIR))

/* The _work routines neither allocate nor search for NaN. */
#define LAPACK(type, real, complex, ...)                                                                               \
    ((type) == NUMBERS_FP64           ? LAPACKE_d##real##_work(LAPACK_COL_MAJOR, __VA_ARGS__)                          \
     : (type) == NUMBERS_FP32         ? LAPACKE_s##real##_work(LAPACK_COL_MAJOR, __VA_ARGS__)                          \
     : (type) == NUMBERS_COMPLEX_FP64 ? LAPACKE_z##complex##_work(LAPACK_COL_MAJOR, __VA_ARGS__)                       \
                                      : LAPACKE_c##complex##_work(LAPACK_COL_MAJOR, __VA_ARGS__))

static const enum CBLAS_TRANSPOSE blas_forms[] = {CblasNoTrans, CblasTrans, CblasConjTrans};

static char lapack_form(NumberType type, Form form)
{
    return form == FORM_PLAIN ? 'N' : form == FORM_ADJOINT && numbers_are_complex(type) ? 'C' : 'T';
}

static void check_arguments(Backend *backend, const char *routine, int info)
{
    if (info < 0)
        backend_fail(backend, BACKEND_BROKEN, "LAPACK's %s refused its argument %d", routine, -info);
}

static void multiply_at_once(Backend *backend, Scalar alpha, Dense a, Form a_form, Dense b, Scalar beta, Dense c)
{
    const TypedScalar times = typed_scalar(c.type, alpha), kept = typed_scalar(c.type, beta);
    const int32_t inner = a_form == FORM_PLAIN ? a.columns : a.rows;
#define GEMV(gemv, as)                                                                                                 \
    gemv(CblasColMajor, blas_forms[a_form], a.rows, a.columns, as(times), a.values, a.stride, b.values, 1, as(kept),   \
         c.values, 1)
#define GEMM(gemm, as)                                                                                                 \
    gemm(CblasColMajor, blas_forms[a_form], CblasNoTrans, c.rows, c.columns, inner, as(times), a.values, a.stride,     \
         b.values, b.stride, as(kept), c.values, c.stride)
    if (!has_work(backend, c))
        return;
    if (c.columns == 1 && inner)
        BLAS(c.type, gemv, GEMV);
    else
        BLAS(c.type, gemm, GEMM);
}

/* In nearly cubic pieces, which can be cancelled and still run at BLAS's full speed. */
static void multiply(Backend *backend, Scalar alpha, Dense a, Form a_form, Dense b, Scalar beta, Dense c)
{
    int64_t rows = c.rows, columns = c.columns, depth = MAX(b.rows, 1);
    while (multiply_adds(c.type, (double)rows, (double)columns, (double)depth) > MAX_AT_ONCE) {
        int64_t *longest = depth >= MAX(rows, columns) ? &depth : rows > columns ? &rows : &columns;
        *longest = (*longest + 1) / 2;
    }
    for (int64_t j = 0; j < c.columns; j += columns)
        for (int64_t i = 0; i < c.rows; i += rows)
            for (int64_t k = 0; k == 0 || k < b.rows; k += depth) {
                const int32_t m = MIN(rows, c.rows - i), n = MIN(columns, c.columns - j), d = MIN(depth, b.rows - k);
                const Dense left = a_form == FORM_PLAIN ? dense_part(a, i, k, m, d) : dense_part(a, k, i, d, m);
                multiply_at_once(backend, alpha, left, a_form, dense_part(b, k, j, d, n), k ? (Scalar){1, 0} : beta,
                                 dense_part(c, i, j, m, n));
            }
}

/* Cuts the next few columns, to which `factors` are about to be applied, from `*rest`. False if there are none. */
static bool next_columns(const Backend *backend, Dense factors, Dense *rest, Dense *some)
{
    enum { MIN_COLUMNS = 32 }; /* with fewer, reading the factors would take most of the time */
    if (!has_work(backend, *rest))
        return false;
    const double affordable = MAX_AT_ONCE / multiply_adds(factors.type, factors.rows, factors.columns, 1);
    const int32_t count = (int32_t)fmin(rest->columns, fmax(affordable, MIN_COLUMNS));
    *some = dense_part(*rest, 0, 0, rest->rows, count);
    *rest = dense_part(*rest, 0, count, rest->rows, rest->columns - count);
    return true;
}

static void solve_triangle(Backend *backend, Dense a, Region region, Form form, Dense all)
{
    Dense b = all;
    const TypedScalar one = typed_scalar(b.type, (Scalar){1, 0});
    const enum CBLAS_UPLO half = region == REGION_UPPER ? CblasUpper : CblasLower;
    const enum CBLAS_DIAG diagonal = region == REGION_UPPER ? CblasNonUnit : CblasUnit;
#define TRSV(trsv, as) trsv(CblasColMajor, half, blas_forms[form], diagonal, b.rows, a.values, a.stride, b.values, 1)
#define TRSM(trsm, as)                                                                                                 \
    trsm(CblasColMajor, CblasLeft, half, blas_forms[form], diagonal, b.rows, b.columns, as(one), a.values, a.stride,   \
         b.values, b.stride)
    while (next_columns(backend, a, &all, &b))
        if (b.columns == 1)
            BLAS(b.type, trsv, TRSV);
        else
            BLAS(b.type, trsm, TRSM);
}

static void lu_factor(Backend *backend, Scratch *scratch, Dense a, int32_t *pivots)
{
    (void)scratch;
    if (!has_work(backend, a))
        return;
    if (needs_subprocess(a))
        factor_in_subprocess(backend, FACTOR_LU, a, pivots);
    else
        check_arguments(backend, "getrf", LAPACK(a.type, getrf, getrf, a.rows, a.columns, a.values, a.stride, pivots));
}

static void lu_solve(Backend *backend, Scratch *scratch, Dense lu, const int32_t *pivots, Form form, Dense all)
{
    (void)scratch;
    for (Dense b; next_columns(backend, lu, &all, &b);)
        check_arguments(backend, "getrs",
                        LAPACK(b.type, getrs, getrs, lapack_form(b.type, form), b.rows, b.columns, lu.values, lu.stride,
                               pivots, b.values, b.stride));
}

/* Enough for blocks of up to 64 reflectors, applied to that many columns, and for their triangular factor. */
static int32_t reflector_workspace(int32_t columns)
{
    const int64_t numbers = 64 * ((int64_t)columns + 65);
    return numbers < INT32_MAX ? (int32_t)numbers : INT32_MAX;
}

static void qr_factor(Backend *backend, Scratch *scratch, Dense a, void *tau)
{
    const int32_t size = reflector_workspace(a.columns);
    void *work = scratch_reserve(scratch, backend, size * number_bytes(a.type));
    if (!has_work(backend, a))
        return;
    if (needs_subprocess(a))
        factor_in_subprocess(backend, FACTOR_QR, a, tau);
    else
        check_arguments(backend, "geqrf",
                        LAPACK(a.type, geqrf, geqrf, a.rows, a.columns, a.values, a.stride, tau, work, size));
}

static void qr_reflect(Backend *backend, Scratch *scratch, Dense qr, const void *tau, Form form, Dense all)
{
    const int32_t size = reflector_workspace(all.columns), reflectors = qr.rows < qr.columns ? qr.rows : qr.columns;
    void *work = scratch_reserve(scratch, backend, size * number_bytes(all.type));
    for (Dense b; next_columns(backend, qr, &all, &b);)
        check_arguments(backend, "ormqr",
                        LAPACK(b.type, ormqr, unmqr, 'L', lapack_form(b.type, form), b.rows, b.columns, reflectors,
                               qr.values, qr.stride, tau, b.values, b.stride, work, size));
}

const DenseOps *cpu_dense_ops(void)
{
    static const DenseOps ops = {
        .libraries = "BLAS and LAPACK",
        .panel_numbers = 1 << 20, /* its unblocked steps then stay in the cache */
        .transfer = cpu_transfer,
        .convert = cpu_convert,
        .norms = cpu_norms,
        .multiply = multiply,
        .multiply_sparse = cpu_multiply_sparse,
        .solve_triangle = solve_triangle,
        .lu_factor = lu_factor,
        .lu_solve = lu_solve,
        .qr_factor = qr_factor,
        .qr_reflect = qr_reflect,
    };
    return &ops;
}
