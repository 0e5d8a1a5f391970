/* Tensor-product elements: the fused kernel for the common sizes, and one kernel for every other size and task. */
#include "kernels/hip/tensor_fused.h"

constexpr int SHARED_WORKSPACE = 6144;        /* numbers: the 48 KiB that every GPU gives a thread block */
constexpr int64_t GLOBAL_WORKSPACE = 1 << 23; /* numbers in global memory, for elements that are too large for that */
constexpr int MAX_FUSED = 9, NODES_PER_THREAD = 2;

struct Tensor {
    Arena arena;
    Gpu *gpu;
    TensorBasis basis, on_host;
    double *spare;
    int64_t spare_size;
};

DEVICE void work_on(const ThreadGroup *group, const BasisBatch *batch) { basis_of_lanes(group, batch); }
DEVICE void work_on(const ThreadGroup *group, const GeometryBatch *batch) { geometry_of_lanes(group, batch); }
DEVICE void work_on(const ThreadGroup *group, const OperatorBatch *batch) { operator_of_lanes(group, batch); }
DEVICE void work_on(const ThreadGroup *group, const MomentBatch *batch) { moments_of_lanes(group, batch); }

/* Layout: a thread block takes `lanes` elements at a time. Its workspace is in shared memory or, if `spare` is not
 *         NULL, its own part of that.
 * Bytes:  each input and output once; bound by the traffic within the workspace.
 * Sync:   barriers only. */
template <class Batch>
static __global__ void __launch_bounds__(THREADS)
    any_size(TensorBasis basis, Batch batch, int lanes, int workspace, double *spare)
{
    __shared__ double shared[SHARED_WORKSPACE];
    ThreadGroup group = {
        basis, (int)threadIdx.x, THREADS, lanes, spare ? spare + (int64_t)blockIdx.x * workspace : shared, 0, 0};
    for (group.first = (int64_t)blockIdx.x * lanes; group.first < batch.count;
         group.first += (int64_t)gridDim.x * lanes) {
        group.filled = group.lanes = batch.count - group.first < lanes ? (int)(batch.count - group.first) : lanes;
        work_on(&group, &batch);
        __syncthreads();
    }
}

template <class Batch>
static void launch_any_size(Tensor *tensor, const Batch *batch, int fields_at_points)
{
    const int workspace = lane_workspace(&tensor->basis, fields_at_points),
              lanes = std::max(1, SHARED_WORKSPACE / workspace);
    const bool fits = workspace <= SHARED_WORKSPACE;
    const int64_t max_blocks = fits ? 64 * tensor->gpu->multiprocessors : tensor->spare_size / workspace;
    launch(tensor->gpu, any_size<Batch>, std::min(divide_up(batch->count, lanes), max_blocks), THREADS, tensor->basis,
           *batch, lanes, workspace, fits ? nullptr : tensor->spare);
}

static void destroy(Tensor *tensor)
{
    if (tensor)
        arena_free(&tensor->arena);
}

static const double *host_copy(Arena *arena, const double *numbers, int count)
{
    double *copy = HOST_ARRAY(arena, double, count);
    if (copy)
        std::copy_n(numbers, count, copy);
    return copy;
}

static Tensor *create(Backend *backend, const TensorBasis *basis)
{
    Tensor *tensor = static_cast<Tensor *>(arena_object(backend, sizeof(Tensor)));
    if (!tensor)
        return nullptr;
    Arena *arena = &tensor->arena;
    const int entries = basis->points * basis->nodes,
              workspace = lane_workspace(basis, basis->dimension * basis->dimension);
    tensor->gpu = gpu_of(backend);
    tensor->basis = basis_upload(arena, basis);
    tensor->on_host.interpolation = host_copy(arena, basis->interpolation, entries);
    tensor->on_host.gradient = host_copy(arena, basis->gradient, entries);
    if (workspace > SHARED_WORKSPACE) {
        tensor->spare_size = std::min(GLOBAL_WORKSPACE, (int64_t)workspace * 4 * tensor->gpu->multiprocessors);
        tensor->spare = DEVICE_ARRAY(arena, double, tensor->spare_size);
    }
    if (!arena->failed)
        return tensor;
    destroy(tensor);
    return nullptr;
}

/* False if there is no kernel of these sizes. */
template <int D, int P = MAX_FUSED>
static bool apply_fused(Tensor *tensor, const OperatorBatch &batch)
{
    const TensorBasis &basis = tensor->basis;
    if constexpr (P < 2)
        return false;
    else if (basis.dimension == D && basis.nodes == P && basis.points == P)
        launch_fused<FusedShape<D, P, P>>(tensor->gpu, tensor->on_host, batch);
    else if (basis.dimension == D && basis.nodes == P && basis.points == P + 1)
        launch_fused<FusedShape<D, P, P + 1>>(tensor->gpu, tensor->on_host, batch);
    else
        return apply_fused<D, P - 1>(tensor, batch);
    return true;
}

static void apply(Tensor *tensor, const OperatorBatch *batch)
{
    if (!apply_fused<3>(tensor, *batch) && !apply_fused<2>(tensor, *batch))
        launch_any_size(tensor, batch, tensor->basis.dimension);
}

static void basis(Tensor *tensor, const BasisBatch *batch) { launch_any_size(tensor, batch, 0); }

static void geometry(Tensor *tensor, const GeometryBatch *batch)
{
    launch_any_size(tensor, batch, tensor->basis.dimension * tensor->basis.dimension);
}

static void moments(Tensor *tensor, const MomentBatch *batch) { launch_any_size(tensor, batch, 0); }

/* Layout: a thread sums NODES_PER_THREAD nodes side by side, so that it has as many chains of loads in flight.
 * Bytes:  12 for each value summed, and 12 for each node.
 * Sync:   none. */
static __global__ void __launch_bounds__(THREADS) sum_into_nodes(NodeSums sums, const double *__restrict__ of_elements,
                                                                 const double *otherwise, double *__restrict__ out)
{
    constexpr int N = NODES_PER_THREAD, TERMS = 4;
    const int64_t first = (int64_t)blockIdx.x * THREADS * N + threadIdx.x;
    int32_t begin[N], count[N], longest = 0;
    double total[N] = {};
    UNROLLED_FOR (int n = 0; n < N; n++) {
        const int64_t node = first + n * THREADS < sums.nodes ? first + n * THREADS : sums.nodes - 1;
        begin[n] = sums.start[node];
        count[n] = sums.start[node + 1] - begin[n];
        longest = max(longest, count[n]);
    }
    for (int32_t done = 0; done < longest; done += TERMS) {
        int32_t source[N][TERMS];
        UNROLLED_FOR (int n = 0; n < N; n++)
            UNROLLED_FOR (int k = 0; k < TERMS; k++)
                source[n][k] = done + k < count[n] ? sums.source[begin[n] + done + k] : -1;
        UNROLLED_FOR (int n = 0; n < N; n++)
            UNROLLED_FOR (int k = 0; k < TERMS; k++)
                total[n] += source[n][k] >= 0 ? of_elements[source[n][k]] : 0;
    }
    UNROLLED_FOR (int n = 0; n < N; n++) {
        const int64_t node = first + n * THREADS;
        if (node < sums.nodes)
            out[node] = count[n] ? total[n] : (otherwise ? otherwise[node] : 1);
    }
}

static void sum(Backend *backend, const NodeSums *sums, const double *of_elements, const double *otherwise, double *out)
{
    launch(gpu_of(backend), sum_into_nodes, divide_up(sums->nodes, THREADS * NODES_PER_THREAD), THREADS, *sums,
           of_elements, otherwise, out);
}

/* Layout: a thread a row.
 * Bytes:  the matrix twice, and 16 for each node of each element.
 * Sync:   none. */
static __global__ void __launch_bounds__(THREADS) low_order_rows(const LowOrderBatch batch)
{
    const int64_t row = thread_index();
    if (row < batch.sums.nodes)
        low_order_row(&batch, (int32_t)row);
}

static void low_order(Backend *backend, const LowOrderBatch *batch)
{
    launch(gpu_of(backend), low_order_rows, divide_up(batch->sums.nodes, THREADS), THREADS, *batch);
}

const TensorOps *gpu_tensor_ops()
{
    static const TensorOps ops = {create, basis, geometry, apply, moments, sum, low_order, destroy};
    return &ops;
}
