/* The GPU's multigrid table: the row kernels, the prefix sum, and spmv_axpby. */
#include "kernels/hip/wave.h"
#include "kernels/rowwise/multigrid.h"

MULTIGRID_ROW_KERNELS(GPU_ROW_KERNEL)

/* Layout: each thread block takes one range of the numbers. The first kernel sums the ranges; in the second, a block
 *         adds up those before its own, and walks through that. Bytes: 12 a number. Sync: barriers. */
static __global__ void __launch_bounds__(THREADS)
    sum_ranges(int32_t count, int64_t range, const int32_t *numbers, int64_t *sums)
{
    __shared__ int64_t workspace[THREADS];
    const int64_t first = blockIdx.x * range;
    int64_t own = 0, total;
    for (int64_t i = first + threadIdx.x; i < first + range && i < count; i += THREADS)
        own += numbers[i];
    block_exclusive_scan(own, workspace, &total);
    if (threadIdx.x == 0)
        sums[blockIdx.x] = total;
}

static __global__ void __launch_bounds__(THREADS)
    scan_ranges(int32_t count, int64_t range, int32_t *numbers, int64_t *sums)
{
    __shared__ int64_t workspace[THREADS];
    int64_t own = 0, before, total;
    for (unsigned earlier = threadIdx.x; earlier < blockIdx.x; earlier += THREADS)
        own += sums[earlier];
    block_exclusive_scan(own, workspace, &before);
    for (int64_t first = blockIdx.x * range; first < (blockIdx.x + 1) * range; first += THREADS, before += total) {
        const int64_t i = first + threadIdx.x;
        const int64_t sum = before + block_exclusive_scan<int64_t>(i < count ? numbers[i] : 0, workspace, &total);
        if (i <= count)
            numbers[i] = (int32_t)sum;
        if (i == count)
            sums[gridDim.x] = sum;
    }
}

static int64_t scan(Backend *backend, int32_t count, int32_t *numbers)
{
    Gpu *gpu = gpu_of(backend);
    int64_t *sums = reinterpret_cast<int64_t *>(gpu->partial_sums), total = 0;
    const int64_t tiles = divide_up((int64_t)count + 1, THREADS);
    const int64_t tiles_in_range = divide_up(tiles, 2 * gpu->reduction_blocks),
                  blocks = divide_up(tiles, tiles_in_range);
    launch(gpu, sum_ranges, blocks, THREADS, count, tiles_in_range * THREADS, numbers, sums);
    launch(gpu, scan_ranges, blocks, THREADS, count, tiles_in_range * THREADS, numbers, sums);
    gpu->ops->copy(gpu, &total, sums + blocks, sizeof total);
    gpu->ops->wait(gpu);
    return gpu->failure == BACKEND_OK ? total : 0;
}

/* Layout: a thread block takes THREADS >> lanes_log rows. It reads their entries in the order in which they are stored,
 *         a tile at a time, and leaves the products in shared memory, where each row's lanes add them up.
 * Bytes:  8 an entry in fp32, and up to 32 a row; bound by bandwidth, or on small levels by latency.
 * Sync:   two barriers a tile. */
template <class T, int STRIPS>
static __global__ void __launch_bounds__(THREADS)
    spmv_axpby_kernel(Csr m, const T *values, const float *remainder, int lanes_log, SpmvArgs s)
{
    __shared__ double products[THREADS * STRIPS];
    const int lanes = 1 << lanes_log, lane = threadIdx.x & (lanes - 1);
    const int32_t first_row = blockIdx.x * (THREADS >> lanes_log);
    const int rows = min(THREADS >> lanes_log, m.rows - first_row);
    const bool has_row = (int)threadIdx.x >> lanes_log < rows;
    const int32_t row = first_row + (has_row ? threadIdx.x >> lanes_log : 0);
    const int32_t first = m.start[first_row], nnz = m.start[first_row + rows] - first;
    const int32_t begin = m.start[row] - first, end = has_row ? m.start[row + 1] - first : 0;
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

template <class T>
static void launch_spmv_axpby(Gpu *gpu, const ScaledCsr *m, const SpmvArgs *s)
{
    /* Most blocks should need one tile; a small level gets more lanes per row, to fill the GPU. */
    const double block_entries = THREADS * (double)m->m.nnz / std::max(m->m.rows, 1);
    int lanes_log = 0;
    while (2 << lanes_log <= gpu->wave && (block_entries > (7.2 * THREADS * (1 << lanes_log)) ||
                                           (block_entries > (THREADS << lanes_log) &&
                                            (int64_t)m->m.rows << lanes_log < THREADS * gpu->multiprocessors)))
        lanes_log++;
    const bool few = block_entries < 3.6 * (THREADS << lanes_log);
    launch(gpu, few ? spmv_axpby_kernel<T, 4> : spmv_axpby_kernel<T, 8>, divide_up(m->m.rows, THREADS >> lanes_log),
           THREADS, m->m, static_cast<const T *>(m->values), m->remainder, lanes_log, *s);
}

static void spmv_axpby(Backend *backend, const ScaledCsr *m, const SpmvArgs *s)
{
    (m->fp32 ? launch_spmv_axpby<float> : launch_spmv_axpby<double>)(gpu_of(backend), m, s);
}

const MultigridOps *gpu_multigrid_ops()
{
    static const MultigridOps ops = {MULTIGRID_ROW_KERNELS(ROW_KERNEL_ENTRY) scan, gpu_spgemm_symbolic,
                                     gpu_spgemm_numeric, spmv_axpby};
    return &ops;
}
