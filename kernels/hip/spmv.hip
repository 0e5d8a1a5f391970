/* SpMV, y = A x, straight from block CSR.
 * Layout: a thread block takes a chunk of rows. Its threads read the chunk's values in the order in which they are
 *         stored, whatever the rows' lengths, and leave the products in shared memory; then they add up each row.
 * Bytes:  8 for each value and 4 for each block, plus x and y; bound by bandwidth.
 * Sync:   one barrier. A row longer than a chunk is added up from its pieces by a second kernel. */
#include "kernels/hip/wave.h"
#include "kernels/plan/chunks.h"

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

    /* A chunk with few rows has long ones, which get several lanes each. */
    int lanes_log = 0;
    while (2 << lanes_log <= WAVE && 16 * rows << lanes_log <= chunk.entries && 2 * rows * B << lanes_log <= THREADS)
        lanes_log++;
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

DEVICE int64_t wave_index() { return ((int64_t)blockIdx.x * THREADS + threadIdx.x) / WAVE; }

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

Spmv *gpu_spmv_create(Backend *backend, const LocalMatrix *a)
{
    auto *spmv = static_cast<Spmv *>(arena_object(backend, sizeof(Spmv)));
    if (!spmv)
        return nullptr;
    spmv->a = a;
    spmv->operands = {a->device, a->row_of, a->values, nullptr, nullptr, nullptr};
    const int max_entries = with_block_size(a->host.block_size, [&](auto b) {
        if constexpr (b == 0)
            return 0;
        else
            return Shape<b>::MAX_ENTRIES;
    });
    Arena scratch = arena_on(backend);
    RowChunks plan;
    if (max_entries && row_chunks_create(&scratch, &a->host, max_entries, &plan)) {
        spmv->chunks = plan.count;
        spmv->long_rows = plan.long_row_count;
        spmv->operands.chunks = upload(&spmv->arena, plan.chunks, plan.count);
        spmv->operands.long_rows = upload(&spmv->arena, plan.long_rows, plan.long_row_count);
        spmv->operands.pieces = DEVICE_ARRAY(&spmv->arena, double, (int64_t)plan.pieces * a->host.block_size);
    }
    const bool failed = scratch.failed || spmv->arena.failed;
    arena_free(&scratch);
    if (!failed)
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

void gpu_spmv_destroy(Spmv *spmv)
{
    if (spmv)
        arena_free(&spmv->arena);
}
