/* Conversions and norms of dense matrices. */
#include "kernels/hip/dense.h"

namespace
{

constexpr int SIDE = 32, COLUMNS_AT_ONCE = THREADS / SIDE;

/* A thread block takes a square tile, and both reads and writes it down its columns.
 * Bytes: each matrix once.
 * Sync:  one barrier, between filling the tile and reading it. */
__global__ void __launch_bounds__(THREADS) convert(Dense to, Dense from, Region region, Form form)
{
    __shared__ Scalar tile[SIDE][SIDE + 1];
    const int64_t tiles_down = ((int64_t)from.rows + SIDE - 1) / SIDE;
    const int64_t first_row = blockIdx.x % tiles_down * SIDE, first_column = blockIdx.x / tiles_down * SIDE;
    const int i = threadIdx.x % SIDE;
    for (int j = threadIdx.x / SIDE; j < SIDE; j += COLUMNS_AT_ONCE)
        if (first_row + i < from.rows && first_column + j < from.columns)
            tile[j][i] = region_entry(&from, region, first_row + i, first_column + j);
    __syncthreads();
    const bool plain = form == FORM_PLAIN;
    for (int j = threadIdx.x / SIDE; j < SIDE; j += COLUMNS_AT_ONCE) {
        const int64_t row = (plain ? first_row : first_column) + i, column = (plain ? first_column : first_row) + j;
        if (row >= to.rows || column >= to.columns)
            continue;
        Scalar value = plain ? tile[j][i] : tile[i][j];
        if (form == FORM_ADJOINT)
            value.im = -value.im;
        store_scalar(to.values, to.type, column * to.stride + row, value);
    }
}

/* The rows or the columns of a matrix, each shared out among `lanes` threads. */
struct Lines {
    bool are_rows;
    int64_t count, length, lanes;
};

/* Layout: a lane takes every lanes-th number of its line; neighbouring threads read down a column either way.
 * Bytes:  the region once.
 * Sync:   none; the order of each sum depends on the shape alone. */
template <NumberType TYPE>
__global__ void __launch_bounds__(THREADS)
    sum_squares(Dense a, Region region, Lines lines, const double *weights, Squares *partial)
{
    const int64_t thread = thread_index();
    if (thread >= lines.count * lines.lanes)
        return;
    const int64_t line = lines.are_rows ? thread % lines.count : thread / lines.lanes;
    const int64_t lane = lines.are_rows ? thread / lines.count : thread % lines.lanes;
    constexpr int IN_FLIGHT = 4;
    Squares sum = {};
    a.type = TYPE;
    for (int64_t first = lane; first < lines.length; first += IN_FLIGHT * lines.lanes) {
        Scalar values[IN_FLIGHT];
        double factors[IN_FLIGHT];
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++) {
            const int64_t at = first + u * lines.lanes;
            const bool inside = at < lines.length;
            values[u] =
                inside ? region_entry(&a, region, lines.are_rows ? line : at, lines.are_rows ? at : line) : Scalar{};
            factors[u] = inside && weights ? weights[at] : 1;
        }
        UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++)
            add_weighted_square(&sum, values[u], factors[u]);
    }
    partial[line * lines.lanes + lane] = sum;
}

__device__ Squares operator+(Squares a, Squares b)
{
    return {a.small + b.small, a.medium + b.medium, a.large + b.large};
}

/* A thread block adds up the lanes of a line.
 * Sync: a barrier before each step of a tree in shared memory. */
__global__ void __launch_bounds__(THREADS) take_roots(int64_t lanes, const Squares *partial, double *norms)
{
    __shared__ Squares sums[THREADS];
    Squares sum = {};
    for (int64_t lane = threadIdx.x; lane < lanes; lane += THREADS)
        sum = sum + partial[blockIdx.x * lanes + lane];
    sums[threadIdx.x] = sum;
    for (unsigned half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        norms[blockIdx.x] = root_of_squares(sums[0]);
}

Lines lines_of(Dense a, bool of_rows)
{
    constexpr int64_t ENOUGH_THREADS = 1 << 18, MAX_LANES = 1 << 15, MIN_SHARE = 8;
    const int64_t count = of_rows ? a.rows : a.columns, length = of_rows ? a.columns : a.rows;
    const int64_t wanted = std::max(divide_up(ENOUGH_THREADS, count), of_rows ? 1 : (int64_t)SIDE);
    return {of_rows, count, length, std::min({wanted, MAX_LANES, length / MIN_SHARE + 1})};
}

} // namespace

void gpu_convert(Backend *backend, Dense to, Dense from, Region region, Form form)
{
    launch(gpu_of(backend), convert, divide_up(from.rows, SIDE) * divide_up(from.columns, SIDE), THREADS, to, from,
           region, form);
}

void gpu_norms(Backend *backend, Scratch *scratch, Dense a, Region region, bool of_rows, const double *weights,
               double *norms)
{
    if ((of_rows ? a.rows : a.columns) == 0)
        return;
    Gpu *gpu = gpu_of(backend);
    const Lines lines = lines_of(a, of_rows);
    const int64_t threads = lines.count * lines.lanes, weight_count = weights ? lines.length : 0;
    auto *roots = static_cast<double *>(
        scratch_reserve(scratch, backend, (lines.count + weight_count) * sizeof(double) + threads * sizeof(Squares)));
    if (!roots)
        return;
    double *factors = roots + lines.count;
    auto *partial = reinterpret_cast<Squares *>(factors + weight_count);
    const decltype(&sum_squares<NUMBERS_FP64>) kernels[] = {sum_squares<NUMBERS_FP64>, sum_squares<NUMBERS_FP32>,
                                                            sum_squares<NUMBERS_COMPLEX_FP64>,
                                                            sum_squares<NUMBERS_COMPLEX_FP32>};
    gpu->ops->copy(gpu, factors, weights, weight_count * sizeof(double));
    launch(gpu, kernels[a.type], divide_up(threads, THREADS), THREADS, a, region, lines, weights ? factors : nullptr,
           partial);
    launch(gpu, take_roots, lines.count, THREADS, lines.lanes, partial, roots);
    gpu->ops->copy(gpu, norms, roots, lines.count * sizeof(double));
    gpu->ops->wait(gpu);
}
