/* SpMV and ILU(0) through hipSPARSE or cuSPARSE: the BSR routines for blocks, and the faster CSR ones for scalars. The
 * library inverts no block with pivoting, and reports only pivots that are exactly zero. */
#include "kernels/hip/gpu.h"

void sparse_ok(Gpu *gpu, hipsparseStatus_t status, const char *call)
{
    if (status != HIPSPARSE_STATUS_SUCCESS)
        backend_fail(gpu, status == HIPSPARSE_STATUS_ALLOC_FAILED ? BACKEND_NO_MEMORY : BACKEND_BROKEN,
                     "the vendor's sparse library failed with status %d in %.60s", (int)status, call);
}

void sparse_start(Gpu *gpu)
{
    if (gpu->sparse)
        return;
    GPU_SPARSE(gpu, hipsparseCreate(&gpu->sparse));
    GPU_SPARSE(gpu, hipsparseSetStream(gpu->sparse, gpu->stream));
}

namespace
{

constexpr auto BY_ROWS = HIPSPARSE_DIRECTION_ROW;
constexpr auto PLAIN = HIPSPARSE_OPERATION_NON_TRANSPOSE;
constexpr auto BY_LEVELS = HIPSPARSE_SOLVE_POLICY_USE_LEVEL;
const double one = 1, zero = 0;

/* What SpMV and ILU have in common. */
struct Vendor {
    Arena arena;
    Gpu *gpu;
    Pattern a;
    int32_t blocks;
    double *values;
    hipsparseMatDescr_t general;
    hipsparseDnVecDescr_t vectors[3]; /* for scalars: in, out and in between */
};

struct VendorSpmv {
    Vendor base;
    hipsparseSpMatDescr_t csr;
    void *buffer;
};

struct VendorTriangle {
    hipsparseMatDescr_t shape;
    bsrsv2Info_t block_analysis;
    hipsparseSpMatDescr_t csr;
    hipsparseSpSVDescr_t scalar_analysis;
    void *buffer;
};

struct VendorIlu {
    Vendor base;
    const double *matrix_values;
    bsrilu02Info_t block_analysis;
    csrilu02Info_t scalar_analysis;
    void *buffer;
    VendorTriangle triangles[2];
    double *between;
};

#define SPARSE(v, call) GPU_SPARSE((v).gpu, call)
#define BSR(v) (v).values, (v).a.row_start, (v).a.column, (v).a.block_size
#define CSR(v) (v).values, (v).a.row_start, (v).a.column

template <class T>
T *create(Backend *backend, const LocalMatrix *a)
{
    auto *object = static_cast<T *>(arena_object(backend, sizeof(T)));
    if (!object)
        return nullptr;
    Vendor &v = object->base;
    v.gpu = gpu_of(backend);
    v.a = a->device;
    v.blocks = pattern_blocks(v.gpu, a->device);
    v.values = a->values;
    sparse_start(v.gpu);
    SPARSE(v, hipsparseCreateMatDescr(&v.general));
    if (v.a.block_size == 1 && v.a.rows)
        for (auto &vector : v.vectors)
            SPARSE(v, hipsparseCreateDnVec(&vector, v.a.rows, DEVICE_ARRAY(&v.arena, double, v.a.rows), HIP_R_64F));
    return object;
}

void destroy(Vendor &v)
{
    if (v.general)
        hipsparseDestroyMatDescr(v.general);
    for (auto vector : v.vectors)
        if (vector)
            hipsparseDestroyDnVec(vector);
    arena_free(&v.arena);
}

void describe_csr(Vendor &v, hipsparseSpMatDescr_t *csr)
{
    SPARSE(v, hipsparseCreateCsr(csr, v.a.rows, v.a.rows, v.blocks, const_cast<int32_t *>(v.a.row_start),
                                 const_cast<int32_t *>(v.a.column), v.values, HIPSPARSE_INDEX_32I, HIPSPARSE_INDEX_32I,
                                 HIPSPARSE_INDEX_BASE_ZERO, HIP_R_64F));
}

void point_vectors(Vendor &v, const double *in, double *out)
{
    SPARSE(v, hipsparseDnVecSetValues(v.vectors[0], const_cast<double *>(in)));
    SPARSE(v, hipsparseDnVecSetValues(v.vectors[1], out));
}

void spmv_destroy(Spmv *opaque)
{
    auto *spmv = reinterpret_cast<VendorSpmv *>(opaque);
    if (spmv && spmv->csr)
        hipsparseDestroySpMat(spmv->csr);
    if (spmv)
        destroy(spmv->base);
}

#define SCALAR_SPMV(p)                                                                                                 \
    (p)->base.gpu->sparse, PLAIN, &one, (p)->csr, (p)->base.vectors[0], &zero, (p)->base.vectors[1], HIP_R_64F,        \
        HIPSPARSE_SPMV_ALG_DEFAULT

Spmv *spmv_create(Backend *backend, const LocalMatrix *a)
{
    auto *spmv = create<VendorSpmv>(backend, a);
    if (spmv && a->host.block_size == 1 && a->host.rows) {
        Vendor &v = spmv->base;
        size_t bytes = 0;
        describe_csr(v, &spmv->csr);
        SPARSE(v, hipsparseSpMV_bufferSize(SCALAR_SPMV(spmv), &bytes));
        spmv->buffer = arena_device(&v.arena, (int64_t)bytes, 1);
        SPARSE(v, hipsparseSpMV_preprocess(SCALAR_SPMV(spmv), spmv->buffer));
    }
    if (backend->failure == BACKEND_OK)
        return reinterpret_cast<Spmv *>(spmv);
    spmv_destroy(reinterpret_cast<Spmv *>(spmv));
    return nullptr;
}

void spmv(Spmv *opaque, const double *x, double *y)
{
    auto *spmv = reinterpret_cast<VendorSpmv *>(opaque);
    Vendor &v = spmv->base;
    if (spmv->csr) {
        point_vectors(v, x, y);
        SPARSE(v, hipsparseSpMV(SCALAR_SPMV(spmv), spmv->buffer));
    } else if (v.a.rows) {
        SPARSE(v, hipsparseDbsrmv(v.gpu->sparse, BY_ROWS, PLAIN, v.a.rows, v.a.rows, v.blocks, &one, v.general, BSR(v),
                                  x, &zero, y));
    }
}

void ilu_destroy(Ilu *opaque)
{
    auto *ilu = reinterpret_cast<VendorIlu *>(opaque);
    if (!ilu)
        return;
    for (VendorTriangle &t : ilu->triangles) {
        if (t.shape)
            hipsparseDestroyMatDescr(t.shape);
        if (t.block_analysis)
            hipsparseDestroyBsrsv2Info(t.block_analysis);
        if (t.csr)
            hipsparseDestroySpMat(t.csr);
        if (t.scalar_analysis)
            hipsparseSpSV_destroyDescr(t.scalar_analysis);
    }
    if (ilu->block_analysis)
        hipsparseDestroyBsrilu02Info(ilu->block_analysis);
    if (ilu->scalar_analysis)
        hipsparseDestroyCsrilu02Info(ilu->scalar_analysis);
    destroy(ilu->base);
}

#define BLOCK_ILU(ilu) v.gpu->sparse, BY_ROWS, v.a.rows, v.blocks, v.general, BSR(v), (ilu)->block_analysis
#define SCALAR_ILU(ilu) v.gpu->sparse, v.a.rows, v.blocks, v.general, CSR(v), (ilu)->scalar_analysis
#define BLOCK_SOLVE v.gpu->sparse, BY_ROWS, PLAIN, v.a.rows, v.blocks
#define SCALAR_SOLVE(t, upper, scale)                                                                                  \
    v.gpu->sparse, PLAIN, scale, (t).csr, v.vectors[(upper) ? 2 : 0], v.vectors[(upper) ? 1 : 2], HIP_R_64F,           \
        HIPSPARSE_SPSV_ALG_DEFAULT, (t).scalar_analysis

void analyse_triangle(Vendor &v, VendorTriangle &t, bool upper)
{
    hipsparseFillMode_t fill = upper ? HIPSPARSE_FILL_MODE_UPPER : HIPSPARSE_FILL_MODE_LOWER;
    hipsparseDiagType_t diagonal = upper ? HIPSPARSE_DIAG_TYPE_NON_UNIT : HIPSPARSE_DIAG_TYPE_UNIT;
    if (v.a.block_size == 1) {
        size_t bytes = 0;
        describe_csr(v, &t.csr);
        SPARSE(v, hipsparseSpMatSetAttribute(t.csr, HIPSPARSE_SPMAT_FILL_MODE, &fill, sizeof fill));
        SPARSE(v, hipsparseSpMatSetAttribute(t.csr, HIPSPARSE_SPMAT_DIAG_TYPE, &diagonal, sizeof diagonal));
        SPARSE(v, hipsparseSpSV_createDescr(&t.scalar_analysis));
        SPARSE(v, hipsparseSpSV_bufferSize(SCALAR_SOLVE(t, upper, &one), &bytes));
        t.buffer = arena_device(&v.arena, (int64_t)bytes, 1);
        SPARSE(v, hipsparseSpSV_analysis(SCALAR_SOLVE(t, upper, &one), t.buffer));
        return;
    }
    int bytes = 0;
    SPARSE(v, hipsparseCreateMatDescr(&t.shape));
    SPARSE(v, hipsparseSetMatFillMode(t.shape, fill));
    SPARSE(v, hipsparseSetMatDiagType(t.shape, diagonal));
    SPARSE(v, hipsparseCreateBsrsv2Info(&t.block_analysis));
    SPARSE(v, hipsparseDbsrsv2_bufferSize(BLOCK_SOLVE, t.shape, BSR(v), t.block_analysis, &bytes));
    t.buffer = arena_device(&v.arena, bytes, 1);
    SPARSE(v, hipsparseDbsrsv2_analysis(BLOCK_SOLVE, t.shape, BSR(v), t.block_analysis, BY_LEVELS, t.buffer));
}

size_t value_bytes(const Vendor &v) { return sizeof(double) * v.blocks * v.a.block_size * v.a.block_size; }

void analyse(VendorIlu *ilu)
{
    Vendor &v = ilu->base;
    int bytes = 0;
    ilu->matrix_values = v.values;
    v.values = static_cast<double *>(arena_upload(&v.arena, v.values, (int64_t)value_bytes(v), 1));
    if (v.a.block_size == 1) {
        SPARSE(v, hipsparseCreateCsrilu02Info(&ilu->scalar_analysis));
        SPARSE(v, hipsparseDcsrilu02_bufferSize(SCALAR_ILU(ilu), &bytes));
        ilu->buffer = arena_device(&v.arena, bytes, 1);
        SPARSE(v, hipsparseDcsrilu02_analysis(SCALAR_ILU(ilu), BY_LEVELS, ilu->buffer));
    } else {
        SPARSE(v, hipsparseCreateBsrilu02Info(&ilu->block_analysis));
        SPARSE(v, hipsparseDbsrilu02_bufferSize(BLOCK_ILU(ilu), &bytes));
        ilu->buffer = arena_device(&v.arena, bytes, 1);
        ilu->between = DEVICE_ARRAY(&v.arena, double, (int64_t)v.a.rows *v.a.block_size);
        SPARSE(v, hipsparseDbsrilu02_analysis(BLOCK_ILU(ilu), BY_LEVELS, ilu->buffer));
    }
    for (const bool upper : {false, true})
        analyse_triangle(v, ilu->triangles[upper], upper);
}

Ilu *ilu_create(Backend *backend, const LocalMatrix *a, const IluSettings *)
{
    auto *ilu = create<VendorIlu>(backend, a);
    if (ilu && a->host.rows)
        analyse(ilu);
    if (backend->failure == BACKEND_OK)
        return reinterpret_cast<Ilu *>(ilu);
    ilu_destroy(reinterpret_cast<Ilu *>(ilu));
    return nullptr;
}

SetupOutcome ilu_factor(Ilu *opaque, int)
{
    auto *ilu = reinterpret_cast<VendorIlu *>(opaque);
    Vendor &v = ilu->base;
    int zero_pivot = -1;
    v.gpu->ops->copy(v.gpu, v.values, ilu->matrix_values, value_bytes(v));
    if (ilu->scalar_analysis) {
        SPARSE(v, hipsparseDcsrilu02(SCALAR_ILU(ilu), BY_LEVELS, ilu->buffer));
        hipsparseXcsrilu02_zeroPivot(v.gpu->sparse, ilu->scalar_analysis, &zero_pivot);
#ifndef __HIPCC__
        /* cuSPARSE's analysis keeps a copy of the values. */
        for (VendorTriangle &t : ilu->triangles)
            SPARSE(v,
                   cusparseSpSV_updateMatrix(v.gpu->sparse, t.scalar_analysis, v.values, CUSPARSE_SPSV_UPDATE_GENERAL));
#endif
    } else if (ilu->block_analysis) {
        SPARSE(v, hipsparseDbsrilu02(BLOCK_ILU(ilu), BY_LEVELS, ilu->buffer));
        hipsparseXbsrilu02_zeroPivot(v.gpu->sparse, ilu->block_analysis, &zero_pivot);
    }
    v.gpu->ops->wait(v.gpu);
    return {zero_pivot, false, 0};
}

void ilu_apply(Ilu *opaque, double scale, const double *r, double *z)
{
    auto *ilu = reinterpret_cast<VendorIlu *>(opaque);
    Vendor &v = ilu->base;
    if (ilu->scalar_analysis)
        point_vectors(v, r, z);
    for (const bool upper : {false, true}) {
        const VendorTriangle &t = ilu->triangles[upper];
        const double *factor = upper ? &one : &scale;
        if (t.block_analysis)
            SPARSE(v, hipsparseDbsrsv2_solve(BLOCK_SOLVE, factor, t.shape, BSR(v), t.block_analysis,
                                             upper ? ilu->between : r, upper ? z : ilu->between, BY_LEVELS, t.buffer));
        else if (t.scalar_analysis)
#if defined(__HIPCC__) && hipsparseVersionMajor < 3
            SPARSE(v, hipsparseSpSV_solve(SCALAR_SOLVE(t, upper, factor), t.buffer));
#else
            SPARSE(v, hipsparseSpSV_solve(SCALAR_SOLVE(t, upper, factor)));
#endif
    }
}

} // namespace

const SparseOps *vendor_sparse_ops()
{
    static const SparseOps ops = {spmv_create, spmv,    spmv_destroy, ilu_create, ilu_factor,
                                  ilu_apply,   nullptr, ilu_destroy,  nullptr,    nullptr};
    return &ops;
}
