/* The two triangular solves.
 * Layout: see ilu.h and plan/slices.h. Only r and z are in the matrix's order; the lower sweep gathers the one, and the
 *         upper scatters the other.
 * Bytes:  the factors and their columns, and seven vectors.
 * Sync:   in `dataflow`, a worker's wavefronts take its slices in turn. Each loads all that it can, and only then
 * waits: for other workers' results, which it polls in global memory, and for the worker's own earlier levels, whose
 *         results are in a ring in shared memory. Each sweep resets the results of the other to UNSET. */
#include "kernels/hip/ilu.h"

struct Sweep {
    Triangle triangle;
    bool upper;
    int block_size;
    unsigned rows;
    const int32_t *order;
    const void *pivot_inverses;
    double scale;
    const double *r;
    double *other_results, *z;
    Patience patience;
};

/* A worker's shared memory. */
struct Ring {
    double *results;
    int *finished_slices;

    __device__ volatile double *at(unsigned offset) const
    {
        return reinterpret_cast<double *>(reinterpret_cast<char *>(results) + offset);
    }
};

template <int B>
DEVICE unsigned ring_offset(unsigned position, unsigned i)
{
    return (position % Lanes<B>::RING_ROWS * B + i) * sizeof(double);
}

/* Where a lane is in its slice. A lane past the slice's end repeats lane 0, so that no branch divides a wavefront. */
template <int B>
struct Place {
    static constexpr unsigned STRIPS = B / Lanes<B>::ROWS;
    unsigned split_log, lanes, lane, part, strip, row, first_i;
    bool writes;

    __device__ explicit Place(Slice slice)
    {
        split_log = slice.split_log;
        lanes = slice.rows * STRIPS << split_log;
        lane = (unsigned)lane_id() < lanes ? lane_id() : 0;
        part = lane & ((1 << split_log) - 1);
        strip = lane >> split_log;
        row = strip / STRIPS;
        first_i = strip % STRIPS * Lanes<B>::ROWS;
        writes = (unsigned)lane_id() < lanes && part == 0;
    }
};

/* The entries that a lane holds at once. */
template <int B, class T>
struct Entries {
    static constexpr int R = Lanes<B>::ROWS, W = Lanes<B>::ENTRIES;
    int32_t column[W];
    T value[W][R * B];

    __device__ __forceinline__ void load(const Triangle &triangle, Slice slice, const Place<B> &at, unsigned first)
    {
        const unsigned stride = slice.rows << at.split_log, entry = slice.first_entry + first * stride;
        const int left = slice.width - first;
        const int32_t *columns = computed_now(triangle.column + (entry + (at.row << at.split_log) + at.part));
        const T *values = computed_now(strided(static_cast<const T *>(triangle.values) + at.lane, entry, B * B));
        UNROLL for (int k = 0; k < W; k++) column[k] = k < left ? load_once(strided(columns, k, stride)) : PADDING;
        UNROLL for (int k = 0; k < W; k++) UNROLL for (int e = 0; e < R * B; e++) value[k][e] =
            k < left ? load_once(strided(values, k * R * B + e, at.lanes)) : 0;
    }

    __device__ __forceinline__ void await(Sweep &sweep, double (&x)[W][B]) const
    {
        const double *results[W];
        UNROLL for (int k = 0; k < W; k++)
        {
            results[k] = computed_now(sweep.triangle.results + column[k]);
            UNROLL for (int j = 0; j < B; j++) x[k][j] = column[k] >= 0 ? unset() : 0;
        }
        for (int tries = 0;; tries++) {
            bool missing = false;
            UNROLL for (int k = 0; k < W; k++) UNROLL for (int j = 0; j < B; j++)
                peek_if(is_unset(x[k][j]), strided(results[k], j, sweep.rows), x[k][j]);
            UNROLL for (int k = 0; k < W; k++) UNROLL for (int j = 0; j < B; j++) missing |= is_unset(x[k][j]);
            if (!wave_any(missing) || !sweep.patience.allows(tries))
                return;
        }
    }

    template <bool Dataflow>
    __device__ __forceinline__ void subtract(Sweep &sweep, Slice slice, Ring ring, double (&sum)[R]) const
    {
        double x[W][B];
        if constexpr (Dataflow) {
            unsigned in_ring[W];
            UNROLL for (int k = 0; k < W; k++) in_ring[k] = computed_now(ring_offset<B>(-2 - column[k], 0));
            await(sweep, x);
            /* No bound is needed here: the worker's other wavefronts are resident, and their own waits end. */
            while (acquire_shared(ring.finished_slices) < slice.after) {
            }
            UNROLL for (int k = 0; k < W; k++) UNROLL for (int j = 0; j < B; j++) if (column[k] < PADDING) x[k][j] =
                ring.at(in_ring[k])[j];
        } else {
            UNROLL for (int k = 0; k < W; k++) UNROLL for (int j = 0; j < B; j++) x[k][j] =
                column[k] == PADDING ? 0
                                     : *strided(sweep.triangle.results + max(column[k], -2 - column[k]), j, sweep.rows);
        }
        UNROLL for (int k = 0; k < W; k++) UNROLL for (int j = 0; j < B; j++) UNROLL for (int r = 0; r < R; r++)
            sum[r] -= value[k][r * B + j] * x[k][j];
    }
};

template <int B, class T>
DEVICE void start_sums(const Sweep &sweep, Slice slice, const Place<B> &at, unsigned row, unsigned in_sweep,
                       double (&sum)[Lanes<B>::ROWS])
{
    constexpr int R = Lanes<B>::ROWS;
    if (sweep.upper) {
        const double *y = computed_now(sweep.other_results + in_sweep);
        UNROLL for (int r = 0; r < R; r++) sum[r] = *strided(y, r, sweep.rows);
    } else {
        const T *inverse =
            computed_now(strided(static_cast<const T *>(sweep.pivot_inverses) + at.strip, slice.first_row, B * B));
        const double *residual = strided(sweep.r, row, B);
        UNROLL for (int r = 0; r < R; r++)
        {
            sum[r] = 0;
            UNROLL for (int j = 0; j < B; j++) sum[r] +=
                load_once(strided(inverse, r * B + j, at.lanes >> at.split_log)) * residual[j];
            sum[r] *= sweep.scale;
        }
    }
    UNROLL for (int r = 0; r < R; r++) sum[r] = at.part ? 0 : sum[r];
}

template <bool Dataflow>
DEVICE void post_result(const Sweep &sweep, unsigned in_sweep, double value)
{
    if constexpr (Dataflow)
        post(sweep.triangle.results + in_sweep, never_unset(value));
    else
        sweep.triangle.results[in_sweep] = value;
}

/* What no other row waits for. */
template <bool Dataflow>
DEVICE void finish_result(const Sweep &sweep, unsigned in_sweep, unsigned in_matrix, double value)
{
    if constexpr (Dataflow)
        sweep.other_results[in_sweep] = unset();
    if (sweep.upper)
        sweep.z[in_matrix] = value;
}

/* `row` is this lane's block row in the matrix. */
template <int B, class T, bool Dataflow>
DEVICE void solve_slice(Sweep &sweep, Slice slice, unsigned row, Ring ring)
{
    constexpr int R = Lanes<B>::ROWS, W = Lanes<B>::ENTRIES;
    const Place<B> at(slice);
    const unsigned position = slice.first_row + at.row, in_sweep = computed_now(position + at.first_i * sweep.rows);
    const unsigned in_ring = computed_now(ring_offset<B>(position, at.first_i));
    Entries<B, T> entries;
    double sum[R];
    entries.load(sweep.triangle, slice, at, 0);
    start_sums<B, T>(sweep, slice, at, row, in_sweep, sum);
    entries.template subtract<Dataflow>(sweep, slice, ring, sum);
    if (__builtin_expect(slice.width > W || at.split_log, false)) {
        for (unsigned first = W; first < slice.width; first += W) {
            entries.load(sweep.triangle, slice, at, first);
            entries.template subtract<Dataflow>(sweep, slice, ring, sum);
        }
#pragma unroll 1
        for (int mask = 1; mask < 1 << at.split_log; mask *= 2)
            UNROLL for (int r = 0; r < R; r++) sum[r] += wave_exchange(sum[r], mask);
    }

    if constexpr (Dataflow) {
        if (at.writes)
            UNROLL for (int r = 0; r < R; r++) ring.at(in_ring)[r] = sum[r];
        wave_sync();
        if (lane_id() == 0)
            release_shared_increment(ring.finished_slices);
    }
    if (at.writes) {
        UNROLL for (int r = 0; r < R; r++) post_result<Dataflow>(sweep, in_sweep + r * sweep.rows, sum[r]);
        UNROLL for (int r = 0; r < R; r++)
            finish_result<Dataflow>(sweep, in_sweep + r * sweep.rows, row * B + at.first_i + r, sum[r]);
    }
}

/* Any block size: a lane for each scalar row, one part, and no ring. */
template <class T, bool Dataflow>
DEVICE void solve_slice_of_large_blocks(Sweep &sweep, Slice slice)
{
    const int n = sweep.block_size, lanes = slice.rows * n;
    const T *values = static_cast<const T *>(sweep.triangle.values) + (int64_t)slice.first_entry * n * n;
    const T *inverse = static_cast<const T *>(sweep.pivot_inverses) + (int64_t)slice.first_row * n * n;
    for (int lane = lane_id(); lane < lanes; lane += WAVE) {
        const int32_t in_sweep = slice.first_row + lane / n + lane % n * sweep.rows,
                      row = sweep.order[slice.first_row + lane / n];
        double sum = sweep.upper ? sweep.other_results[in_sweep] : 0;
        for (int j = 0; !sweep.upper && j < n; j++)
            sum += inverse[j * lanes + lane] * sweep.r[row * n + j] * sweep.scale;
        for (int64_t k = 0; k < slice.width; k++) {
            const int32_t column = sweep.triangle.column[slice.first_entry + k * slice.rows + lane / n];
            for (int j = 0; column != PADDING && j < n; j++) {
                const double *result = sweep.triangle.results + column + j * sweep.rows;
                double x = Dataflow ? peek(result) : *result;
                for (int tries = 0; Dataflow && is_unset(x) && sweep.patience.allows(tries); tries++)
                    x = peek(result);
                sum -= values[(k * n + j) * lanes + lane] * x;
            }
        }
        post_result<Dataflow>(sweep, in_sweep, sum);
        finish_result<Dataflow>(sweep, in_sweep, row * n + lane % n, sum);
    }
    wave_sync();
}

template <int B>
DEVICE int32_t own_row(const Sweep &sweep, Slice slice)
{
    return sweep.order[slice.first_row + Place<B>(slice).row];
}

template <int B, class T>
static __global__ void __launch_bounds__(2 * THREADS) sweep_dataflow(Sweep sweep)
{
    const int waves = blockDim.x / WAVE;
    const int32_t first = sweep.triangle.worker_start[blockIdx.x] + threadIdx.x / WAVE;
    const int32_t end = sweep.triangle.worker_start[blockIdx.x + 1];
    const Slice *slices = sweep.triangle.work.slices;
    if constexpr (B == 0) {
        for (int32_t s = first; s < end; s += waves)
            solve_slice_of_large_blocks<T, true>(sweep, slices[s]);
    } else {
        __shared__ double results[Lanes<B>::RING_ROWS * B];
        __shared__ int finished_slices;
        if (threadIdx.x == 0)
            finished_slices = 0;
        __syncthreads();
        if (first >= end)
            return;
        /* Whatever another load depends on is fetched a turn ahead. */
        Slice slice = slices[first], next = slices[min(first + waves, end - 1)];
        int32_t row = own_row<B>(sweep, slice);
        for (int32_t s = first; s < end; s += waves) {
            const Slice after_next = slices[min(s + 2 * waves, end - 1)];
            const int32_t next_row = own_row<B>(sweep, next);
            solve_slice<B, T, true>(sweep, slice, row, {results, &finished_slices});
            slice = next;
            next = after_next;
            row = next_row;
        }
    }
}

template <int B, class T>
struct SweepTask {
    static constexpr int GROUP = 0;
    Sweep sweep;

    __device__ __forceinline__ void operator()(Slice slice)
    {
        if constexpr (B == 0)
            solve_slice_of_large_blocks<T, false>(sweep, slice);
        else
            solve_slice<B, T, false>(sweep, slice, own_row<B>(sweep, slice), {});
    }
};

int sweep_capacity(Gpu *gpu, int block_size, bool fp32, int threads)
{
    return with_block_size(block_size, [&](auto b) {
        return resident_blocks(gpu, fp32 ? sweep_dataflow<b, float> : sweep_dataflow<b, double>, threads);
    });
}

template <int B, class T>
static void launch_sweep(Ilu *ilu, bool dataflow, const Sweep &sweep)
{
    if (dataflow)
        launch_resident(ilu, sweep_dataflow<B, T>, ilu->workers, ilu->worker_threads, sweep);
    else
        launch_levels(gpu_of(ilu->arena.backend), SweepTask<B, T>{sweep}, sweep.triangle.work);
}

void sweep(Ilu *ilu, bool dataflow, double scale, const double *r, double *z)
{
    const int n = ilu->a->host.block_size;
    for (const bool upper : {false, true}) {
        const Sweep sweep = {upper ? ilu->upper : ilu->lower,
                             upper,
                             n,
                             (unsigned)ilu->a->host.rows,
                             ilu->order,
                             ilu->pivot_inverses,
                             scale,
                             r,
                             upper ? ilu->lower.results : ilu->upper.results,
                             z,
                             ilu->patience};
        with_block_size(n, [&](auto b) {
            (ilu->settings.fp32 ? launch_sweep<b, float> : launch_sweep<b, double>)(ilu, dataflow, sweep);
        });
    }
}
