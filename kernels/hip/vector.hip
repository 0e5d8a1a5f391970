/* Vector kernels. All are bound by bandwidth: a thread has several loads in flight before it uses the first. */
#include "kernels/hip/wave.h"

constexpr int IN_FLIGHT = 4, TILE = THREADS * IN_FLIGHT;

template <int N>
struct Reduction {
    double *partial_sums;
    unsigned *finished_blocks;
    double *out[N]; /* NULL for a sum that nobody wants */
};

template <int N>
static Reduction<N> reduction_on(Gpu *gpu)
{
    static_assert(N <= MOST_SUMS);
    return {gpu->partial_sums, gpu->finished_blocks, {}};
}

static int64_t blocks_for(const Gpu *gpu, int64_t n)
{
    return std::clamp<int64_t>(divide_up(n, TILE), 1, gpu->reduction_blocks);
}

/* Leaves the thread block's sums with thread 0. */
template <int N>
DEVICE void block_sums(double (&sum)[N])
{
    __shared__ double of_wave[N][THREADS / 32];
    UNROLL for (int s = 0; s < N; s++)
    {
        sum[s] = lanes_sum(sum[s], WAVE);
        if (lane_id() == 0)
            of_wave[s][threadIdx.x / WAVE] = sum[s];
    }
    __syncthreads();
    if (threadIdx.x == 0)
        UNROLL for (int s = 0; s < N; s++) for (int wave = 1; wave < THREADS / WAVE; wave++) sum[s] += of_wave[s][wave];
}

/* Sync: whichever block finishes last adds the blocks' sums, in the order of the blocks. */
template <int N>
DEVICE void grid_sums(double (&sum)[N], const Reduction<N> &reduction)
{
    __shared__ bool is_last;
    block_sums(sum);
    if (threadIdx.x == 0) {
        UNROLL for (int s = 0; s < N; s++) post(&reduction.partial_sums[s * gridDim.x + blockIdx.x], sum[s]);
        __threadfence();
        is_last = atomicInc(reduction.finished_blocks, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last)
        return;
    UNROLL for (int s = 0; s < N; s++) sum[s] = 0;
    for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS)
        UNROLL for (int s = 0; s < N; s++) sum[s] += peek(&reduction.partial_sums[s * gridDim.x + block]);
    block_sums(sum);
    UNROLL for (int s = 0; s < N; s++) if (threadIdx.x == 0 && reduction.out[s]) * reduction.out[s] = sum[s];
}

#define FOR_EACH_TILE(at, n)                                                                                           \
    for (int64_t at = (int64_t)blockIdx.x * TILE + threadIdx.x; at < (n); at += (int64_t)gridDim.x * TILE)

/* This thread's numbers of a tile; zeros past the end, or if there is no vector. */
DEVICE void load_tile(const double *vector, int64_t at, int64_t n, double (&numbers)[IN_FLIGHT])
{
    UNROLL for (int u = 0; u < IN_FLIGHT; u++) numbers[u] =
        vector && at + u * THREADS < n ? vector[at + u * THREADS] : 0;
}

DEVICE void store_tile(double *vector, int64_t at, int64_t n, const double (&numbers)[IN_FLIGHT])
{
    UNROLL for (int u = 0; u < IN_FLIGHT; u++) if (vector && at + u * THREADS < n) vector[at + u * THREADS] =
        numbers[u];
}

static __global__ void __launch_bounds__(THREADS, 4)
    combine(int64_t n, Combination job, const double *scalars, Reduction<MOST_DOTS> reduction)
{
    double c[MOST_TERMS], dots[MOST_DOTS] = {};
    UNROLL for (int t = 0; t < MOST_TERMS; t++) c[t] =
        job.terms[t].vector ? coefficient_value(job.terms[t].coefficient, scalars) : 0;
    FOR_EACH_TILE(at, n)
    {
        double v[MOST_TERMS][IN_FLIGHT], with[MOST_DOTS][IN_FLIGHT], sum[IN_FLIGHT] = {};
        UNROLL for (int t = 0; t < MOST_TERMS; t++) load_tile(c[t] != 0 ? job.terms[t].vector : nullptr, at, n, v[t]);
        UNROLL for (int d = 0; d < MOST_DOTS; d++) load_tile(job.dots[d].with, at, n, with[d]);
        UNROLL for (int u = 0; u < IN_FLIGHT; u++)
        {
            UNROLL for (int t = 0; t < MOST_TERMS; t++) sum[u] += c[t] * v[t][u];
            UNROLL for (int d = 0; d < MOST_DOTS; d++) dots[d] += sum[u] * (job.dots[d].with ? with[d][u] : sum[u]);
        }
        store_tile(job.out, at, n, sum);
    }
    if (job.dots[0].slot)
        grid_sums(dots, reduction);
}

void gpu_combine(Backend *backend, int64_t n, const Combination *combination, double *scalars)
{
    Gpu *gpu = gpu_of(backend);
    auto reduction = reduction_on<MOST_DOTS>(gpu);
    for (int d = 0; d < MOST_DOTS && combination->dots[d].slot; d++)
        reduction.out[d] = scalars + combination->dots[d].slot;
    launch(gpu, combine, blocks_for(gpu, n), THREADS, n, *combination, scalars, reduction);
}

static __global__ void __launch_bounds__(THREADS)
    project(int64_t n, Basis basis, const double *w, Reduction<MOST_SUMS> reduction)
{
    double dots[MOST_SUMS] = {};
    FOR_EACH_TILE(at, n)
    {
        double own[IN_FLIGHT], v[MOST_SUMS][IN_FLIGHT];
        load_tile(w, at, n, own);
        UNROLL for (int k = 0; k < MOST_SUMS; k++)
            load_tile(k < basis.count ? basis.first + k * basis.stride : nullptr, at, n, v[k]);
        UNROLL for (int k = 0; k < MOST_SUMS; k++) UNROLL for (int u = 0; u < IN_FLIGHT; u++) dots[k] +=
            v[k][u] * own[u];
    }
    grid_sums(dots, reduction);
}

void gpu_project(Backend *backend, int64_t n, const Basis *basis, const double *w, double *dots)
{
    Gpu *gpu = gpu_of(backend);
    for (int first = 0; first < basis->count; first += MOST_SUMS) {
        const Basis part = {basis->first + first * basis->stride, basis->stride,
                            std::min(MOST_SUMS, basis->count - first)};
        auto reduction = reduction_on<MOST_SUMS>(gpu);
        for (int k = 0; k < part.count; k++)
            reduction.out[k] = dots + first + k;
        launch(gpu, project, blocks_for(gpu, n), THREADS, n, part, w, reduction);
    }
}

static __global__ void __launch_bounds__(THREADS)
    expand(int64_t n, Basis basis, double sign, const double *weights, double *w, Reduction<1> reduction)
{
    double square[1] = {};
    FOR_EACH_TILE(at, n)
    {
        double sum[IN_FLIGHT];
        load_tile(w, at, n, sum);
#pragma unroll 2
        for (int k = 0; k < basis.count; k++) {
            double v[IN_FLIGHT];
            load_tile(basis.first + k * basis.stride, at, n, v);
            UNROLL for (int u = 0; u < IN_FLIGHT; u++) sum[u] += sign * weights[k] * v[u];
        }
        UNROLL for (int u = 0; u < IN_FLIGHT; u++) square[0] += sum[u] * sum[u];
        store_tile(w, at, n, sum);
    }
    grid_sums(square, reduction);
}

void gpu_expand(Backend *backend, int64_t n, const Basis *basis, double sign, const double *weights, double *w,
                double *square)
{
    Gpu *gpu = gpu_of(backend);
    auto reduction = reduction_on<1>(gpu);
    reduction.out[0] = square;
    launch(gpu, expand, blocks_for(gpu, n), THREADS, n, *basis, sign, weights, w, reduction);
}

static __global__ void __launch_bounds__(THREADS) survey(const void *numbers, bool fp32, int64_t n, Findings *findings)
{
    double largest = 0;
    int64_t first_bad = -1;
    FOR_EACH_TILE(at, n)
    {
        double v[IN_FLIGHT];
        UNROLL for (int u = 0; u < IN_FLIGHT; u++) v[u] =
            at + u * THREADS < n ? fabs(number_at(numbers, fp32, at + u * THREADS)) : 0;
        UNROLL for (int u = 0; u < IN_FLIGHT; u++)
        {
            largest = fmax(largest, v[u]);
            if (!(v[u] <= DBL_MAX) && first_bad < 0)
                first_bad = at + u * THREADS;
        }
    }
    if (first_bad >= 0)
        found_at(findings, first_bad);
    found_size(findings, largest);
}

Survey gpu_survey(Backend *backend, const void *numbers, bool fp32, int64_t count)
{
    Gpu *gpu = gpu_of(backend);
    findings_clear(gpu);
    launch(gpu, survey, 2 * blocks_for(gpu, count), THREADS, numbers, fp32, count, gpu->findings);
    const SetupOutcome found = findings_fetch(gpu);
    return {found.singular, found.last_change};
}

static __global__ void __launch_bounds__(THREADS) gather(GatherMap map, const void *from, bool fp32, double *to)
{
    const int64_t n = map.count * map.width, first = (int64_t)blockIdx.x * TILE, first_item = first / map.width;
    const unsigned offset = (unsigned)(first - first_item * map.width) + threadIdx.x;
    double numbers[IN_FLIGHT];
    UNROLL for (unsigned u = 0; u < IN_FLIGHT; u++)
    {
        const unsigned at = offset + u * THREADS;
        const int64_t item = first_item + at / map.width;
        numbers[u] = item < map.count ? gathered(&map, from, fp32, item, (int)(at % map.width)) : 0;
    }
    store_tile(to, first + threadIdx.x, n, numbers);
}

void gpu_gather(Backend *backend, const GatherMap *map, const void *from, bool from_fp32, double *to)
{
    const int64_t n = map->count * map->width;
    if (map->source || map->transposed_side || from_fp32)
        launch(gpu_of(backend), gather, divide_up(n, TILE), THREADS, *map, from, from_fp32, to);
    else
        backend->ops->copy(backend, to, from, n * sizeof(double));
}
