/* The GPU's multigrid table: the row kernels and spmv_axpby. */
#include "kernels/aggregation.h"
#include "kernels/batch.h"
#include "kernels/hip/spgemm.h"
#include "kernels/hip/wave.h"
#include "kernels/rowwise/multigrid.h"

MULTIGRID_ROW_KERNELS(GPU_ROW_KERNEL)
MULTIGRID_LANE_KERNELS(GPU_LANE_KERNEL)

/* A thread block's entries, and among them those of a lane's row. */
struct RowRange {
    int lane;
    bool has_row;
    int32_t row, first, nnz, begin, end;

    __device__ RowRange(const Csr &m, int32_t block, int lanes_log)
    {
        const int32_t first_row = block * (THREADS >> lanes_log);
        const int rows = min(THREADS >> lanes_log, m.rows - first_row);
        lane = threadIdx.x & ((1 << lanes_log) - 1);
        has_row = (int)threadIdx.x >> lanes_log < rows;
        row = first_row + (has_row ? threadIdx.x >> lanes_log : 0);
        first = m.start[first_row];
        nnz = m.start[first_row + rows] - first;
        begin = m.start[row] - first;
        end = has_row ? m.start[row + 1] - first : 0;
    }
};

/* Layout: a thread block takes THREADS >> lanes_log rows. It reads their entries in the order in which they are stored,
 *         a tile at a time, and leaves the products in shared memory, where each row's lanes add them up.
 * Bytes:  8 an entry in fp32, and up to 32 a row; bound by bandwidth, or on small levels by latency.
 * Sync:   two barriers a tile. */
template <class T, int STRIPS>
static __global__ void __launch_bounds__(THREADS)
    spmv_axpby_kernel(Csr m, const T *values, const float *remainder, int lanes_log, SpmvArgs s)
{
    __shared__ double products[THREADS * STRIPS];
    const int lanes = 1 << lanes_log;
    const auto [lane, has_row, row, first, nnz, begin, end] = RowRange(m, blockIdx.x, lanes_log);
    const double own = axpby_terms(&s, remainder, row);
    double sum = 0;
    for (int32_t done = 0; done < nnz; done += THREADS * STRIPS) {
        int32_t column[STRIPS];
        T value[STRIPS];
        UNROLLED_FOR (int strip = 0; strip < STRIPS; strip++) {
            const int32_t at = first + min(done + strip * THREADS + (int)threadIdx.x, nnz - 1);
            column[strip] = load_once(&m.column[at]);
            value[strip] = load_once(&values[at]);
        }
        if (done)
            __syncthreads();
        UNROLLED_FOR (int strip = 0; strip < STRIPS; strip++)
            products[strip * THREADS + threadIdx.x] = value[strip] * s.x[column[strip]];
        __syncthreads();
        const int stop = min(end - done, THREADS * STRIPS);
        for (int at = max(begin - done, 0) + lane; at < stop; at += lanes)
            sum += products[at];
    }
    sum = lanes_sum(sum, lanes);
    if (has_row && lane == 0)
        s.out[row] = own + s.gamma * sum;
}

constexpr int FEW_STRIPS = 4, MANY_STRIPS = 8, VECTORS_AT_ONCE = 8;

/* The same for VECTORS_AT_ONCE vectors of a batch, with the same order of sums. Shared memory holds a tile's entries,
 * and each row's lanes multiply them. Neighbouring thread blocks take the same rows, which they then find in the cache.
 */
template <class T>
static __global__ void __launch_bounds__(THREADS)
    spmm_axpby_kernel(Csr m, const T *values, const float *remainder, int lanes_log, int tile, const SpmmArgs s)
{
    __shared__ int32_t column[THREADS * MANY_STRIPS];
    __shared__ T value[THREADS * MANY_STRIPS];
    const int passes = (s.vectors.count + VECTORS_AT_ONCE - 1) / VECTORS_AT_ONCE;
    const int first_vector = blockIdx.x % passes * VECTORS_AT_ONCE;
    const RowRange range(m, blockIdx.x / passes, lanes_log);
    const double *x[VECTORS_AT_ONCE];
    double sum[VECTORS_AT_ONCE] = {};
    UNROLLED_FOR (int c = 0; c < VECTORS_AT_ONCE; c++)
        x[c] = s.vectors.in[min(first_vector + c, s.vectors.count - 1)];
    for (int32_t done = 0; done < range.nnz; done += tile) {
        if (done)
            __syncthreads();
        UNROLLED_FOR (int strip = 0; strip < MANY_STRIPS; strip++) {
            const int at = strip * THREADS + threadIdx.x;
            if (at < min(tile, range.nnz - done)) {
                column[at] = m.column[range.first + done + at];
                value[at] = values[range.first + done + at];
            }
        }
        __syncthreads();
        const int stop = min(range.end - done, tile);
        for (int at = max(range.begin - done, 0) + range.lane; at < stop; at += 1 << lanes_log)
            UNROLLED_FOR (int c = 0; c < VECTORS_AT_ONCE; c++)
                sum[c] += multiply_unfused(value[at], x[c][column[at]]);
    }
    double own[VECTORS_AT_ONCE];
    UNROLLED_FOR (int c = 0; c < VECTORS_AT_ONCE; c++) {
        const SpmvArgs one = {x[c], s.b[min(first_vector + c, s.vectors.count - 1)], s.alpha, s.beta, s.gamma, nullptr};
        own[c] = axpby_terms(&one, remainder, range.row);
    }
    UNROLLED_FOR (int c = 0; c < VECTORS_AT_ONCE; c++) {
        sum[c] = lanes_sum(sum[c], 1 << lanes_log);
        if (range.has_row && range.lane == 0 && first_vector + c < s.vectors.count)
            s.vectors.out[first_vector + c][range.row] = own[c] + s.gamma * sum[c];
    }
}

struct RowLayout {
    int lanes_log, strips;
    int64_t blocks;
};

/* Most blocks should need one tile; a small level gets more lanes per row, to fill the GPU. */
static RowLayout layout_of(const Gpu *gpu, const Csr &m)
{
    const double block_entries = THREADS * (double)m.nnz / std::max(m.rows, 1);
    int lanes_log = 0;
    while (2 << lanes_log <= gpu->wave &&
           (block_entries > (7.2 * THREADS * (1 << lanes_log)) ||
            (block_entries > (THREADS << lanes_log) && (int64_t)m.rows << lanes_log < THREADS * gpu->multiprocessors)))
        lanes_log++;
    return {lanes_log, block_entries < 3.6 * (THREADS << lanes_log) ? FEW_STRIPS : MANY_STRIPS,
            divide_up(m.rows, THREADS >> lanes_log)};
}

template <class T>
static void launch_spmv_axpby(Gpu *gpu, const ScaledCsr *m, const SpmvArgs *s)
{
    const RowLayout layout = layout_of(gpu, m->m);
    launch(gpu, layout.strips == FEW_STRIPS ? spmv_axpby_kernel<T, FEW_STRIPS> : spmv_axpby_kernel<T, MANY_STRIPS>,
           layout.blocks, THREADS, m->m, static_cast<const T *>(m->values), m->remainder, layout.lanes_log, *s);
}

static void spmv_axpby(Backend *backend, const ScaledCsr *m, const SpmvArgs *s)
{
    (m->fp32 ? launch_spmv_axpby<float> : launch_spmv_axpby<double>)(gpu_of(backend), m, s);
}

template <class T>
static void launch_spmm_axpby(Gpu *gpu, const ScaledCsr *m, const SpmmArgs *s)
{
    const RowLayout layout = layout_of(gpu, m->m);
    launch(gpu, spmm_axpby_kernel<T>, layout.blocks * divide_up(s->vectors.count, VECTORS_AT_ONCE), THREADS, m->m,
           static_cast<const T *>(m->values), m->remainder, layout.lanes_log, layout.strips * THREADS, *s);
}

void gpu_spmm_axpby(Backend *backend, const ScaledCsr *m, const SpmmArgs *s)
{
    (m->fp32 ? launch_spmm_axpby<float> : launch_spmm_axpby<double>)(gpu_of(backend), m, s);
}

const MultigridOps *gpu_multigrid_ops()
{
    static const MultigridOps ops = {MULTIGRID_KERNELS(ROW_KERNEL_ENTRY) gpu_spgemm, gpu_spgemm_numeric, spmv_axpby,
                                     gpu_aggregation_ops};
    return &ops;
}
