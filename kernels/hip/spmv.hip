/* SpMV, y = A x, straight from block CSR.
 * Layout: a thread block takes a chunk of rows. Its threads read the chunk's values in the order in which they are
 *         stored, whatever the rows' lengths, and leave the products in shared memory; then they add up each row.
 * Bytes:  8 for each value and 4 for each block, plus x and y; bound by bandwidth.
 * Sync:   one barrier. A row longer than a chunk is added up from its pieces by a second kernel. */
#include "kernels/batch.h"
#include "kernels/hip/wave.h"
#include "kernels/primitives.h"

/* Whole block rows; or, if `rows` is 0, a piece of a row too long for one chunk, and `first_row` numbers the piece. */
struct alignas(16) RowChunk {
    int32_t first_row, rows, first_entry, entries;
};

struct LongRow {
    int32_t row, first_piece, pieces;
};

struct Operands {
    Pattern a;
    const int32_t *row_of;
    const double *values;
    const RowChunk *chunks;
    const LongRow *long_rows;
    double *pieces;
};

struct Spmv {
    Arena arena;
    const LocalMatrix *a;
    Operands operands;
    int32_t chunks, long_rows;
};

/* A thread takes STRIPS strips, each V neighbouring values of one row of a block. Scalars take fewer, which leaves more
 * of the cache to x. */
template <int B>
struct Shape {
    static constexpr int V = B % 2 == 0 ? 2 : B == 3 ? 3 : 1, STRIPS = B == 1 ? 4 : (8 + V - 1) / V;
    static constexpr int IN_BLOCK = B * B / V, MAX_ENTRIES = THREADS * STRIPS / IN_BLOCK;
};

DEVICE void store_result(const Operands &op, int32_t row, int i, double sum, double *y)
{
    if (op.row_of)
        y[op.row_of[row] * op.a.block_size + i] += sum;
    else
        y[row * op.a.block_size + i] = sum;
}

template <int B>
DEVICE void multiply_strips(const Operands &op, RowChunk chunk, const double *__restrict__ x, double *products)
{
    using S = Shape<B>;
    constexpr int V = S::V;
    const double *values = op.values + (int64_t)chunk.first_entry * B * B;
    const int last = chunk.entries * S::IN_BLOCK - 1;
    int column[S::STRIPS];
    double a[S::STRIPS][V];
    UNROLLED_FOR (int s = 0; s < S::STRIPS; s++) {
        const unsigned strip = min((int)threadIdx.x + s * THREADS, last);
        column[s] = load_once(&op.a.column[chunk.first_entry + strip / S::IN_BLOCK]) * B + strip * V % B;
    }
    UNROLLED_FOR (int s = 0; s < S::STRIPS; s++) {
        const unsigned strip = min((int)threadIdx.x + s * THREADS, last);
        UNROLLED_FOR (int v = 0; v < V; v++)
            a[s][v] = load_once(&values[strip * V + v]);
    }
    UNROLLED_FOR (int s = 0; s < S::STRIPS; s++) {
        double sum = 0;
        UNROLLED_FOR (int v = 0; v < V; v++)
            sum += a[s][v] * x[column[s] + v];
        products[threadIdx.x + s * THREADS] = sum;
    }
}

/* A chunk with few rows has long ones, which get several lanes each. */
template <int B>
DEVICE int lanes_log_for(int rows, int entries)
{
    int lanes_log = 0;
    while (2 << lanes_log <= WAVE && 16 * rows << lanes_log <= entries && 2 * rows * B << lanes_log <= THREADS)
        lanes_log++;
    return lanes_log;
}

template <int B>
static __global__ void __launch_bounds__(THREADS) multiply(Operands op, const double *__restrict__ x, double *y)
{
    using S = Shape<B>;
    constexpr int IN_ROW = B / S::V;
    __shared__ double products[THREADS * S::STRIPS];
    __shared__ int16_t start[S::MAX_ENTRIES + 1];
    const RowChunk chunk = op.chunks[blockIdx.x];
    const int rows = max(chunk.rows, 1);
    const int32_t own_start =
        (int)threadIdx.x < chunk.rows ? op.a.row_start[chunk.first_row + threadIdx.x] : chunk.first_entry;
    multiply_strips<B>(op, chunk, x, products);
    for (int row = threadIdx.x; row < rows; row += THREADS)
        start[row] = (row < THREADS ? own_start : op.a.row_start[chunk.first_row + row]) - chunk.first_entry;
    if (threadIdx.x == 0)
        start[rows] = chunk.entries;
    __syncthreads();

    const int lanes_log = lanes_log_for<B>(rows, chunk.entries);
    const int part = threadIdx.x & ((1 << lanes_log) - 1);
    for (int first = 0; first < rows * B; first += THREADS >> lanes_log) {
        const int scalar_row = first + (threadIdx.x >> lanes_log), row = scalar_row / B, i = scalar_row % B;
        double sum = 0;
        if (row < rows)
            for (int entry = start[row] + part; entry < start[row + 1]; entry += 1 << lanes_log)
                UNROLLED_FOR (int s = 0; s < IN_ROW; s++)
                    sum += products[entry * S::IN_BLOCK + i * IN_ROW + s];
        sum = lanes_sum(sum, 1 << lanes_log);
        if (row < rows && part == 0 && chunk.rows)
            store_result(op, chunk.first_row + row, i, sum, y);
        else if (row < rows && part == 0)
            op.pieces[chunk.first_row * B + i] = sum;
    }
}

/* SpMM, with the order of sums of `multiply`.
 * Layout: a thread block copies its chunk of whole rows to shared memory. Then a lane takes a scalar row for AT_ONCE
 *         vectors, so that neighbouring lanes read neighbouring numbers of x where the matrix is banded.
 * Bytes:  the matrix once, and x and y for each vector.
 * Sync:   one barrier. */
template <int B>
static __global__ void __launch_bounds__(THREADS) multiply_batch(Operands op, const Batch batch)
{
    using S = Shape<B>;
    constexpr int V = S::V, AT_ONCE = 4;
    __shared__ double values[THREADS * S::STRIPS * V];
    __shared__ int32_t column[S::MAX_ENTRIES];
    __shared__ int16_t start[S::MAX_ENTRIES + 1];
    const RowChunk chunk = op.chunks[blockIdx.x];
    const double *own_values = op.values + (int64_t)chunk.first_entry * B * B;
    UNROLLED_FOR (int s = 0; s < S::STRIPS * V; s++) {
        const int at = threadIdx.x + s * THREADS;
        values[at] = load_once(&own_values[min(at, chunk.entries * B * B - 1)]);
    }
    UNROLLED_FOR (int at = 0; at < S::MAX_ENTRIES; at += THREADS)
        if (at + (int)threadIdx.x < chunk.entries)
            column[at + threadIdx.x] = load_once(&op.a.column[chunk.first_entry + at + threadIdx.x]) * B;
    for (int row = threadIdx.x; row <= chunk.rows; row += THREADS)
        start[row] = op.a.row_start[chunk.first_row + row] - chunk.first_entry;
    __syncthreads();

    const int lanes_log = lanes_log_for<B>(chunk.rows, chunk.entries), part = threadIdx.x & ((1 << lanes_log) - 1);
    const int scalar_rows = chunk.rows * B, items = scalar_rows * ((batch.count + AT_ONCE - 1) / AT_ONCE);
    for (int first = 0; first < items; first += THREADS >> lanes_log) {
        const int item = first + (threadIdx.x >> lanes_log), scalar_row = item % scalar_rows;
        const int row = scalar_row / B, i = scalar_row % B, first_vector = item / scalar_rows * AT_ONCE;
        const double *x[AT_ONCE];
        double sum[AT_ONCE] = {};
        UNROLLED_FOR (int c = 0; c < AT_ONCE; c++)
            x[c] = computed_now(batch.in[min(first_vector + c, batch.count - 1)]);
        for (int entry = start[row] + part; item < items && entry < start[row + 1]; entry += 1 << lanes_log)
            UNROLLED_FOR (int j = 0; j < B; j += V)
                UNROLLED_FOR (int c = 0; c < AT_ONCE; c++) {
                    double strip = 0;
                    UNROLLED_FOR (int v = j; v < j + V; v++)
                        strip += values[(entry * B + i) * B + v] * x[c][column[entry] + v];
                    sum[c] += strip;
                }
        UNROLLED_FOR (int c = 0; c < AT_ONCE; c++) {
            sum[c] = lanes_sum(sum[c], 1 << lanes_log);
            if (first_vector + c < batch.count && part == 0)
                batch.out[first_vector + c][chunk.first_row * B + scalar_row] = sum[c];
        }
    }
}

DEVICE int64_t wave_index() { return thread_index() / WAVE; }

/* A wavefront for each scalar row of a long row. */
static __global__ void __launch_bounds__(THREADS) add_pieces(Operands op, int32_t long_rows, double *y)
{
    const int n = op.a.block_size, i = (int)(wave_index() % n);
    if (wave_index() / n >= long_rows)
        return;
    const LongRow row = op.long_rows[wave_index() / n];
    double sum = 0;
    for (int piece = lane_id(); piece < row.pieces; piece += WAVE)
        sum += op.pieces[(row.first_piece + piece) * n + i];
    sum = lanes_sum(sum, WAVE);
    if (lane_id() == 0)
        store_result(op, row.row, i, sum, y);
}

/* Any block size: a wavefront for each scalar row. */
static __global__ void __launch_bounds__(THREADS) multiply_large_blocks(Operands op, const double *x, double *y)
{
    const int n = op.a.block_size, i = (int)(wave_index() % n);
    const int64_t row = wave_index() / n;
    if (row >= op.a.rows)
        return;
    const int32_t first = op.a.row_start[row], numbers = (op.a.row_start[row + 1] - first) * n;
    double sum = 0;
    for (int at = lane_id(); at < numbers; at += WAVE) {
        const int64_t entry = first + at / n;
        sum += op.values[(entry * n + i) * n + at % n] * x[op.a.column[entry] * n + at % n];
    }
    sum = lanes_sum(sum, WAVE);
    if (lane_id() == 0)
        store_result(op, (int32_t)row, i, sum, y);
}

struct ChunkPlan {
    enum { CHUNKS, LONG_ROWS, PIECES, COUNTS };
    Pattern a;
    int32_t max_entries, window, windows;
    int32_t *before[COUNTS]; /* for each window */
    RowChunk *chunks;        /* NULL to count alone */
    LongRow *long_rows;
};

/* A thread takes the rows that start in one window of the entries, and fills each chunk with as many as fit. */
static __global__ void __launch_bounds__(THREADS) plan_chunks(ChunkPlan p)
{
    const int32_t w = blockIdx.x * THREADS + threadIdx.x, *start = p.a.row_start;
    if (w >= p.windows)
        return;
    const int32_t last = w + 1 < p.windows ? first_not_below(start, 0, p.a.rows, (w + 1) * p.window) : p.a.rows;
    int32_t chunks = p.before[p.CHUNKS][w], long_rows = p.before[p.LONG_ROWS][w], pieces = p.before[p.PIECES][w];
    for (int32_t row = first_not_below(start, 0, p.a.rows, w * p.window), end; row < last; row = end) {
        const int32_t room = min(p.max_entries, INT32_MAX - 1 - start[row]);
        end = first_not_below(start, row + 1, row + 1 + min(last - row, p.max_entries), start[row] + room + 1) - 1;
        if (end > row) {
            if (p.chunks)
                p.chunks[chunks] = {row, end - row, start[row], start[end] - start[row]};
            chunks++;
            continue;
        }
        const int32_t first_piece = pieces;
        end++;
        for (int32_t left = start[end] - start[row]; left > 0; left -= p.max_entries, chunks++, pieces++)
            if (p.chunks)
                p.chunks[chunks] = {pieces, 0, start[end] - left, min(left, p.max_entries)};
        if (p.chunks)
            p.long_rows[long_rows] = {row, first_piece, pieces - first_piece};
        long_rows++;
    }
    if (p.chunks)
        return;
    p.before[p.CHUNKS][w] = chunks;
    p.before[p.LONG_ROWS][w] = long_rows;
    p.before[p.PIECES][w] = pieces;
}

static void create_chunks(Spmv *spmv, int32_t max_entries)
{
    /* Only a window's last chunk may be left part empty. */
    constexpr int CHUNKS_IN_WINDOW = 64;
    Gpu *gpu = gpu_of(spmv->arena.backend);
    Arena scratch = arena_on(gpu);
    ChunkPlan plan = {spmv->a->device, max_entries, CHUNKS_IN_WINDOW * max_entries, 0, {}, nullptr, nullptr};
    int32_t totals[ChunkPlan::COUNTS] = {};
    plan.windows = (int32_t)divide_up(pattern_blocks(gpu, plan.a), plan.window);
    for (int32_t *&counts : plan.before)
        counts = DEVICE_ARRAY(&scratch, int32_t, plan.windows + 1);
    launch(gpu, plan_chunks, divide_up(plan.windows, THREADS), THREADS, plan);
    for (int k = 0; k < plan.COUNTS && gpu->failure == BACKEND_OK; k++) {
        gpu->ops->primitives->scan(gpu, plan.windows, plan.before[k], nullptr);
        gpu->ops->copy(gpu, &totals[k], plan.before[k] + plan.windows, sizeof(int32_t));
    }
    gpu->ops->wait(gpu);
    spmv->chunks = totals[plan.CHUNKS];
    spmv->long_rows = totals[plan.LONG_ROWS];
    spmv->operands.chunks = plan.chunks = DEVICE_ARRAY(&spmv->arena, RowChunk, spmv->chunks);
    spmv->operands.long_rows = plan.long_rows = DEVICE_ARRAY(&spmv->arena, LongRow, spmv->long_rows);
    spmv->operands.pieces = DEVICE_ARRAY(&spmv->arena, double, (int64_t)totals[plan.PIECES] * plan.a.block_size);
    launch(gpu, plan_chunks, divide_up(plan.windows, THREADS), THREADS, plan);
    arena_free(&scratch);
}

Spmv *gpu_spmv_create(Backend *backend, const LocalMatrix *a)
{
    auto *spmv = static_cast<Spmv *>(arena_object(backend, sizeof(Spmv)));
    if (!spmv)
        return nullptr;
    spmv->a = a;
    spmv->operands = {a->device, a->row_of, a->values, nullptr, nullptr, nullptr};
    with_block_size(a->device.block_size, [&](auto b) {
        if constexpr (b != 0)
            if (a->device.rows && backend->failure == BACKEND_OK)
                create_chunks(spmv, Shape<b>::MAX_ENTRIES);
    });
    if (backend->failure == BACKEND_OK)
        return spmv;
    gpu_spmv_destroy(spmv);
    return nullptr;
}

void gpu_spmv(Spmv *spmv, const double *x, double *y)
{
    Gpu *gpu = gpu_of(spmv->arena.backend);
    const Operands &op = spmv->operands;
    const int64_t n = op.a.block_size, waves_in_block = THREADS / gpu->wave;
    with_block_size(op.a.block_size, [&](auto b) {
        if constexpr (b == 0)
            launch(gpu, multiply_large_blocks, divide_up(op.a.rows * n, waves_in_block), THREADS, op, x, y);
        else
            launch(gpu, multiply<b>, spmv->chunks, THREADS, op, x, y);
    });
    launch(gpu, add_pieces, divide_up(spmv->long_rows * n, waves_in_block), THREADS, op, spmv->long_rows, y);
}

void gpu_spmm(Spmv *spmv, const Batch *batch)
{
    with_block_size(spmv->operands.a.block_size, [&](auto b) {
        if constexpr (b != 0)
            if (batch->count > 1 && !spmv->long_rows)
                return launch(gpu_of(spmv->arena.backend), multiply_batch<b>, spmv->chunks, THREADS, spmv->operands,
                              *batch);
        for (int c = 0; c < batch->count; c++)
            gpu_spmv(spmv, batch->in[c], batch->out[c]);
    });
}

void gpu_spmv_destroy(Spmv *spmv)
{
    if (spmv)
        arena_free(&spmv->arena);
}
