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

/* Layout: a thread block takes a row of c, and the blocks of a's row one after another. Each thread takes one column of
 *         a block in the row of b that it names, and adds its product into c in place.
 * Bytes:  c's row stays in the cache; bound by latency, so the threads fetch the places of b's next rows together.
 * Sync:   a barrier after each block of a. */
template <int HEIGHT, int INNER>
static __global__ void __launch_bounds__(THREADS) add_block_products(Csr a, Csr b, Csr c)
{
    constexpr int NEAR_COLUMNS = 256;
    __shared__ int32_t near_columns[NEAR_COLUMNS], begins[THREADS], counts[THREADS];
    const int height = HEIGHT ? HEIGHT : a.height, inner = INNER ? INNER : a.width, width = b.width;
    const int32_t first = c.start[blockIdx.x], end = c.start[blockIdx.x + 1];
    for (int64_t at = (int64_t)first * height * width + threadIdx.x; at < (int64_t)end * height * width;
         at += blockDim.x)
        c.values[at] = 0;
    const int v = threadIdx.x % width, own = threadIdx.x / width, step = blockDim.x / width;
    const bool near = end - first <= NEAR_COLUMNS;
    const int32_t *columns = near ? near_columns : c.column + first;
    for (int32_t at = threadIdx.x; near && at < end - first; at += blockDim.x)
        near_columns[at] = c.column[first + at];
    const int32_t a_first = a.start[blockIdx.x], a_length = a.start[blockIdx.x + 1] - a_first;
    for (int32_t k = 0; k < a_length; k++) {
        const int turn = k & (blockDim.x - 1);
        __syncthreads();
        if (turn == 0) {
            const int32_t row_of_b = a.column[a_first + min(k + (int)threadIdx.x, a_length - 1)];
            begins[threadIdx.x] = b.start[row_of_b];
            counts[threadIdx.x] = b.start[row_of_b + 1] - b.start[row_of_b];
            __syncthreads();
        }
        const double *left = a.values + (int64_t)(a_first + k) * height * inner;
        for (int32_t e = own; own < step && e < counts[turn]; e += step) {
            const double *right = b.values + (int64_t)(begins[turn] + e) * inner * width + v;
            double factors[INNER ? INNER : MAX_NODE_UNKNOWNS], sums[HEIGHT ? HEIGHT : MAX_NODE_UNKNOWNS];
            UNROLLED_FOR (int s = 0; s < inner; s++)
                factors[s] = right[s * width];
            const int32_t position = first + first_not_below(columns, 0, end - first, b.column[begins[turn] + e]);
            double *out = c.values + (int64_t)position * height * width + v;
            UNROLLED_FOR (int r = 0; r < height; r++)
                sums[r] = out[r * width];
            UNROLLED_FOR (int s = 0; s < inner; s++)
                UNROLLED_FOR (int r = 0; r < height; r++)
                    sums[r] += multiply_unfused(left[r * inner + s], factors[s]);
            UNROLLED_FOR (int r = 0; r < height; r++)
                out[r * width] = sums[r];
        }
    }
}

static void spgemm_numeric(Backend *backend, const Csr *a, const Csr *b, int32_t, const Csr *c)
{
    Gpu *gpu = gpu_of(backend);
    int threads = gpu->wave;
    while (threads < THREADS && (int64_t)threads * b->rows < (int64_t)b->nnz * b->width)
        threads *= 2;
    with_side(a->height, [&](auto height) {
        with_side(a->width, [&](auto inner) {
            launch(gpu, add_block_products<decltype(height)::value, decltype(inner)::value>, a->rows, threads, *a, *b,
                   *c);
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
