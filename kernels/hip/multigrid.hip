/* The GPU's multigrid table: the row kernels and spmv_axpby. */
#include "kernels/aggregation.h"
#include "kernels/hip/spgemm.h"
#include "kernels/hip/wave.h"
#include "kernels/rowwise/multigrid.h"

MULTIGRID_ROW_KERNELS(GPU_ROW_KERNEL)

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
    static const MultigridOps ops = {MULTIGRID_ROW_KERNELS(ROW_KERNEL_ENTRY) gpu_spgemm, gpu_spgemm_numeric, spmv_axpby,
                                     gpu_aggregation_ops};
    return &ops;
}
