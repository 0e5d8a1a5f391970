/* The GPU's table for smoothed aggregation: the row kernels, and SpGEMM and SpMV on blocks. */
#include "kernels/hip/wave.h"
#include "kernels/rowwise/aggregate.h"

/* The matrix whose blocks a row kernel loops over. */
EVERYWHERE Csr *looped_matrix(BlockDiagonal *d) { return &d->a; }
EVERYWHERE Csr *looped_matrix(BlockScaling *s) { return &s->out.m; }
EVERYWHERE Csr *looped_matrix(BlockTransposition *t) { return &t->to; }
EVERYWHERE Csr *looped_matrix(Tentative *t) { return &t->t; }
EVERYWHERE Csr *looped_matrix(Joining *j) { return &j->graph; }

template <class Arguments>
EVERYWHERE void set_shape(Arguments *arguments, int height, int width)
{
    looped_matrix(arguments)->height = height;
    looped_matrix(arguments)->width = width;
}

EVERYWHERE void set_shape(Tentative *t, int height, int width)
{
    t->t.height = t->p.height = t->transposed.width = height;
    t->t.width = t->p.width = t->transposed.height = width;
}

/* As GPU_KERNEL_ON_ROWS, with the block shapes of 3-D elasticity as constants, so that blocks stay in registers. */
#define SHAPED_KERNEL(name, Arguments, LANES)                                                                          \
    template <int HEIGHT, int WIDTH>                                                                                   \
    static __global__ void __launch_bounds__(THREADS) name##_kernel(int32_t count, const Arguments given)              \
    {                                                                                                                  \
        const int64_t i = thread_index() / (LANES);                                                                    \
        Arguments arguments = given;                                                                                   \
        if (HEIGHT)                                                                                                    \
            set_shape(&arguments, HEIGHT, WIDTH);                                                                      \
        if (i < count)                                                                                                 \
            row_##name(&arguments, (int32_t)i);                                                                        \
    }                                                                                                                  \
    static void name(Backend *backend, int32_t count, const Arguments *given)                                          \
    {                                                                                                                  \
        Arguments arguments = *given;                                                                                  \
        const int height = looped_matrix(&arguments)->height, width = looped_matrix(&arguments)->width;                \
        auto kernel = name##_kernel<0, 0>;                                                                             \
        if (height == 3 && (width == 3 || width == 6))                                                                 \
            kernel = width == 3 ? name##_kernel<3, 3> : name##_kernel<3, 6>;                                           \
        if (height == 6 && (width == 3 || width == 6))                                                                 \
            kernel = width == 3 ? name##_kernel<6, 3> : name##_kernel<6, 6>;                                           \
        launch(gpu_of(backend), kernel, divide_up(count, THREADS / (LANES)), THREADS, count, arguments);               \
    }
#define SHAPED_ROW_KERNEL(name, Arguments) SHAPED_KERNEL(name, Arguments, 1)
#define SHAPED_LANE_KERNEL(name, Arguments) SHAPED_KERNEL(name, Arguments, ROW_LANES)

AGGREGATION_ROW_KERNELS(SHAPED_ROW_KERNEL)
AGGREGATION_LANE_KERNELS(SHAPED_LANE_KERNEL)

/* Calls `body` with a block's side as a constant, where it is one of elasticity's, and otherwise with the constant 0.
 */
template <class Body>
static void with_side(int side, Body body)
{
    switch (side) {
    case 2: return body(std::integral_constant<int, 2>());
    case 3: return body(std::integral_constant<int, 3>());
    case 6: return body(std::integral_constant<int, 6>());
    default: return body(std::integral_constant<int, 0>());
    }
}

/* A thread's column of a block of c. */
template <int HEIGHT, int INNER>
struct BlockColumn {
    int given_height, given_inner, width, v;
    double sums[HEIGHT ? HEIGHT : MAX_NODE_UNKNOWNS] = {};

    __device__ __forceinline__ BlockColumn(const Csr &a, const Csr &b)
        : given_height(a.height), given_inner(a.width), width(b.width), v(threadIdx.x % b.width)
    {
    }

    __device__ __forceinline__ int height() const { return HEIGHT ? HEIGHT : given_height; }
    __device__ __forceinline__ int inner() const { return INNER ? INNER : given_inner; }

    /* Adds block k of a times block e of b. */
    __device__ __forceinline__ void add(const Csr &a, int64_t k, const Csr &b, int64_t e)
    {
        const double *left = a.values + k * height() * inner(), *right = b.values + e * inner() * width + v;
        UNROLLED_FOR (int s = 0; s < inner(); s++)
            UNROLLED_FOR (int r = 0; r < height(); r++)
                sums[r] += multiply_unfused(left[r * inner() + s], right[s * width]);
    }

    __device__ __forceinline__ void load(const Csr &c, int64_t position)
    {
        UNROLLED_FOR (int r = 0; r < height(); r++)
            sums[r] = c.values[(position * height() + r) * width + v];
    }

    __device__ __forceinline__ void store(const Csr &c, int64_t position) const
    {
        UNROLLED_FOR (int r = 0; r < height(); r++)
            c.values[(position * height() + r) * width + v] = sums[r];
    }
};

/* Layout: a thread has a column of one of the `length` blocks of c from `first` on, in its registers. For a run of a's
 *         blocks, the threads first note in a table which block of b each sends to each of those. Then they add.
 * Sync:   three barriers for each run. */
template <int HEIGHT, int INNER>
DEVICE void gather_block_products(const Csr &a, const Csr &b, const Csr &c, int32_t row, int32_t first, int length)
{
    constexpr int TABLE = 8 * THREADS;
    __shared__ int32_t columns[THREADS], table[TABLE];
    BlockColumn<HEIGHT, INNER> column(a, b);
    const int own = threadIdx.x / column.width, area = column.height() * column.inner();
    for (int32_t k = a.start[row], end = a.start[row + 1], count; k < end; k += count) {
        count = min(TABLE / length, end - k);
        __syncthreads();
        if ((int)threadIdx.x < length)
            columns[threadIdx.x] = c.column[first + threadIdx.x];
        for (int at = threadIdx.x; at < count * length; at += blockDim.x)
            table[at] = -1;
        for (int at = 16 * threadIdx.x; at < count * area; at += 16 * blockDim.x)
            prefetch(a.values + (int64_t)k * area + at);
        __syncthreads();
        for (int t = threadIdx.x / ROW_LANES; t < count; t += blockDim.x / ROW_LANES)
            FOR_LANE_ENTRIES (e, b, a.column[k + t])
                if (const int32_t at = find_column(columns, 0, length, b.column[e]); at >= 0)
                    table[t * length + at] = (int32_t)e;
        __syncthreads();
        for (int t = 0; own < length && t < count; t++)
            if (const int32_t e = table[t * length + own]; e >= 0)
                column.add(a, k + t, b, e);
    }
    if (own < length)
        column.store(c, first + own);
}

/* Layout: the threads take the blocks of a's row one after another, and add the products of each into c in place.
 * Sync:   a barrier for each block of a. */
template <int HEIGHT, int INNER>
DEVICE void scatter_block_products(const Csr &a, const Csr &b, const Csr &c, int32_t row)
{
    BlockColumn<HEIGHT, INNER> column(a, b);
    const int own = threadIdx.x / column.width, step = blockDim.x / column.width;
    for (int64_t at = (int64_t)c.start[row] + own; own < step && at < c.start[row + 1]; at += step)
        column.store(c, at);
    FOR_ENTRIES (k, a, row) {
        __syncthreads();
        for (int64_t e = (int64_t)b.start[a.column[k]] + own; own < step && e < b.start[a.column[k] + 1]; e += step) {
            const int32_t position = first_not_below(c.column, c.start[row], c.start[row + 1], b.column[e]);
            column.load(c, position);
            column.add(a, k, b, e);
            column.store(c, position);
        }
    }
}

/* `sharing` thread blocks take a row of c. Gathering costs its length times that of a's row, so a long one scatters. */
template <int HEIGHT, int INNER>
static __global__ void __launch_bounds__(THREADS) add_block_products(Csr a, Csr b, Csr c, int sharing)
{
    constexpr int MAX_GATHERED = 512;
    const int32_t row = blockIdx.x / sharing, first = c.start[row], length = c.start[row + 1] - first;
    const int share = blockIdx.x % sharing, step = blockDim.x / b.width;
    if (length <= MAX_GATHERED)
        for (int at = share * step; at < length; at += sharing * step)
            gather_block_products<HEIGHT, INNER>(a, b, c, row, first + at, min(step, length - at));
    else if (share == 0)
        scatter_block_products<HEIGHT, INNER>(a, b, c, row);
}

static void spgemm_numeric(Backend *backend, const Csr *a, const Csr *b, int32_t, const Csr *c)
{
    Gpu *gpu = gpu_of(backend);
    /* A thread for each scalar column of a row that is a quarter longer than the mean. */
    const int64_t wanted = divide_up((int64_t)c->nnz * b->width * 5, std::max(c->rows, 1) * 4LL);
    const int threads = (int)std::clamp<int64_t>(divide_up(wanted, gpu->wave) * gpu->wave, gpu->wave, THREADS);
    const int sharing = (int)std::clamp<int64_t>(divide_up(wanted, THREADS), 1, 16);
    with_side(a->height, [&](auto height) {
        with_side(a->width, [&](auto inner) {
            launch(gpu, add_block_products<decltype(height)::value, decltype(inner)::value>, (int64_t)a->rows * sharing,
                   threads, *a, *b, *c, sharing);
        });
    });
}

/* Layout: a scalar row has 2^lanes_log lanes, which take its blocks in turn. The lanes of a node's rows lie side by
 *         side, so together they read whole blocks.
 * Bytes:  4 a value in fp32 and 4 a block; bound by bandwidth, or on small levels by latency.
 * Sync:   none. */
template <class T, int WIDTH>
static __global__ void __launch_bounds__(THREADS)
    block_spmv_kernel(Csr m, const T *__restrict__ values, int lanes_log, SpmvArgs s)
{
    constexpr int AHEAD = WIDTH ? 12 / WIDTH : 1, MAX_WIDTH = WIDTH ? WIDTH : MAX_NODE_UNKNOWNS;
    const int height = m.height, width = WIDTH ? WIDTH : m.width, lanes = 1 << lanes_log;
    const int64_t wanted = thread_index() >> lanes_log;
    const bool has_row = wanted < (int64_t)m.rows * height;
    const int32_t i = has_row ? (int32_t)wanted : 0, node = i / height, lane = threadIdx.x & (lanes - 1);
    const int32_t first = m.start[node], count = has_row ? m.start[node + 1] - first : 0;
    const T *row = values + ((int64_t)first * height + i % height) * width;
    double sum = 0;
    for (int32_t done = lane; done < count; done += AHEAD * lanes) {
        int32_t column[AHEAD];
        T value[AHEAD][MAX_WIDTH];
        UNROLLED_FOR (int ahead = 0; ahead < AHEAD; ahead++) {
            const int32_t k = min(done + ahead * lanes, count - 1);
            column[ahead] = m.column[first + k];
            UNROLLED_FOR (int c = 0; c < width; c++)
                value[ahead][c] = row[(int64_t)k * height * width + c];
        }
        UNROLLED_FOR (int ahead = 0; ahead < AHEAD; ahead++) {
            double product = 0;
            UNROLLED_FOR (int c = 0; c < width; c++)
                product += value[ahead][c] * s.x[column[ahead] * width + c];
            sum += done + ahead * lanes < count ? product : 0;
        }
    }
    sum = lanes_sum(sum, lanes);
    if (has_row && lane == 0)
        s.out[i] = axpby_terms(&s, nullptr, i) + s.gamma * sum;
}

template <class T>
static void launch_block_spmv(Gpu *gpu, const ScaledCsr *m, const SpmvArgs *s)
{
    /* A lane should have about 12 values; a small level gets more lanes, to fill the GPU. */
    const int64_t rows = (int64_t)m->m.rows * m->m.height;
    const double blocks = (double)m->m.nnz / std::max(m->m.rows, 1);
    int lanes_log = 0;
    while (2 << lanes_log <= gpu->wave &&
           (blocks * m->m.width > 12 << lanes_log ||
            (blocks > 1 << lanes_log && rows << lanes_log < THREADS * gpu->multiprocessors)))
        lanes_log++;
    with_side(m->m.width, [&](auto width) {
        launch(gpu, block_spmv_kernel<T, decltype(width)::value>, divide_up(rows << lanes_log, THREADS), THREADS, m->m,
               static_cast<const T *>(m->values), lanes_log, *s);
    });
}

static void spmv_axpby(Backend *backend, const ScaledCsr *m, const SpmvArgs *s)
{
    (m->fp32 ? launch_block_spmv<float> : launch_block_spmv<double>)(gpu_of(backend), m, s);
}

const AggregationOps *gpu_aggregation_ops()
{
    static const AggregationOps ops = {AGGREGATION_KERNELS(ROW_KERNEL_ENTRY) spgemm_numeric, spmv_axpby};
    return &ops;
}
