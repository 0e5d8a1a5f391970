/* z = inv(D) r for diagonal blocks of any sizes.
 * Layout: the inverses are column-major, one after another. A thread block takes a chunk of whole blocks, with a thread
 *         for each row, and moves it through shared memory, so that reads are contiguous whatever the sizes.
 * Bytes:  the inverses, r and z, and 4 for each row; bound by bandwidth.
 * Sync:   barriers within the thread block. */
#include "kernels/hip/invert_together.h"
#include "kernels/plan/chunks.h"

constexpr int IN_FLIGHT = 10, MAX_NUMBERS = THREADS * IN_FLIGHT;

struct BlockLayout {
    const BlockChunk *chunks;
    const BlockOfRow *of_row;
};

struct BlockInverse {
    Arena arena;
    const LocalMatrix *a;
    int32_t count, chunks;
    int32_t *start; /* host */
    int64_t numbers;
    BlockLayout layout;
    double *inverses;
    float *narrowed;  /* with fp32 storage */
    double *overflow; /* laid out as `inverses`, if some block is too large for shared memory */
};

/* Calls visit(j, value) for what the matrix holds of a row within its diagonal block. */
template <class Visit>
DEVICE void visit_row(const LocalMatrix &a, DiagonalSpan span, int32_t row, int32_t first, int n, Visit visit)
{
    const int block_size = a.device.block_size;
    if (block_size == 1) {
        const bool dense = span.end - span.begin == n;
#pragma unroll 4
        for (int32_t k = span.begin; k < span.end; k++)
            visit(dense ? k - span.begin : a.device.column[k] - first, a.values[k]);
        return;
    }
    for (int64_t k = span.begin; k < span.end; k++)
        for (int c = 0, j = a.device.column[k] * block_size - first; c < block_size; c++, j++)
            if (j >= 0 && j < n)
                visit(j, a.values[(k * block_size + row % block_size) * block_size + c]);
}

static __global__ void __launch_bounds__(THREADS)
    invert(LocalMatrix a, BlockLayout layout, double *inverses, double *overflow, KernelStatus *status)
{
    __shared__ double tile[MAX_NUMBERS];
    __shared__ unsigned pivot_keys[THREADS];
    __shared__ int steps;
    const BlockChunk chunk = layout.chunks[blockIdx.x];
    const int32_t row = chunk.first_row + threadIdx.x;
    const BlockOfRow block = threadIdx.x < chunk.rows ? layout.of_row[row] : BlockOfRow{};
    const int n = block.size, i = (int)threadIdx.x - (int)block.first_row;
    const DiagonalSpan span = n ? diagonal_span(&a.device, row, row - i, n) : DiagonalSpan{};
    pivot_keys[threadIdx.x] = 0;
    if (threadIdx.x == 0)
        steps = 0;
    __syncthreads();
    if (i == 0)
        atomicMax(&steps, n);
    __syncthreads();

    double *inverse = inverses + chunk.first_number + block.first_number;
    const auto invert_in = [&](double *work) {
        for (int j = 0; j < n; j++)
            work[i + j * n] = 0;
        visit_row(a, span, row, row - i, n, [&](int j, double value) { work[i + j * n] = value; });
        invert_together(
            {n, i, work, pivot_keys + block.first_row}, steps, [] { __syncthreads(); },
            [&](int r, int c, double value) { inverse[r + c * n] = value; });
    };
    if (chunk.numbers <= MAX_NUMBERS)
        invert_in(tile + block.first_number);
    else
        invert_in(overflow + chunk.first_number);
    __syncthreads();

    /* A row with no entry in its block makes that singular. */
    double weight = span.begin < span.end || !n ? 0 : DBL_MAX;
    visit_row(a, span, row, row - i, n, [&](int j, double value) { weight += fabs(value * inverse[j + i * n]); });
    if (!row_is_regular(weight))
        report_bad_position(status, row);
}

static __global__ void __launch_bounds__(THREADS)
    narrow(int64_t count, const double *from, float *to, KernelStatus *status)
{
    const int64_t at = thread_index();
    if (at >= count)
        return;
    to[at] = (float)from[at];
    if (!inverse_fits_fp32(from[at]))
        status->exceeds_fp32 = 1;
}

template <class T>
static __global__ void __launch_bounds__(THREADS)
    apply(BlockLayout layout, const T *inverses, const double *r, double *z)
{
    __shared__ T tile[MAX_NUMBERS];
    __shared__ double residual[THREADS];
    const BlockChunk chunk = layout.chunks[blockIdx.x];
    const bool has_row = threadIdx.x < chunk.rows;
    const int32_t row = chunk.first_row + threadIdx.x;
    inverses += chunk.first_number;
    T numbers[IN_FLIGHT];
    UNROLLED_FOR (unsigned u = 0, at = threadIdx.x; u < IN_FLIGHT; u++, at += THREADS)
        numbers[u] = at < chunk.numbers ? load_once(&inverses[at]) : 0;
    const BlockOfRow block = has_row ? layout.of_row[row] : BlockOfRow{};
    residual[threadIdx.x] = has_row ? r[row] : 0;
    UNROLLED_FOR (int u = 0; u < IN_FLIGHT; u++)
        tile[threadIdx.x + u * THREADS] = numbers[u];
    __syncthreads();

    const int n = block.size, own = block.first_number + threadIdx.x - block.first_row;
    double sum = 0;
    const auto multiply_from = [&](const T *from) {
#pragma unroll 4
        for (int j = 0; j < n; j++)
            sum += from[own + j * n] * residual[block.first_row + j];
    };
    if (chunk.numbers <= MAX_NUMBERS)
        multiply_from(tile);
    else
        multiply_from(inverses);
    if (has_row)
        z[row] = sum;
}

template <class T>
static __global__ void __launch_bounds__(THREADS)
    apply_points(int32_t rows, const T *inverses, const double *r, double *z)
{
    const int64_t row = thread_index();
    if (row < rows)
        z[row] = inverses[row] * r[row];
}

BlockInverse *gpu_blocks_create(Backend *backend, const LocalMatrix *a, int32_t count, const int32_t *start, bool fp32)
{
    auto *blocks = static_cast<BlockInverse *>(arena_object(backend, sizeof(BlockInverse)));
    if (!blocks)
        return nullptr;
    Arena *arena = &blocks->arena, scratch = arena_on(backend);
    BlockChunks plan;
    blocks->a = a;
    blocks->count = count;
    blocks->start = HOST_ARRAY(arena, int32_t, (int64_t)count + 1);
    if (blocks->start && block_chunks_create(&scratch, count, start, MAX_NUMBERS, &plan)) {
        std::copy_n(start, count + 1, blocks->start);
        blocks->chunks = plan.count;
        blocks->numbers = plan.numbers;
        blocks->layout = {upload(arena, plan.chunks, plan.count), upload(arena, plan.of_row, start[count])};
        blocks->inverses = DEVICE_ARRAY(arena, double, plan.numbers);
        if (fp32)
            blocks->narrowed = DEVICE_ARRAY(arena, float, plan.numbers);
        if (std::any_of(plan.chunks, plan.chunks + plan.count, [](BlockChunk c) { return c.numbers > MAX_NUMBERS; }))
            blocks->overflow = DEVICE_ARRAY(arena, double, plan.numbers);
    }
    const bool failed = scratch.failed || arena->failed;
    arena_free(&scratch);
    if (!failed)
        return blocks;
    gpu_blocks_destroy(blocks);
    return nullptr;
}

SetupOutcome gpu_blocks_invert(BlockInverse *blocks)
{
    Gpu *gpu = gpu_of(blocks->arena.backend);
    kernel_status_clear(gpu);
    launch(gpu, invert, blocks->chunks, THREADS, *blocks->a, blocks->layout, blocks->inverses, blocks->overflow,
           gpu->status);
    if (blocks->narrowed)
        launch(gpu, narrow, divide_up(blocks->numbers, THREADS), THREADS, blocks->numbers, blocks->inverses,
               blocks->narrowed, gpu->status);
    SetupOutcome outcome = setup_outcome_fetch(gpu);
    if (outcome.singular >= 0)
        outcome.singular =
            std::upper_bound(blocks->start, blocks->start + blocks->count, outcome.singular) - blocks->start - 1;
    return outcome;
}

template <class T>
static void apply_stored(BlockInverse *blocks, const T *inverses, const double *r, double *z)
{
    Gpu *gpu = gpu_of(blocks->arena.backend);
    if (blocks->numbers == blocks->count)
        launch(gpu, apply_points<T>, divide_up(blocks->count, THREADS), THREADS, blocks->count, inverses, r, z);
    else
        launch(gpu, apply<T>, blocks->chunks, THREADS, blocks->layout, inverses, r, z);
}

void gpu_blocks_apply(BlockInverse *blocks, const double *r, double *z)
{
    if (blocks->narrowed)
        apply_stored(blocks, blocks->narrowed, r, z);
    else
        apply_stored(blocks, blocks->inverses, r, z);
}

void gpu_blocks_destroy(BlockInverse *blocks)
{
    if (blocks)
        arena_free(&blocks->arena);
}
