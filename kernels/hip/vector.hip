/* Vector kernels. All are bound by bandwidth: a thread has several loads in flight before it uses the first. */
#include "kernels/hip/wave.h"
#include "kernels/vector_arithmetic.h"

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
    static_assert(N <= MAX_SUMS);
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
    UNROLLED_FOR (int s = 0; s < N; s++) {
        sum[s] = lanes_sum(sum[s], WAVE);
        if (lane_id() == 0)
            of_wave[s][threadIdx.x / WAVE] = sum[s];
    }
    __syncthreads();
    if (threadIdx.x == 0)
        UNROLLED_FOR (int s = 0; s < N; s++)
            for (int wave = 1; wave < THREADS / WAVE; wave++)
                sum[s] += of_wave[s][wave];
}

/* Sync: whichever block finishes last adds the blocks' sums, in the order of the blocks. */
template <int N>
DEVICE void grid_sums(double (&sum)[N], const Reduction<N> &reduction)
{
    __shared__ bool is_last;
    block_sums(sum);
    if (threadIdx.x == 0) {
        UNROLLED_FOR (int s = 0; s < N; s++)
            store_relaxed(&reduction.partial_sums[s * gridDim.x + blockIdx.x], sum[s]);
        __threadfence();
        is_last = atomicInc(reduction.finished_blocks, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last)
        return;
    UNROLLED_FOR (int s = 0; s < N; s++)
        sum[s] = 0;
    for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS)
        UNROLLED_FOR (int s = 0; s < N; s++)
            sum[s] += load_relaxed(&reduction.partial_sums[s * gridDim.x + block]);
    block_sums(sum);
    UNROLLED_FOR (int s = 0; s < N; s++)
        if (threadIdx.x == 0 && reduction.out[s])
            *reduction.out[s] = sum[s];
}

#define FOR_EACH_TILE(at, n)                                                                                           \
    for (int64_t at = (int64_t)blockIdx.x * TILE + threadIdx.x; at < (n); at += (int64_t)gridDim.x * TILE)

/* The kernels' numbers T are double or Complex. A reduction takes each part as a sum of its own. */
template <class T>
constexpr int PARTS = sizeof(T) / sizeof(double);

DEVICE void add_product(double &sum, double a, double b) { sum += a * b; }
DEVICE void add_product(Complex &sum, Complex a, Complex b)
{
    const Complex product = complex_times(a, b);
    sum = {sum.re + product.re, sum.im + product.im};
}

DEVICE void add_dot(double *parts, double a, double b) { parts[0] += a * b; }
DEVICE void add_dot(double *parts, Complex a, Complex b)
{
    parts[0] += a.re * b.re + a.im * b.im;
    parts[1] += a.re * b.im - a.im * b.re;
}

DEVICE double scaled(double factor, double a) { return factor * a; }
DEVICE Complex scaled(double factor, Complex a) { return {factor * a.re, factor * a.im}; }
DEVICE bool is_zero(double a) { return a == 0; }
DEVICE bool is_zero(Complex a) { return a.re == 0 && a.im == 0; }
DEVICE double value_of(Coefficient c, const double *scalars) { return coefficient_value(c, scalars); }
DEVICE Complex value_of(Coefficient c, const Complex *scalars) { return complex_coefficient_value(c, scalars); }

/* This thread's numbers of a tile; zeros past the end, or if there is no vector. */
template <class T>
DEVICE void load_tile(const double *vector, int64_t at, int64_t n, T (&numbers)[IN_FLIGHT])
{
    UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++)
        numbers[u] = vector && at + u * THREADS < n ? T(((const T *)vector)[at + u * THREADS]) : T{};
}

template <class T>
DEVICE void store_tile(double *vector, int64_t at, int64_t n, const T (&numbers)[IN_FLIGHT])
{
    UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++)
        if (vector && at + u * THREADS < n)
            ((T *)vector)[at + u * THREADS] = numbers[u];
}

template <class T>
static __global__ void __launch_bounds__(THREADS, 4 / PARTS<T>)
    combine(int64_t n, Combination job, const T *scalars, Reduction<MAX_DOTS * PARTS<T>> reduction)
{
    if (job.skip_slot && !is_zero(scalars[job.skip_slot]))
        return;
    T c[MAX_TERMS];
    double dots[MAX_DOTS * PARTS<T>] = {};
    UNROLLED_FOR (int t = 0; t < MAX_TERMS; t++)
        c[t] = job.terms[t].vector ? value_of(job.terms[t].coefficient, scalars) : T{};
    FOR_EACH_TILE (at, n) {
        T v[MAX_TERMS][IN_FLIGHT], with[MAX_DOTS][IN_FLIGHT], sum[IN_FLIGHT] = {};
        UNROLLED_FOR (int t = 0; t < MAX_TERMS; t++)
            load_tile(is_zero(c[t]) ? nullptr : job.terms[t].vector, at, n, v[t]);
        UNROLLED_FOR (int d = 0; d < MAX_DOTS; d++)
            load_tile(job.dots[d].with, at, n, with[d]);
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
            UNROLLED_FOR (int t = 0; t < MAX_TERMS; t++)
                add_product(sum[u], c[t], v[t][u]);
            UNROLLED_FOR (int d = 0; d < MAX_DOTS; d++)
                add_dot(&dots[d * PARTS<T>], job.dots[d].with ? T(with[d][u]) : T(sum[u]), sum[u]);
        }
        store_tile(job.out, at, n, sum);
    }
    if constexpr (PARTS<T> == 2) {
        UNROLLED_FOR (int d = 0; d < MAX_DOTS; d++)
            dots[2 * d + 1] *= job.conjugate_dots ? -1 : 1;
    }
    if (job.dots[0].slot)
        grid_sums(dots, reduction);
}

template <class T>
static void launch_combine(Gpu *gpu, int64_t n, const Combination &job, double *scalars)
{
    auto reduction = reduction_on<MAX_DOTS * PARTS<T>>(gpu);
    for (int d = 0; d < MAX_DOTS && job.dots[d].slot; d++)
        for (int part = 0; part < PARTS<T>; part++)
            reduction.out[d * PARTS<T> + part] = scalars + job.dots[d].slot * PARTS<T> + part;
    launch(gpu, combine<T>, blocks_for(gpu, n / PARTS<T>), THREADS, n / PARTS<T>, job, (const T *)scalars, reduction);
}

void gpu_combine(Backend *backend, int64_t n, const Combination *combination, double *scalars)
{
    (combination->is_complex ? launch_combine<Complex> : launch_combine<double>)(gpu_of(backend), n, *combination,
                                                                                 scalars);
}

template <class T>
static __global__ void __launch_bounds__(THREADS)
    multi_dot(int64_t n, Basis basis, const double *w, Reduction<MAX_SUMS> reduction)
{
    constexpr int VECTORS = MAX_SUMS / PARTS<T>;
    double dots[MAX_SUMS] = {};
    FOR_EACH_TILE (at, n) {
        T own[IN_FLIGHT], v[VECTORS][IN_FLIGHT];
        load_tile(w, at, n, own);
        UNROLLED_FOR (int k = 0; k < VECTORS; k++)
            load_tile(k < basis.count ? basis.first + k * basis.stride : nullptr, at, n, v[k]);
        UNROLLED_FOR (int k = 0; k < VECTORS; k++)
            UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++)
                add_dot(&dots[k * PARTS<T>], v[k][u], own[u]);
    }
    grid_sums(dots, reduction);
}

void gpu_multi_dot(Backend *backend, int64_t n, const Basis *basis, const double *w, double *dots)
{
    Gpu *gpu = gpu_of(backend);
    const int parts = basis->is_complex ? 2 : 1, at_once = MAX_SUMS / parts;
    for (int first = 0; first < basis->count; first += at_once) {
        const Basis some = {basis->first + first * basis->stride, basis->stride,
                            std::min(at_once, basis->count - first), basis->is_complex};
        auto reduction = reduction_on<MAX_SUMS>(gpu);
        for (int k = 0; k < some.count * parts; k++)
            reduction.out[k] = dots + first * parts + k;
        launch(gpu, basis->is_complex ? multi_dot<Complex> : multi_dot<double>, blocks_for(gpu, n / parts), THREADS,
               n / parts, some, w, reduction);
    }
}

template <class T>
static __global__ void __launch_bounds__(THREADS)
    multi_axpy(int64_t n, Basis basis, double sign, const T *weights, double *w, Reduction<PARTS<T>> reduction)
{
    double square[PARTS<T>] = {};
    FOR_EACH_TILE (at, n) {
        T sum[IN_FLIGHT];
        load_tile(w, at, n, sum);
#pragma unroll 2
        for (int k = 0; k < basis.count; k++) {
            T v[IN_FLIGHT];
            load_tile(basis.first + k * basis.stride, at, n, v);
            UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++)
                add_product(sum[u], scaled(sign, weights[k]), v[u]);
        }
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++)
            add_dot(square, sum[u], sum[u]);
        store_tile(w, at, n, sum);
    }
    grid_sums(square, reduction);
}

template <class T>
static void launch_multi_axpy(Gpu *gpu, int64_t n, const Basis &basis, double sign, const double *weights, double *w,
                              double *square)
{
    auto reduction = reduction_on<PARTS<T>>(gpu);
    for (int part = 0; part < PARTS<T>; part++)
        reduction.out[part] = square + part;
    launch(gpu, multi_axpy<T>, blocks_for(gpu, n / PARTS<T>), THREADS, n / PARTS<T>, basis, sign, (const T *)weights, w,
           reduction);
}

void gpu_multi_axpy(Backend *backend, int64_t n, const Basis *basis, double sign, const double *weights, double *w,
                    double *square)
{
    (basis->is_complex ? launch_multi_axpy<Complex> : launch_multi_axpy<double>)(gpu_of(backend), n, *basis, sign,
                                                                                 weights, w, square);
}

static __global__ void __launch_bounds__(THREADS)
    check_finite(const void *numbers, bool fp32, int64_t n, KernelStatus *status)
{
    double largest = 0;
    int64_t first_bad = -1;
    FOR_EACH_TILE (at, n) {
        double v[IN_FLIGHT];
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++)
            v[u] = at + u * THREADS < n ? fabs(number_at(numbers, fp32, at + u * THREADS)) : 0;
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
            largest = fmax(largest, v[u]);
            if (!(v[u] <= DBL_MAX) && first_bad < 0)
                first_bad = at + u * THREADS;
        }
    }
    if (first_bad >= 0)
        report_bad_position(status, first_bad);
    report_maximum(status, largest);
}

FiniteCheck gpu_check_finite(Backend *backend, const void *numbers, bool fp32, int64_t count)
{
    Gpu *gpu = gpu_of(backend);
    kernel_status_clear(gpu);
    launch(gpu, check_finite, 2 * blocks_for(gpu, count), THREADS, numbers, fp32, count, gpu->status);
    return finite_check_fetch(gpu);
}

static __global__ void __launch_bounds__(THREADS) gather(GatherMap map, const void *from, bool fp32, double *to)
{
    const int64_t n = map.count * map.width, first = (int64_t)blockIdx.x * TILE, first_item = first / map.width;
    const unsigned offset = (unsigned)(first - first_item * map.width) + threadIdx.x;
    double numbers[IN_FLIGHT];
    UNROLLED_FOR (unsigned u = 0; u < IN_FLIGHT; u++) {
        const unsigned at = offset + u * THREADS;
        const int64_t item = first_item + at / map.width;
        numbers[u] = item < map.count ? gathered_part(&map, from, fp32, item, (int)(at % map.width), 1, 0) : 0;
    }
    store_tile(to, first + threadIdx.x, n, numbers);
}

static __global__ void __launch_bounds__(THREADS) gather_complex(GatherMap map, const void *from, bool fp32, double *to)
{
    const int64_t at = thread_index();
    if (at < map.count * map.width)
        gather_real_form(&map, from, fp32, at, to);
}

void gpu_gather(Backend *backend, const GatherMap *map, const void *from, bool from_fp32, double *to)
{
    const int64_t n = map->count * map->width;
    if (map->complex_block_size)
        launch(gpu_of(backend), gather_complex, divide_up(n, THREADS), THREADS, *map, from, from_fp32, to);
    else if (map->source || map->transposed_size || from_fp32)
        launch(gpu_of(backend), gather, divide_up(n, TILE), THREADS, *map, from, from_fp32, to);
    else
        backend->ops->copy(backend, to, from, n * sizeof(double));
}

/* Reads a tile of consecutive numbers, and writes each once. No two items have the same position. */
static __global__ void __launch_bounds__(THREADS)
    scatter(GatherMap map, const double *__restrict__ from, double *__restrict__ to)
{
    const int64_t first = (int64_t)blockIdx.x * TILE, first_item = first / map.width;
    const unsigned offset = (unsigned)(first - first_item * map.width) + threadIdx.x;
    UNROLLED_FOR (unsigned u = 0; u < IN_FLIGHT; u++) {
        const unsigned at = offset + u * THREADS;
        const int64_t item = first_item + at / map.width, target = item < map.count ? map.source[item] : -1;
        if (target >= 0)
            to[target * map.width + at % map.width] = from[first_item * map.width + at];
    }
}

void gpu_scatter(Backend *backend, const GatherMap *map, const double *from, double *to)
{
    launch(gpu_of(backend), scatter, divide_up(map->count * map->width, TILE), THREADS, *map, from, to);
}

static __global__ void __launch_bounds__(THREADS) scale_diagonal(Pattern a, double *values, int width, double factor)
{
    const int64_t row = thread_index();
    if (row < a.rows * a.block_size)
        scale_diagonal_in_row(&a, values, (int32_t)row, width, factor);
}

void gpu_scale_diagonal(Backend *backend, const LocalMatrix *a, int width, double factor)
{
    const int64_t rows = (int64_t)a->host.rows * a->host.block_size;
    launch(gpu_of(backend), scale_diagonal, divide_up(rows, THREADS), THREADS, a->device, a->values, width, factor);
}
