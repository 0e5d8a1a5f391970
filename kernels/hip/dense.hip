/* The GPU's dense table, on hipBLAS, hipSOLVER and hipSPARSE. The first two are loaded at their first use: linked,
 * NVIDIA's would cost every rank 0.2 s and 220 MB at its start. */
#include "config.h"

#include "kernels/hip/dense.h"
#include "kernels/hip/dense_names.h"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>

struct DenseLibraries {
    void *blas_file, *solver_file; /* never unloaded, since they hold code on the device */
    hipblasHandle_t blas;
    hipsolverHandle_t solver;
};

namespace
{

/* Becomes a pointer to whichever type of number a routine takes. */
struct Numbers {
    const void *address;
    template <class T>
    operator T *() const
    {
        return static_cast<T *>(const_cast<void *>(address));
    }
};

bool ran_out_of_memory(hipblasStatus_t status) { return status == HIPBLAS_STATUS_ALLOC_FAILED; }
bool ran_out_of_memory(hipsolverStatus_t status) { return status == HIPSOLVER_STATUS_ALLOC_FAILED; }

/* This is how hipSOLVER says that the size of a workspace does not fit an int. */
template <class Status>
bool workspace_overflows([[maybe_unused]] const char *routine, [[maybe_unused]] Status status)
{
#ifdef __HIPCC__
    if constexpr (std::is_same_v<Status, hipsolverStatus_t>)
        return status == HIPSOLVER_STATUS_INTERNAL_ERROR && strstr(routine, "_bufferSize");
#endif
    return false;
}

void fail_as_too_large(Gpu *gpu)
{
    backend_fail(gpu, BACKEND_NO_MEMORY, "the matrix is too large for " DENSE_LIBRARIES);
}

/* After a failure, nothing more is called. */
template <class Routine, class... Arguments>
void call(Gpu *gpu, void *file, const char *name, Arguments... arguments)
{
    if (gpu->failure != BACKEND_OK)
        return;
    auto *routine = reinterpret_cast<Routine *>(dlsym(file, name));
    if (!routine)
        return backend_fail(gpu, BACKEND_BROKEN, "%s", dlerror());
    const auto status = routine(arguments...);
    if (workspace_overflows(name, status))
        fail_as_too_large(gpu);
    else if (status)
        backend_fail(gpu, ran_out_of_memory(status) ? BACKEND_NO_MEMORY : BACKEND_BROKEN, "%s failed with status %d%s",
                     name, (int)status, ran_out_of_memory(status) ? ": out of GPU memory" : "");
}

#define CALL(file, routine, ...) call<decltype(routine)>(gpu, gpu->dense->file, SPELLING(routine), __VA_ARGS__)
#define CALL_FOR_TYPE(type, file, PREFIXED, real, complex, ...)                                                        \
    ((type) == NUMBERS_FP64           ? CALL(file, PREFIXED(D##real), __VA_ARGS__)                                     \
     : (type) == NUMBERS_FP32         ? CALL(file, PREFIXED(S##real), __VA_ARGS__)                                     \
     : (type) == NUMBERS_COMPLEX_FP64 ? CALL(file, PREFIXED(Z##complex), __VA_ARGS__)                                  \
                                      : CALL(file, PREFIXED(C##complex), __VA_ARGS__))
#define BLAS(type, name, ...) CALL_FOR_TYPE(type, blas_file, HIPBLAS, name, name, gpu->dense->blas, __VA_ARGS__)
#define SOLVER(type, real, complex, ...)                                                                               \
    CALL_FOR_TYPE(type, solver_file, HIPSOLVER, real, complex, gpu->dense->solver, __VA_ARGS__)
#define MATRIX(a) Numbers{(a).values}, (a).stride

void close_libraries(Gpu *gpu)
{
    gpu->failure = BACKEND_OK;
    if (gpu->dense->solver)
        CALL(solver_file, HIPSOLVER(Destroy), gpu->dense->solver);
    if (gpu->dense->blas)
        CALL(blas_file, HIPBLAS(Destroy), gpu->dense->blas);
    free(gpu->dense);
}

void load(Gpu *gpu, void **file, const char *name)
{
    if (!*file && !(*file = dlopen(name, RTLD_NOW)))
        backend_fail(gpu, BACKEND_BROKEN, "dense algebra on the GPU needs %s: %s", name, dlerror());
}

/* Whether there is a result to compute, and hipBLAS is ready to. */
bool blas_ready(Gpu *gpu, Dense result)
{
    if (dense_is_empty(result))
        return false;
    if (!gpu->dense && !(gpu->dense = static_cast<DenseLibraries *>(calloc(1, sizeof(DenseLibraries))))) {
        backend_fail(gpu, BACKEND_NO_MEMORY, "out of host memory");
        return false;
    }
    gpu->close_dense = close_libraries;
    if (!gpu->dense->blas) {
        load(gpu, &gpu->dense->blas_file, GPU_BLAS_SONAME);
        CALL(blas_file, HIPBLAS(Create), &gpu->dense->blas);
        CALL(blas_file, HIPBLAS(SetStream), gpu->dense->blas, gpu->stream);
#ifdef __HIPCC__
        /* Atomic sums differ from run to run. rocBLAS allows them by default, and cuBLAS does not. */
        CALL(blas_file, hipblasSetAtomicsMode, gpu->dense->blas, HIPBLAS_ATOMICS_NOT_ALLOWED);
#endif
    }
    return gpu->failure == BACKEND_OK;
}

bool solver_ready(Gpu *gpu, Dense result)
{
    if ((int64_t)result.rows * result.columns > INT32_MAX)
        backend_fail(gpu, BACKEND_NO_MEMORY,
                     "%d x %d is too large for " DENSE_LIBRARIES ", which count up to %d numbers", result.rows,
                     result.columns, INT32_MAX);
    if (!blas_ready(gpu, result))
        return false;
    if (!gpu->dense->solver) {
        load(gpu, &gpu->dense->solver_file, GPU_SOLVER_SONAME);
        CALL(solver_file, HIPSOLVER(Create), &gpu->dense->solver);
        CALL(solver_file, HIPSOLVER(SetStream), gpu->dense->solver, gpu->stream);
#if defined(__HIPCC__) && hipsolverVersionMajor * 100 + hipsolverVersionMinor >= 203
        CALL(solver_file, hipsolverSetDeterministicMode, gpu->dense->solver, HIPSOLVER_DETERMINISTIC_RESULTS);
#elif defined(__HIPCC__)
        /* In these versions the handles of both libraries are rocBLAS's. */
        CALL(blas_file, hipblasSetAtomicsMode, gpu->dense->solver, HIPBLAS_ATOMICS_NOT_ALLOWED);
#endif
    }
    return gpu->failure == BACKEND_OK;
}

hipblasOperation_t operation(NumberType type, Form form)
{
    return form == FORM_PLAIN                                  ? HIPBLAS_OP_N
           : form == FORM_ADJOINT && numbers_are_complex(type) ? HIPBLAS_OP_C
                                                               : HIPBLAS_OP_T;
}

/* ROCm 5 gives the same values another type. */
hipsolverOperation_t solver_operation(NumberType type, Form form)
{
    return static_cast<hipsolverOperation_t>(operation(type, form));
}

/* What a routine of hipSOLVER writes besides its result. Its `info` tells nothing that the status and the factors'
 * diagonal do not. */
struct VendorWorkspace {
    int *info;
    Numbers numbers;
};

/* The bytes in a unit of `lwork`. cuSOLVER counts numbers. hipSOLVER counts bytes up to version 3, but for that
 * version's ormqr and unmqr. Later versions are taken to count numbers, which at worst reserves too much. */
size_t workspace_unit(NumberType type, [[maybe_unused]] bool of_reflection = false)
{
#ifdef __HIPCC__
    if (hipsolverVersionMajor < 3 || (hipsolverVersionMajor == 3 && !of_reflection))
        return 1;
#endif
    return number_bytes(type);
}

VendorWorkspace reserve(Gpu *gpu, Scratch *scratch, size_t unit, int count)
{
    constexpr size_t ALIGNMENT = 256;
    if (count < 0)
        fail_as_too_large(gpu);
    auto *memory = static_cast<char *>(
        gpu->failure == BACKEND_OK ? scratch_reserve(scratch, gpu, ALIGNMENT + count * unit) : nullptr);
    return {reinterpret_cast<int *>(memory), {memory ? memory + ALIGNMENT : nullptr}};
}

void transfer(Backend *backend, Dense to, Dense from)
{
    constexpr size_t MAX_PITCH = 1 << 30;
    Gpu *gpu = gpu_of(backend);
    const size_t size = number_bytes(from.type), column_bytes = from.rows * size;
    if (dense_is_empty(from) || gpu->failure != BACKEND_OK)
        return;
    if (from.columns == 1 || (to.stride == from.rows && from.stride == from.rows))
        gpu->ops->copy(gpu, to.values, from.values, column_bytes * from.columns);
    else if (std::max(to.stride, from.stride) * size <= MAX_PITCH)
        GPU_OK(gpu, hipMemcpy2DAsync(to.values, to.stride * size, from.values, from.stride * size, column_bytes,
                                     from.columns, hipMemcpyDefault, gpu->stream));
    else
        for (int32_t column = 0; column < from.columns; column++)
            transfer(gpu, dense_part(to, 0, column, to.rows, 1), dense_part(from, 0, column, from.rows, 1));
}

void multiply(Backend *backend, Scalar alpha, Dense a, Form a_form, Dense b, Scalar beta, Dense c)
{
    Gpu *gpu = gpu_of(backend);
    alignas(16) const TypedScalar times = typed_scalar(c.type, alpha), kept = typed_scalar(c.type, beta);
    const int32_t inner = a_form == FORM_PLAIN ? a.columns : a.rows;
    if (!blas_ready(gpu, c))
        return;
    if (c.columns == 1 && inner)
        BLAS(c.type, gemv, operation(c.type, a_form), a.rows, a.columns, Numbers{&times}, MATRIX(a), Numbers{b.values},
             1, Numbers{&kept}, Numbers{c.values}, 1);
    else
        BLAS(c.type, gemm, operation(c.type, a_form), HIPBLAS_OP_N, c.rows, c.columns, inner, Numbers{&times},
             MATRIX(a), MATRIX(b), Numbers{&kept}, MATRIX(c));
}

void multiply_sparse(Backend *backend, Scratch *scratch, Scalar alpha, const SparseRows *a, Dense b, Scalar beta,
                     Dense c)
{
    Gpu *gpu = gpu_of(backend);
    if (dense_is_empty(c))
        return;
    if (a->entries == 0) /* which not every version of the library takes */
        return multiply(gpu, alpha, dense_part(c, 0, 0, c.rows, 0), FORM_PLAIN, dense_rows(b, 0, 0), beta, c);
    const decltype(HIP_R_64F) types[] = {HIP_R_64F, HIP_R_32F, HIP_C_64F, HIP_C_32F}, type = types[c.type];
    alignas(16) const TypedScalar times = typed_scalar(c.type, alpha), kept = typed_scalar(c.type, beta);
    hipsparseSpMatDescr_t left = nullptr;
    hipsparseDnMatDescr_t right = nullptr, result = nullptr;
    size_t bytes = 0;
    sparse_start(gpu);
    GPU_SPARSE(gpu, hipsparseCreateCsr(&left, a->rows, a->columns, a->entries, Numbers{a->row_start},
                                       Numbers{a->column}, Numbers{a->values}, HIPSPARSE_INDEX_32I, HIPSPARSE_INDEX_32I,
                                       HIPSPARSE_INDEX_BASE_ZERO, type));
    GPU_SPARSE(gpu, hipsparseCreateDnMat(&right, b.rows, b.columns, b.stride, b.values, type, HIPSPARSE_ORDER_COL));
    GPU_SPARSE(gpu, hipsparseCreateDnMat(&result, c.rows, c.columns, c.stride, c.values, type, HIPSPARSE_ORDER_COL));
#define PRODUCT                                                                                                        \
    gpu->sparse, HIPSPARSE_OPERATION_NON_TRANSPOSE, HIPSPARSE_OPERATION_NON_TRANSPOSE, &times, left, right, &kept,     \
        result, type, REPEATABLE_SPMM
    GPU_SPARSE(gpu, hipsparseSpMM_bufferSize(PRODUCT, &bytes));
    void *buffer = scratch_reserve(scratch, gpu, bytes);
    GPU_SPARSE(gpu, hipsparseSpMM_preprocess(PRODUCT, buffer));
    GPU_SPARSE(gpu, hipsparseSpMM(PRODUCT, buffer));
    if (left)
        hipsparseDestroySpMat(left);
    for (auto description : {right, result})
        if (description)
            hipsparseDestroyDnMat(description);
}

void solve_triangle(Backend *backend, Dense a, Region region, Form form, Dense b)
{
    Gpu *gpu = gpu_of(backend);
    alignas(16) const TypedScalar one = typed_scalar(b.type, {1, 0});
    const auto half = region == REGION_UPPER ? HIPBLAS_FILL_MODE_UPPER : HIPBLAS_FILL_MODE_LOWER;
    const auto diagonal = region == REGION_UPPER ? HIPBLAS_DIAG_NON_UNIT : HIPBLAS_DIAG_UNIT;
    if (!blas_ready(gpu, b))
        return;
    if (b.columns == 1)
        BLAS(b.type, trsv, half, operation(b.type, form), diagonal, b.rows, MATRIX(a), Numbers{b.values}, 1);
    else
        BLAS(b.type, trsm, HIPBLAS_SIDE_LEFT, half, operation(b.type, form), diagonal, b.rows, b.columns, Numbers{&one},
             MATRIX(a), MATRIX(b));
}

void lu_factor(Backend *backend, Scratch *scratch, Dense a, int32_t *pivots)
{
    Gpu *gpu = gpu_of(backend);
    int count = 0;
    if (!solver_ready(gpu, a))
        return;
    SOLVER(a.type, getrf_bufferSize, getrf_bufferSize, a.rows, a.columns, MATRIX(a), &count);
    const VendorWorkspace work = reserve(gpu, scratch, workspace_unit(a.type), count);
#ifdef __HIPCC__
    SOLVER(a.type, getrf, getrf, a.rows, a.columns, MATRIX(a), work.numbers, count, pivots, work.info);
#else
    SOLVER(a.type, getrf, getrf, a.rows, a.columns, MATRIX(a), work.numbers, pivots, work.info);
#endif
}

void lu_solve(Backend *backend, Scratch *scratch, Dense lu, const int32_t *pivots, Form form, Dense b)
{
    Gpu *gpu = gpu_of(backend);
    if (!solver_ready(gpu, b))
        return;
#define LU_SYSTEM solver_operation(b.type, form), b.rows, b.columns, MATRIX(lu), Numbers{pivots}, MATRIX(b)
#ifdef __HIPCC__
    int count = 0;
    SOLVER(b.type, getrs_bufferSize, getrs_bufferSize, LU_SYSTEM, &count);
    const VendorWorkspace work = reserve(gpu, scratch, workspace_unit(b.type), count);
    SOLVER(b.type, getrs, getrs, LU_SYSTEM, work.numbers, count, work.info);
#else
    const VendorWorkspace work = reserve(gpu, scratch, 0, 0);
    SOLVER(b.type, getrs, getrs, LU_SYSTEM, work.info);
#endif
}

void qr_factor(Backend *backend, Scratch *scratch, Dense a, void *tau)
{
    Gpu *gpu = gpu_of(backend);
    int count = 0;
    if (!solver_ready(gpu, a))
        return;
    SOLVER(a.type, geqrf_bufferSize, geqrf_bufferSize, a.rows, a.columns, MATRIX(a), &count);
    const VendorWorkspace work = reserve(gpu, scratch, workspace_unit(a.type), count);
    SOLVER(a.type, geqrf, geqrf, a.rows, a.columns, MATRIX(a), Numbers{tau}, work.numbers, count, work.info);
}

void qr_reflect(Backend *backend, Scratch *scratch, Dense qr, const void *tau, Form form, Dense b)
{
    Gpu *gpu = gpu_of(backend);
    int count = 0;
    if (!solver_ready(gpu, b))
        return;
#define REFLECTION                                                                                                     \
    HIPSOLVER_SIDE_LEFT, solver_operation(b.type, form), b.rows, b.columns, std::min(qr.rows, qr.columns), MATRIX(qr), \
        Numbers{tau}, MATRIX(b)
    SOLVER(b.type, ormqr_bufferSize, unmqr_bufferSize, REFLECTION, &count);
    const VendorWorkspace work = reserve(gpu, scratch, workspace_unit(b.type, true), count);
    SOLVER(b.type, ormqr, unmqr, REFLECTION, work.numbers, count, work.info);
}

} // namespace

const DenseOps *gpu_dense_ops()
{
    constexpr int64_t PANEL_NUMBERS = 1 << 29; /* hipSOLVER counts its workspace in 32 bits */
    static const DenseOps ops = {DENSE_LIBRARIES, PANEL_NUMBERS,  transfer,  gpu_convert, gpu_norms, multiply,
                                 multiply_sparse, solve_triangle, lu_factor, lu_solve,    qr_factor, qr_reflect};
    return &ops;
}
