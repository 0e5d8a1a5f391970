/* SpGEMM, c = a b. The vendors' routines promise no order of summation, and cannot repeat the numeric phase without
 * keeping a workspace several times the size of c. */
#include "kernels/hip/spgemm.h"
#include "kernels/hip/wave.h"
#include "kernels/rowwise/rearrange.h"

constexpr int SLOTS_PER_LANE = 16;

/* The lanes that share a row, all in one wavefront. */
struct RowGroup {
    int lanes, lane, index;
    int64_t row;
};

DEVICE RowGroup own_group(int lanes)
{
    const int index = threadIdx.x / lanes;
    return {lanes, (int)threadIdx.x % lanes, index, (int64_t)blockIdx.x * (THREADS / lanes) + index};
}

/* The probes visit every slot, so only a full table fails. */
DEVICE bool insert(int32_t *table, int slots, int32_t column)
{
    const unsigned hash = (unsigned)column * 2654435761U >> 16;
    for (int probe = 0; probe < slots; probe++) {
        const int32_t found = atomicCAS(&table[(hash + probe * (probe + 1) / 2) & (slots - 1)], -1, column);
        if (found < 0 || found == column)
            return true;
    }
    return false;
}

/* Layout: each group collects a row's columns in a hash table in shared memory, packs them, and ranks them by counting.
 *         A row that does not fit joins the list `left`, whose first number is its length, when it is counted.
 * Sync:   barriers between those phases. */
static __global__ void __launch_bounds__(THREADS) collect_columns(Csr a, Csr b, Csr c, int lanes, int32_t *left)
{
    __shared__ int32_t tables[THREADS * SLOTS_PER_LANE];
    __shared__ int lengths[THREADS], overflowed[THREADS];
    const RowGroup group = own_group(lanes);
    int32_t *table = tables + group.index * lanes * SLOTS_PER_LANE;
    for (int slot = threadIdx.x; slot < THREADS * SLOTS_PER_LANE; slot += THREADS)
        tables[slot] = -1;
    lengths[threadIdx.x] = overflowed[threadIdx.x] = 0;
    __syncthreads();

    bool fits = true;
    if (group.row < a.rows)
        for (int32_t k = a.start[group.row] + group.lane, end = a.start[group.row + 1]; fits && k < end; k += lanes)
            FOR_ENTRIES (e, b, a.column[k])
                fits = fits && insert(table, lanes * SLOTS_PER_LANE, b.column[e]);
    if (!fits)
        atomicOr(&overflowed[group.index], 1);
    __syncthreads();

    int32_t own[SLOTS_PER_LANE];
    int count = 0;
    UNROLLED_FOR (int s = 0; s < SLOTS_PER_LANE; s++) {
        own[s] = table[s * lanes + group.lane];
        count += own[s] >= 0;
    }
    int at = atomicAdd(&lengths[group.index], count);
    __syncthreads();
    UNROLLED_FOR (int s = 0; s < SLOTS_PER_LANE; s++)
        if (own[s] >= 0)
            table[at++] = own[s];
    __syncthreads();

    const int length = lengths[group.index];
    if (group.row >= a.rows)
        return;
    if (overflowed[group.index]) {
        if (group.lane == 0 && !c.column)
            left[1 + atomicAdd(left, 1)] = (int32_t)group.row;
    } else if (!c.column) {
        if (group.lane == 0)
            c.start[group.row] = length;
    } else {
        for (int s = group.lane; s < length; s += lanes) {
            int rank = 0;
            for (int other = 0; other < length; other++)
                rank += table[other] < table[s];
            c.column[c.start[group.row] + rank] = table[s];
        }
    }
}

/* Layout: a thread block takes one long row after another. It marks the columns in a bitmap of its own, reads that in
 *         order from the first mark to the last, and leaves it clear.
 * Sync:   barriers; the bitmap is touched only atomically, so that no cache holds a stale word. */
static __global__ void __launch_bounds__(THREADS)
    collect_long_rows(Csr a, Csr b, Csr c, const int32_t *left, int32_t words, unsigned *bitmaps)
{
    __shared__ int workspace[THREADS], lowest, highest;
    unsigned *bitmap = bitmaps + (int64_t)blockIdx.x * words;
    for (int32_t listed = blockIdx.x; listed < left[0]; listed += gridDim.x) {
        const int32_t row = left[1 + listed];
        if (threadIdx.x == 0)
            lowest = words, highest = -1;
        __syncthreads();
        int low = words, high = -1, length = 0, more;
        for (int32_t k = a.start[row] + threadIdx.x / WAVE; k < a.start[row + 1]; k += THREADS / WAVE)
            for (int32_t e = b.start[a.column[k]] + lane_id(); e < b.start[a.column[k] + 1]; e += WAVE) {
                const int word = b.column[e] / 32;
                atomicOr(&bitmap[word], 1U << b.column[e] % 32);
                low = min(low, word), high = max(high, word);
            }
        atomicMin(&lowest, low);
        atomicMax(&highest, high);
        __syncthreads();
        low = lowest, high = highest;
        for (int first = low; first <= high; first += THREADS, length += more) {
            const int word = first + threadIdx.x;
            unsigned bits = word <= high ? atomicExch(&bitmap[word], 0U) : 0;
            for (int at = length + block_exclusive_scan<int>(__popc(bits), workspace, &more); c.column && bits;
                 bits &= bits - 1)
                c.column[c.start[row] + at++] = word * 32 + __ffs(bits) - 1;
        }
        if (!c.column && threadIdx.x == 0)
            c.start[row] = length;
        __syncthreads();
    }
}

/* The least power of two that reaches a row's mean length, within bounds. */
static int lanes_for(const Gpu *gpu, const Csr *m, int threshold)
{
    int lanes = threshold;
    while (lanes < gpu->wave && (int64_t)lanes * m->rows < m->nnz)
        lanes *= 2;
    return lanes;
}

/* Counts each row's columns, and then lists them. */
static Csr find_pattern(Gpu *gpu, Arena *arena, const Csr *a, const Csr *b, int32_t columns)
{
    Arena scratch = arena_on(gpu);
    const int lanes = lanes_for(gpu, a, 8);
    const int32_t words = (int32_t)divide_up(columns, 32);
    const int64_t groups = divide_up(a->rows, THREADS / lanes);
    Csr c = csr_begin(arena, a->rows);
    int32_t *left = DEVICE_UNINIT(&scratch, int32_t, (int64_t)a->rows + 1), long_rows = 0;
    if (gpu->failure == BACKEND_OK) {
        gpu->ops->clear(gpu, left, sizeof *left);
        launch(gpu, collect_columns, groups, THREADS, *a, *b, c, lanes, left);
        gpu->ops->copy(gpu, &long_rows, left, sizeof long_rows);
        gpu->ops->wait(gpu);
        const int32_t blocks = std::min(long_rows, gpu->reduction_blocks);
        unsigned *bitmaps = DEVICE_ARRAY(&scratch, unsigned, (int64_t)blocks *words);
        launch(gpu, collect_long_rows, blocks, THREADS, *a, *b, c, left, words, bitmaps);
        csr_allocate(arena, &c);
        launch(gpu, collect_columns, groups, THREADS, *a, *b, c, lanes, left);
        launch(gpu, collect_long_rows, blocks, THREADS, *a, *b, c, left, words, bitmaps);
    }
    arena_free(&scratch);
    return c;
}

constexpr int SUMS_PER_LANE = 8, AHEAD = 4;

/* Replaces each column by its position in the ascending list. The searches go in step, to overlap their loads. */
template <int N>
DEVICE void find_places(const int32_t *columns, int32_t length, int32_t (&column)[AHEAD][N])
{
    int32_t low[AHEAD][N] = {};
    for (; length > 1; length -= length / 2)
        UNROLLED_FOR (int t = 0; t < AHEAD; t++)
            UNROLLED_FOR (int u = 0; u < N; u++)
                low[t][u] += columns[low[t][u] + length / 2] <= column[t][u] ? length / 2 : 0;
    UNROLLED_FOR (int t = 0; t < AHEAD; t++)
        UNROLLED_FOR (int u = 0; u < N; u++)
            column[t][u] = low[t][u];
}

/* Layout: a group takes the entries of a's row one after another. Its lanes take those of the row of b that each names,
 *         which have different columns, and add them into c's row: in shared memory if it fits, and else in place.
 * Bytes:  bound by latency, so the lanes fetch the starts of b's next rows together, and each loads AT_ONCE entries
 *         from AHEAD of those rows before it adds any.
 * Sync:   the wavefront, after each entry of a. */
template <int AT_ONCE>
static __global__ void __launch_bounds__(THREADS) add_products(Csr a, Csr b, Csr c, int lanes)
{
    __shared__ double near_sums[THREADS * SUMS_PER_LANE], factors[THREADS];
    __shared__ int32_t near_columns[THREADS * SUMS_PER_LANE], begins[THREADS], counts[THREADS];
    const RowGroup group = own_group(lanes);
    const bool has_row = group.row < a.rows;
    const int32_t first = has_row ? c.start[group.row] : 0, length = has_row ? c.start[group.row + 1] - first : 0;
    const int32_t a_begin = has_row ? a.start[group.row] : 0, a_end = has_row ? a.start[group.row + 1] : 0;
    const bool near = length <= lanes * SUMS_PER_LANE;
    double *sums = near ? near_sums + group.index * lanes * SUMS_PER_LANE : c.values + first;
    int32_t *columns = near ? near_columns + group.index * lanes * SUMS_PER_LANE : c.column + first;
    for (int32_t at = group.lane; at < length; at += lanes) {
        sums[at] = 0;
        if (near)
            columns[at] = c.column[first + at];
    }
    for (int32_t k = a_begin + group.lane; wave_any(k < a_end); k += lanes) {
        const bool wanted = k < a_end;
        const int32_t row_of_b = wanted ? a.column[k] : 0;
        factors[threadIdx.x] = wanted ? a.values[k] : 0;
        begins[threadIdx.x] = wanted ? b.start[row_of_b] : 0;
        counts[threadIdx.x] = wanted ? b.start[row_of_b + 1] - b.start[row_of_b] : 0;
        wave_sync();
        for (int turn = group.index * lanes; turn < (group.index + 1) * lanes; turn += AHEAD) {
            int32_t place[AHEAD][AT_ONCE];
            double value[AHEAD][AT_ONCE];
            UNROLLED_FOR (int t = 0; t < AHEAD; t++)
                UNROLLED_FOR (int u = 0; u < AT_ONCE; u++) {
                    const int32_t e = group.lane + u * lanes;
                    const bool exists = e < counts[turn + t];
                    place[t][u] = exists ? b.column[begins[turn + t] + e] : -1;
                    value[t][u] = exists ? b.values[begins[turn + t] + e] : 0;
                }
            find_places(columns, length, place);
            UNROLLED_FOR (int t = 0; t < AHEAD; t++) {
                const double factor = factors[turn + t];
                const int32_t begin = begins[turn + t], count = counts[turn + t];
                UNROLLED_FOR (int u = 0; u < AT_ONCE; u++)
                    if (group.lane + u * lanes < count)
                        sums[place[t][u]] += multiply_unfused(factor, value[t][u]);
                for (int32_t e = group.lane + AT_ONCE * lanes; e < count; e += lanes)
                    sums[first_not_below(columns, 0, length, b.column[begin + e])] +=
                        multiply_unfused(factor, b.values[begin + e]);
                wave_sync();
            }
        }
    }
    for (int32_t at = group.lane; near && at < length; at += lanes)
        c.values[first + at] = sums[at];
}

void gpu_spgemm_numeric(Backend *backend, const Csr *a, const Csr *b, int32_t, const Csr *c)
{
    Gpu *gpu = gpu_of(backend);
    const int lanes = std::max({lanes_for(gpu, b, 4) / 2, lanes_for(gpu, c, 4) / 4, AHEAD});
    const bool has_short_rows = (int64_t)lanes * b->rows >= 4 * (int64_t)b->nnz / 3;
    launch(gpu, has_short_rows ? add_products<1> : add_products<2>, divide_up(a->rows, THREADS / lanes), THREADS, *a,
           *b, *c, lanes);
}

Csr gpu_spgemm(Backend *backend, Arena *arena, const Csr *a, const Csr *b, int32_t columns)
{
    const Csr c = find_pattern(gpu_of(backend), arena, a, b, columns);
    if (csr_area(a) == 1 && csr_area(b) == 1)
        gpu_spgemm_numeric(backend, a, b, columns, &c);
    return c;
}
