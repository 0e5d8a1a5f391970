/* The triangular solves.
 * Layout: see ilu.h and ilu_plan.h. Only `in` and `out` are in the matrix's order; they are gathered and scattered.
 * Bytes:  for two sweeps, the factors and their columns, and seven vectors.
 * Sync:   a thread block takes one run, and its wavefronts take the slices in turn. Each loads all that it can before
 *         it waits, first for the results that it polls in global memory, and then for the run's own earlier levels,
 *         whose results are in a ring in shared memory. Each sweep resets the other triangle's results to UNSET.
 *         In `levels`, other thread blocks' results are from earlier launches, so no wait is for one of those. */
#include "kernels/hip/ilu.h"

struct Sweep {
    Triangle triangle;
    int block_size;
    unsigned rows;
    const int32_t *order;
    const void *diagonal; /* inv(D) or K */
    double scale;
    const double *in;
    double *other_results, *out;
    SpinLimit spin_limit;
};

/* A worker's shared memory. */
struct Ring {
    double *results;
    int *finished_slices;

    __device__ volatile IN_SHARED_MEMORY double *at(unsigned offset) const
    {
        return (IN_SHARED_MEMORY double *)(reinterpret_cast<char *>(results) + offset);
    }
};

template <int B>
DEVICE unsigned ring_offset(unsigned position, unsigned i)
{
    return (position % Lanes<B>::RING_ROWS * B + i) * sizeof(double);
}

/* The indices on which a lane's other loads depend. */
template <int B>
struct Indices {
    int32_t column[Lanes<B>::ENTRIES];
    unsigned row; /* in the matrix */

    __device__ __forceinline__ Indices(const Sweep &sweep, Slice slice, unsigned first)
    {
        const LanePosition<B> at(slice);
        const unsigned stride = slice.rows << at.split_log;
        const int32_t *columns = computed_now(
            sweep.triangle.plan.column + (slice.first_entry + first * stride + (at.row << at.split_log) + at.part));
        UNROLLED_FOR (int k = 0; k < Lanes<B>::ENTRIES; k++)
            column[k] = first + k < slice.width ? load_once(strided(columns, k, stride)) : PADDING;
        row = sweep.order[slice.first_row + at.row];
    }
};

/* The entries that a lane holds at once, and the results that they multiply. */
template <int B, class T>
struct SliceEntries {
    static constexpr int R = Lanes<B>::ROWS, W = Lanes<B>::ENTRIES;
    const Indices<B> &indices;
    T value[W][R * B];
    double x[W][B];

    __device__ __forceinline__ SliceEntries(const Sweep &sweep, Slice slice, const LanePosition<B> &at,
                                            const Indices<B> &of_entries, unsigned first)
        : indices(of_entries)
    {
        const unsigned entry = slice.first_entry + (first * slice.rows << at.split_log);
        const T *values = computed_now(strided(static_cast<const T *>(sweep.triangle.values) + at.lane, entry, B * B));
        UNROLLED_FOR (int k = 0; k < W; k++)
            UNROLLED_FOR (int e = 0; e < R * B; e++)
                value[k][e] = first + k < slice.width ? load_once(strided(values, k * R * B + e, at.lanes)) : 0;
    }

    __device__ __forceinline__ void load_results(const Sweep &sweep, bool again)
    {
        UNROLLED_FOR (int k = 0; k < W; k++) {
            const int32_t column = not_hoisted(indices.column[k]);
            UNROLLED_FOR (int j = 0; j < B; j++) {
                const double *result = sweep.triangle.results + ((unsigned)column + j * sweep.rows);
                x[k][j] = again ? x[k][j] : 0;
                load_relaxed_if(column >= 0, result, x[k][j]);
            }
        }
    }

    __device__ __forceinline__ bool missing() const
    {
        bool any = false;
        UNROLLED_FOR (int k = 0; k < W; k++)
            UNROLLED_FOR (int j = 0; j < B; j++)
                any |= is_unset(x[k][j]);
        return wave_any(any);
    }

    __device__ __forceinline__ void subtract(Sweep &sweep, Slice slice, Ring ring, double (&sum)[R])
    {
        double wide[W][R * B];
        UNROLLED_FOR (int k = 0; k < W; k++)
            UNROLLED_FOR (int e = 0; e < R * B; e++)
                wide[k][e] = computed_now((double)value[k][e]);
        for (int tries = 0; missing() && sweep.spin_limit.allows(tries); tries++)
            load_results(sweep, true);
        /* No bound is needed here: the worker's other wavefronts are resident, and their own waits end. */
        while (acquire_shared(ring.finished_slices) < slice.after) {
        }
        UNROLLED_FOR (int k = 0; k < W; k++)
            UNROLLED_FOR (int j = 0; j < B; j++)
                if (indices.column[k] < PADDING)
                    x[k][j] = ring.at(ring_offset<B>(-2 - indices.column[k], 0))[j];
        UNROLLED_FOR (int k = 0; k < W; k++)
            UNROLLED_FOR (int j = 0; j < B; j++)
                UNROLLED_FOR (int r = 0; r < R; r++)
                    sum[r] -= wide[k][r * B + j] * x[k][j];
    }
};

/* What a row's sums start from. */
template <int B, class T, Pass P>
struct Start {
    static constexpr int R = Lanes<B>::ROWS;
    T diagonal[R * B];
    double multiplied[B], own[R];

    __device__ __forceinline__ Start(const Sweep &sweep, Slice slice, const LanePosition<B> &at, unsigned row)
    {
        const double *in = strided(sweep.in, row, B), *y = sweep.other_results + (slice.first_row + at.row);
        if constexpr (P != LOWER)
            UNROLLED_FOR (int r = 0; r < R; r++)
                own[r] = P == UPPER ? load_once(strided(y, at.first_i + r, sweep.rows)) : in[at.first_i + r];
        if constexpr (P == LOWER || P == EISENSTAT_LOWER) {
            const T *from =
                computed_now(strided(static_cast<const T *>(sweep.diagonal) + at.strip, slice.first_row, B * B));
            UNROLLED_FOR (int j = 0; j < B; j++)
                multiplied[j] = P == LOWER ? in[j] : *strided(y, j, sweep.rows);
            UNROLLED_FOR (int e = 0; e < R * B; e++)
                diagonal[e] = load_once(strided(from, e, at.lanes >> at.split_log));
        }
    }

    __device__ __forceinline__ double sum(const Sweep &sweep, int r) const
    {
        double sum = P == LOWER ? 0 : own[r];
        if constexpr (P == LOWER || P == EISENSTAT_LOWER)
            UNROLLED_FOR (int j = 0; j < B; j++)
                sum += diagonal[r * B + j] * multiplied[j];
        return P == LOWER ? sum * sweep.scale : sum;
    }

    /* What `out` gets on top of the result for the row's unknown i. */
    __device__ __forceinline__ double added(unsigned i) const
    {
        double y = 0;
        if constexpr (P == EISENSTAT_LOWER)
            UNROLLED_FOR (unsigned j = 0; j < B; j++)
                y = j == i ? multiplied[j] : y;
        return y;
    }
};

DEVICE void publish_result(const Sweep &sweep, unsigned in_sweep, double value)
{
    store_relaxed(sweep.triangle.results + in_sweep, never_unset(value));
}

/* The stores that no other row waits for. */
DEVICE void finish_result(const Sweep &sweep, unsigned in_sweep, unsigned in_matrix, double value)
{
    sweep.other_results[in_sweep] = unset();
    if (sweep.out)
        sweep.out[in_matrix] = value;
}

template <int B, class T, Pass P>
DEVICE void solve_slice(Sweep &sweep, Slice slice, const Indices<B> &indices, Ring ring)
{
    constexpr int R = Lanes<B>::ROWS, W = Lanes<B>::ENTRIES;
    /* Where the registers allow, the loads of the results overlap those of the factors. */
    constexpr bool LOADS_EARLY =
        B < 3 || (B <= 4 && (P == UPPER || P == EISENSTAT_UPPER || sizeof(T) == sizeof(float)));
    const LanePosition<B> at(slice);
    const unsigned position = slice.first_row + at.row, in_sweep = position + at.first_i * sweep.rows;
    const unsigned in_ring = ring_offset<B>(position, at.first_i), row = indices.row;
    const Start<B, T, P> start(sweep, slice, at, row);
    SliceEntries<B, T> entries(sweep, slice, at, indices, 0);
    if constexpr (LOADS_EARLY)
        entries.load_results(sweep, false);
    wave_sync();
    double sum[R], added[R];
    UNROLLED_FOR (int r = 0; r < R; r++)
        added[r] = start.added(at.first_i + r);
    UNROLLED_FOR (int r = 0; r < R; r++)
        sum[r] = computed_now(at.part ? 0 : start.sum(sweep, r));
    if constexpr (!LOADS_EARLY)
        entries.load_results(sweep, false);
    entries.subtract(sweep, slice, ring, sum);
    if (__builtin_expect(slice.width > W || at.split_log, false)) {
        for (unsigned first = W; first < slice.width; first += W) {
            const Indices<B> further(sweep, slice, first);
            SliceEntries<B, T> more(sweep, slice, at, further, first);
            more.load_results(sweep, false);
            more.subtract(sweep, slice, ring, sum);
        }
#pragma unroll 1
        for (int mask = 1; mask < 1 << at.split_log; mask *= 2)
            UNROLLED_FOR (int r = 0; r < R; r++)
                sum[r] += wave_exchange(sum[r], mask);
    }

    if (at.writes)
        UNROLLED_FOR (int r = 0; r < R; r++)
            ring.at(in_ring)[r] = sum[r];
    wave_sync();
    if (lane_id() == 0)
        release_shared_increment(ring.finished_slices);
    if (at.writes) {
        UNROLLED_FOR (int r = 0; r < R; r++)
            publish_result(sweep, in_sweep + r * sweep.rows, sum[r]);
        UNROLLED_FOR (int r = 0; r < R; r++)
            finish_result(sweep, in_sweep + r * sweep.rows, row * B + at.first_i + r,
                          P == EISENSTAT_LOWER ? sum[r] + added[r] : sum[r]);
    }
}

/* Any block size: a lane for each scalar row, one part, and no ring. */
template <class T, Pass P>
DEVICE void solve_slice_of_large_blocks(Sweep &sweep, Slice slice)
{
    const int n = sweep.block_size, lanes = slice.rows * n;
    const T *values = static_cast<const T *>(sweep.triangle.values) + (int64_t)slice.first_entry * n * n;
    const T *inverse = static_cast<const T *>(sweep.diagonal) + (int64_t)slice.first_row * n * n;
    for (int lane = lane_id(); lane < lanes; lane += WAVE) {
        const int32_t in_sweep = slice.first_row + lane / n + lane % n * sweep.rows,
                      row = sweep.order[slice.first_row + lane / n];
        double sum = P == UPPER ? sweep.other_results[in_sweep] : 0;
        for (int j = 0; P == LOWER && j < n; j++)
            sum += inverse[j * lanes + lane] * sweep.in[row * n + j] * sweep.scale;
        for (int64_t k = 0; k < slice.width; k++) {
            const int32_t column = sweep.triangle.plan.column[slice.first_entry + k * slice.rows + lane / n];
            for (int j = 0; column != PADDING && j < n; j++) {
                const double *result = sweep.triangle.results + column + j * sweep.rows;
                double x = load_relaxed(result);
                for (int tries = 0; is_unset(x) && sweep.spin_limit.allows(tries); tries++)
                    x = load_relaxed(result);
                sum -= values[(k * n + j) * lanes + lane] * x;
            }
        }
        publish_result(sweep, in_sweep, sum);
        finish_result(sweep, in_sweep, row * n + lane % n, sum);
    }
    wave_sync();
}

/* Prefetches a slice's results into L2, so that polling them does not go to device memory. */
template <int B>
DEVICE void warm_results(const Sweep &sweep, Slice slice)
{
    constexpr unsigned LANES = WAVE / B, IN_SECTOR = 4;
    const unsigned row = min(lane_id() % LANES * IN_SECTOR, slice.rows - 1U), i = min(lane_id() / LANES, B - 1U);
    prefetch(sweep.triangle.results + (slice.first_row + row + i * sweep.rows));
}

/* Software pipelining: whatever another load depends on is fetched one iteration ahead. */
template <int B, class T, Pass P>
DEVICE void solve_in_turn(Sweep &sweep, int32_t first, int32_t end, int waves, Ring ring)
{
    const Slice *slices = sweep.triangle.plan.slices;
    Slice slice = slices[first], next = slices[min(first + waves, end - 1)];
    Indices<B> indices(sweep, slice, 0);
    for (int32_t s = first; s < end; s += waves) {
        const Slice after_next = slices[min(s + 2 * waves, end - 1)];
        const Indices<B> next_indices(sweep, next, 0);
        warm_results<B>(sweep, next);
        solve_slice<B, T, P>(sweep, slice, indices, ring);
        slice = next;
        next = after_next;
        indices = next_indices;
    }
}

template <int B, class T, Pass P>
static __global__ void __launch_bounds__(2 * THREADS) sweep_runs(Sweep sweep, const Run *runs)
{
    const int waves = blockDim.x / WAVE;
    const Run run = runs[blockIdx.x];
    const int32_t first = run.first + threadIdx.x / WAVE, end = run.end;
    if constexpr (B == 0) {
        for (int32_t s = first; s < end; s += waves)
            solve_slice_of_large_blocks<T, P>(sweep, sweep.triangle.plan.slices[s]);
    } else {
        __shared__ double results[Lanes<B>::RING_ROWS * B];
        __shared__ int finished_slices;
        if (threadIdx.x == 0)
            finished_slices = run.first;
        __syncthreads();
        if (first < end)
            solve_in_turn<B, T, P>(sweep, first, end, waves, {results, &finished_slices});
    }
}

using SweepKernel = void (*)(Sweep, const Run *);

static SweepKernel kernel_for(const Ilu *ilu, Pass pass)
{
    return with_block_size(ilu->a->host.block_size, [&](auto b) -> SweepKernel {
        if constexpr (b != 0)
            if (pass == EISENSTAT_UPPER || pass == EISENSTAT_LOWER)
                return pass == EISENSTAT_UPPER ? sweep_runs<b, double, EISENSTAT_UPPER>
                                               : sweep_runs<b, double, EISENSTAT_LOWER>;
        if (ilu->settings.fp32)
            return pass == UPPER ? sweep_runs<b, float, UPPER> : sweep_runs<b, float, LOWER>;
        return pass == UPPER ? sweep_runs<b, double, UPPER> : sweep_runs<b, double, LOWER>;
    });
}

int sweep_capacity(const Ilu *ilu, int threads)
{
    int capacity = INT32_MAX;
    for (int pass = LOWER; pass <= (ilu->settings.eisenstat ? EISENSTAT_LOWER : UPPER); pass++)
        capacity =
            std::min(capacity, resident_blocks(gpu_of(ilu->arena.backend), kernel_for(ilu, (Pass)pass), threads));
    return capacity;
}

void unset_results(Ilu *ilu, bool upper)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    fill_unset(gpu, (upper ? ilu->upper : ilu->lower).results, (int64_t)ilu->a->host.rows * ilu->a->host.block_size);
    ilu->upper_is_unset = upper;
}

void sweep(Ilu *ilu, Pass pass, double scale, const double *in, double *out)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    const Pattern &a = ilu->a->host;
    const bool upper = pass == UPPER || pass == EISENSTAT_UPPER;
    const Triangle &own = upper ? ilu->upper : ilu->lower, &other = upper ? ilu->lower : ilu->upper;
    const void *diagonal = pass == EISENSTAT_LOWER ? ilu->eisenstat_diagonal : ilu->pivot_inverses;
    /* A wait within a thread block always ends. */
    const SpinLimit spin_limit = {ilu->dataflow ? ilu->spin_limit.tries : INT32_MAX, ilu->spin_limit.timed_out};
    const Sweep sweep = {own,   a.block_size, (unsigned)a.rows, ilu->order, diagonal,
                         scale, in,           other.results,    out,        spin_limit};
    if (gpu->failure != BACKEND_OK) /* nothing would run, so upper_is_unset must stay */
        return;
    if (ilu->upper_is_unset != upper)
        unset_results(ilu, upper);
    ilu->upper_is_unset = !upper;
    for (int32_t stage = 0; stage < own.plan.stages; stage++) {
        const int32_t *start = own.plan.host_stage_start + stage, blocks = start[1] - start[0];
        /* More wavefronts load further ahead. */
        const int threads = blocks <= ilu->large_blocks ? 2 * THREADS : THREADS;
        if (ilu->dataflow)
            launch_resident(ilu, kernel_for(ilu, pass), blocks, threads, sweep, own.plan.runs);
        else
            launch(gpu, kernel_for(ilu, pass), blocks, threads, sweep, own.plan.runs + start[0]);
    }
}
