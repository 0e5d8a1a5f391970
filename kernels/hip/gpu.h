/* The GPU back end's state, and its parts. Everything is queued on one stream. */
#ifndef KERNELS_HIP_GPU_H
#define KERNELS_HIP_GPU_H

/* First, since it defines what marks a function for the device. */
#include "kernels/hip/vendor_names.h"

#include "kernels/arena.h"
#include "kernels/arithmetic.h"

#include <algorithm>
#include <type_traits>

#define DEVICE static __device__ __forceinline__

constexpr int THREADS = 256;
constexpr int ROW_LANES = 8; /* see rowwise/lanes.h */

/* In a grid whose thread blocks have THREADS threads. */
DEVICE int64_t thread_index() { return (int64_t)blockIdx.x * THREADS + threadIdx.x; }

/* What kernels report to the host. All zeros means nothing to report. */
struct KernelStatus {
    unsigned long long first_complement; /* ~position of the first bad item, so that atomicMax finds it */
    unsigned long long largest_bits;     /* non-negative doubles order as their bits do */
    int exceeds_fp32;
};

struct Gpu : Backend {
    hipStream_t stream;
    hipEvent_t event, started, ended;
    hipsparseHandle_t sparse;     /* made on first use */
    struct DenseLibraries *dense; /* likewise */
    void (*close_dense)(Gpu *);
    int wave, multiprocessors;
    bool capturing, captures_cooperative;
    uint64_t cooperative_launches;
    Arena arena;
    int reduction_blocks;
    double *partial_sums;
    unsigned *finished_blocks;
    KernelStatus *status, *host_status;
};

static inline Gpu *gpu_of(Backend *backend) { return static_cast<Gpu *>(backend); }

/* False, with the failure kept, unless `error` is success. */
bool gpu_ok(Gpu *gpu, hipError_t error, const char *doing);
#define GPU_OK(gpu, call) gpu_ok(gpu, call, #call)

/* Fails now, and not in the first solve, unless this build has code for the card and the width of its wavefronts. */
void check_device_code(Gpu *gpu, const hipDeviceProp_t &card);

/* Makes the handle of hipSPARSE, unless it exists. */
void sparse_start(Gpu *gpu);
void sparse_ok(Gpu *gpu, hipsparseStatus_t status, const char *call);
/* After a failure, nothing more is called. */
#define GPU_SPARSE(gpu, call) ((gpu)->failure == BACKEND_OK ? sparse_ok(gpu, call, #call) : (void)0)

void kernel_status_clear(Gpu *gpu);
/* The status after check_finite, or after a set-up. Both synchronise. */
FiniteCheck finite_check_fetch(Gpu *gpu);
SetupOutcome setup_outcome_fetch(Gpu *gpu);

static inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

/* Synchronises. */
static inline int32_t pattern_blocks(Gpu *gpu, const Pattern &on_device)
{
    int32_t blocks = 0;
    gpu->ops->copy(gpu, &blocks, on_device.row_start + on_device.rows, sizeof blocks);
    gpu->ops->wait(gpu);
    return blocks;
}

template <class T>
T *upload(Arena *arena, const T *host, int64_t count)
{
    return static_cast<T *>(arena_upload(arena, host, count, sizeof(T)));
}

template <class... Parameters, class... Arguments>
void launch(Gpu *gpu, void (*kernel)(Parameters...), int64_t blocks, int threads, Arguments... arguments)
{
    if (blocks == 0 || gpu->failure != BACKEND_OK)
        return;
    hipLaunchKernelGGL(kernel, (unsigned)blocks, threads, 0, gpu->stream, arguments...);
    gpu_ok(gpu, hipGetLastError(), "a kernel launch");
}

/* Calls `body` with the block size as a constant, where it is 1 to 8, and otherwise with the constant 0. */
template <int B = 8, class Body>
auto with_block_size(int size, Body body)
{
    if constexpr (B == 0)
        return body(std::integral_constant<int, 0>());
    else
        return size == B ? body(std::integral_constant<int, B>()) : with_block_size<B - 1>(size, body);
}

/* Launches row_NAME of kernels/rowwise. Layout: LANES threads for each row. Sync: none but its own. */
#define GPU_KERNEL_ON_ROWS(name, Arguments, LANES)                                                                     \
    static __global__ void __launch_bounds__(THREADS) name##_kernel(int32_t count, const Arguments arguments)          \
    {                                                                                                                  \
        const int64_t i = thread_index() / (LANES);                                                                    \
        if (i < count)                                                                                                 \
            row_##name(&arguments, (int32_t)i);                                                                        \
    }                                                                                                                  \
    static void name(Backend *backend, int32_t count, const Arguments *arguments)                                      \
    {                                                                                                                  \
        launch(gpu_of(backend), name##_kernel, divide_up(count, THREADS / (LANES)), THREADS, count, *arguments);       \
    }
#define GPU_ROW_KERNEL(name, Arguments) GPU_KERNEL_ON_ROWS(name, Arguments, 1)
#define GPU_LANE_KERNEL(name, Arguments) GPU_KERNEL_ON_ROWS(name, Arguments, ROW_LANES)

void gpu_gather(Backend *, const GatherMap *, const void *from, bool from_fp32, double *to);
void gpu_scatter(Backend *, const GatherMap *, const double *from, double *to);
void gpu_scale_diagonal(Backend *, const LocalMatrix *a, int width, double factor);
FiniteCheck gpu_check_finite(Backend *, const void *numbers, bool fp32, int64_t count);
void gpu_combine(Backend *, int64_t n, const Combination *, double *scalars);
void gpu_multi_dot(Backend *, int64_t n, const Basis *, const double *w, double *dots);
void gpu_multi_axpy(Backend *, int64_t n, const Basis *, double sign, const double *weights, double *w, double *square);
constexpr int MAX_SUMS = 8; /* in one reduction */

Spmv *gpu_spmv_create(Backend *, const LocalMatrix *a);
void gpu_spmv(Spmv *, const double *x, double *y);
void gpu_spmv_destroy(Spmv *);

Ilu *gpu_ilu_create(Backend *, const LocalMatrix *a, const IluSettings *);
SetupOutcome gpu_ilu_factor(Ilu *, int sweeps);
void gpu_ilu_apply(Ilu *, double scale, const double *r, double *z);
void gpu_ilu_left(Ilu *, const double *r, double *out);
void gpu_ilu_eisenstat(Ilu *, const double *v, double *t, double *w);
bool gpu_ilu_stalled(Ilu *);
void gpu_ilu_destroy(Ilu *);

BlockInverse *gpu_blocks_create(Backend *, const LocalMatrix *a, int32_t count, const int32_t *start, bool fp32);
SetupOutcome gpu_blocks_invert(BlockInverse *);
void gpu_blocks_apply(BlockInverse *, const double *r, double *z);
void gpu_blocks_destroy(BlockInverse *);

const MultigridOps *gpu_multigrid_ops();
const ResidualOps *gpu_residual_ops();
const AssemblyOps *gpu_assembly_ops();
const PrimitiveOps *gpu_primitive_ops();

const SparseOps *vendor_sparse_ops();

#endif
