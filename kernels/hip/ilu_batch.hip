/* The triangular solves for a batch of vectors, on the layout of ilu_sweep.hip and with its order of sums.
 * Layout: the wavefronts of the whole grid take the slices in turn, level by level. One loads a slice's entries once,
 *         and solves for one vector after another, so each level follows the last by one vector: a software pipeline.
 * Bytes:  for two sweeps, the factors and their columns once, and seven vectors for each of the batch.
 * Sync:   a wavefront polls the results that it needs in global memory. Each sweep resets the other triangle's results
 *         to UNSET. This is for `dataflow` alone: a launch for each level is slower than `levels` vector by vector. */
#include "kernels/batch.h"
#include "kernels/hip/ilu.h"
#include "kernels/hip/planning.h"

struct BatchSweep {
    Triangle triangle; /* the results of one vector follow those of the last */
    const int32_t *slice_order, *order;
    const void *pivot_inverses; /* NULL in the upper sweep */
    bool fp32;
    unsigned rows;
    double scale;
    double *other_results;
    SpinLimit spin_limit;
    Batch vectors;
};

/* N numbers of the factors, `stride` apart; or zeros. */
template <int N>
DEVICE void load_factors(const BatchSweep &sweep, const void *numbers, int64_t first, unsigned stride, bool wanted,
                         double (&value)[N])
{
    if (sweep.fp32) {
        float narrow[N];
        UNROLLED_FOR (int e = 0; e < N; e++)
            narrow[e] = wanted ? load_once(strided(static_cast<const float *>(numbers) + first, e, stride)) : 0;
        UNROLLED_FOR (int e = 0; e < N; e++)
            value[e] = narrow[e];
    } else {
        UNROLLED_FOR (int e = 0; e < N; e++)
            value[e] = wanted ? load_once(strided(static_cast<const double *>(numbers) + first, e, stride)) : 0;
    }
}

/* The entries that a lane holds at once, from entry `first` of its part on. */
template <int B, int W>
struct HeldEntries {
    static constexpr int R = Lanes<B>::ROWS;
    int32_t position[W];
    double value[W][R * B], x[W][B] = {};

    __device__ __forceinline__ HeldEntries(const BatchSweep &sweep, Slice slice, const LanePosition<B> &at,
                                           unsigned first)
    {
        const unsigned stride = slice.rows << at.split_log;
        UNROLLED_FOR (int k = 0; k < W; k++) {
            const unsigned entry = slice.first_entry + (first + k) * stride;
            const bool exists = first + k < slice.width;
            position[k] = exists ? sweep.triangle.plan.column[entry + (at.row << at.split_log) + at.part] : PADDING;
            load_factors(sweep, sweep.triangle.values, (int64_t)entry * B * B + at.lane, at.lanes, exists, value[k]);
        }
        UNROLLED_FOR (int k = 0; k < W; k++) /* there is no ring */
            position[k] = position[k] < PADDING ? -2 - position[k] : position[k];
    }

    __device__ __forceinline__ void load(int k, bool wanted, const double *results, unsigned rows)
    {
        UNROLLED_FOR (int j = 0; j < B; j++)
            load_relaxed_if(wanted, results + ((unsigned)not_hoisted(position[k]) + j * rows), x[k][j]);
    }

    /* Loads the results that the entries multiply, and polls those that are not yet there. */
    __device__ __forceinline__ void subtract(const double *results, unsigned rows, SpinLimit &spin_limit,
                                             double (&sum)[R])
    {
        UNROLLED_FOR (int k = 0; k < W; k++)
            load(k, position[k] != PADDING, results, rows);
        for (int tries = 0;; tries++) {
            bool missing[W] = {}, any = false;
            UNROLLED_FOR (int k = 0; k < W; k++) {
                UNROLLED_FOR (int j = 0; j < B; j++)
                    missing[k] |= is_unset(x[k][j]);
                any |= missing[k];
            }
            if (!wave_any(any) || !spin_limit.allows(tries))
                break;
            UNROLLED_FOR (int k = 0; k < W; k++)
                load(k, missing[k], results, rows);
        }
        UNROLLED_FOR (int k = 0; k < W; k++)
            UNROLLED_FOR (int j = 0; j < B; j++)
                UNROLLED_FOR (int r = 0; r < R; r++)
                    sum[r] -= value[k][r * B + j] * x[k][j];
    }
};

/* The rest of a row that is too long for its lanes' registers, an entry at a time. */
template <int B>
DEVICE void subtract_further_entries(const BatchSweep &sweep, Slice slice, const LanePosition<B> &at,
                                     const double *results, SpinLimit &spin_limit, double (&sum)[Lanes<B>::ROWS])
{
#pragma unroll 1
    for (unsigned k = Lanes<B>::ENTRIES; k < slice.width; k++)
        HeldEntries<B, 1>(sweep, slice, at, k).subtract(results, sweep.rows, spin_limit, sum);
}

/* A wavefront's shared memory. Vectors in the matrix's order pass through `unknowns`, so that neighbouring lanes access
 * neighbouring numbers of a row. */
template <int B>
struct WaveMemory {
    static constexpr int R = Lanes<B>::ROWS;
    double unknowns[R * WAVE], inverse[R * B][WAVE];
};

template <int B>
DEVICE void solve_slice(const BatchSweep &sweep, Slice slice, SpinLimit &spin_limit, WaveMemory<B> &shared)
{
    constexpr int R = Lanes<B>::ROWS, W = Lanes<B>::ENTRIES;
    const LanePosition<B> at(slice);
    const bool lower = sweep.pivot_inverses;
    const unsigned rows = sweep.rows, in_sweep = slice.first_row + at.row + at.first_i * rows;
    const size_t length = (size_t)rows * B;
    unsigned in_matrix[R];
    UNROLLED_FOR (int r = 0; r < R; r++) {
        const unsigned unknown = min(r * WAVE + lane_id(), (int)slice.rows * B - 1);
        in_matrix[r] = sweep.order[slice.first_row + unknown / B] * B + unknown % B;
    }
    if (lower) {
        double inverse[R * B];
        load_factors(sweep, sweep.pivot_inverses, (int64_t)slice.first_row * B * B + at.strip, at.lanes >> at.split_log,
                     true, inverse);
        UNROLLED_FOR (int e = 0; e < R * B; e++)
            shared.inverse[e][lane_id()] = inverse[e];
    }
    HeldEntries<B, W> entries(sweep, slice, at, 0);
    double next[R];
    /* Without the prefetches, polling a result and storing part of a sector both wait for device memory. Any further
     * ahead, the lines crowd each other out of the cache. */
    const auto load_ahead = [&](int c) {
        UNROLLED_FOR (int r = 0; r < R; r++)
            next[r] = lower ? sweep.vectors.in[c][in_matrix[r]]
                            : load_once(sweep.other_results + c * length + (in_sweep + r * rows));
        UNROLLED_FOR (int r = 0; r < R; r++) {
            prefetch(sweep.triangle.results + c * length + (in_sweep + r * rows));
            if (!lower)
                prefetch(sweep.vectors.out[c] + in_matrix[r]);
        }
    };
    load_ahead(0);
#pragma unroll 1
    for (int c = 0; c < sweep.vectors.count; c++) {
        double *results = sweep.triangle.results + c * length, sum[R];
        UNROLLED_FOR (int r = 0; r < R; r++)
            sum[r] = next[r];
        if (c + 1 < sweep.vectors.count)
            load_ahead(c + 1);
        if (lower) {
            UNROLLED_FOR (int r = 0; r < R; r++)
                shared.unknowns[r * WAVE + lane_id()] = sum[r];
            wave_sync();
            UNROLLED_FOR (int r = 0; r < R; r++) {
                sum[r] = 0;
                UNROLLED_FOR (int j = 0; j < B; j++)
                    sum[r] += shared.inverse[r * B + j][lane_id()] * shared.unknowns[at.row * B + j];
                sum[r] *= sweep.scale;
            }
        }
        UNROLLED_FOR (int r = 0; r < R; r++)
            sum[r] = computed_now(at.part ? 0 : sum[r]);
        entries.subtract(results, rows, spin_limit, sum);
        if (__builtin_expect(slice.width > W, false))
            subtract_further_entries(sweep, slice, at, results, spin_limit, sum);
#pragma unroll 1
        for (int mask = 1; mask < 1 << at.split_log; mask *= 2)
            UNROLLED_FOR (int r = 0; r < R; r++)
                sum[r] += wave_exchange(sum[r], mask);
        if (at.writes)
            UNROLLED_FOR (int r = 0; r < R; r++)
                store_relaxed(results + (in_sweep + r * rows), never_unset(sum[r]));
        if (at.writes)
            UNROLLED_FOR (int r = 0; r < R; r++) {
                sweep.other_results[c * length + (in_sweep + r * rows)] = unset();
                if (!lower)
                    shared.unknowns[at.row * B + at.first_i + r] = sum[r];
            }
        wave_sync();
        if (lower)
            continue;
        UNROLLED_FOR (int r = 0; r < R; r++)
            if (r * WAVE + lane_id() < (int)slice.rows * B)
                sweep.vectors.out[c][in_matrix[r]] = shared.unknowns[r * WAVE + lane_id()];
        wave_sync();
    }
}

template <int B>
static __global__ void __launch_bounds__(THREADS, B <= 6 ? 2 : 1) sweep_slices(const BatchSweep sweep)
{
    __shared__ WaveMemory<B> shared[THREADS / WAVE];
    SpinLimit spin_limit = sweep.spin_limit;
    /* Neighbouring slices go to different thread blocks, which spreads a narrow level over the GPU. */
    const int wave = threadIdx.x / WAVE;
    for (int32_t s = wave * gridDim.x + blockIdx.x; s < sweep.triangle.plan.count; s += gridDim.x * (THREADS / WAVE))
        solve_slice<B>(sweep, sweep.triangle.plan.slices[sweep.slice_order[s]], spin_limit, shared[wave]);
}

using BatchKernel = void (*)(BatchSweep);

/* NULL for large blocks. */
static BatchKernel kernel_for(const Ilu *ilu)
{
    return with_block_size(ilu->a->host.block_size, [](auto b) -> BatchKernel {
        if constexpr (b == 0)
            return nullptr;
        else
            return sweep_slices<b>;
    });
}

static __global__ void list_slice_levels(int32_t count, const Slice *slices, const int32_t *order, Levels levels,
                                         bool upper, uint64_t *keys, int32_t *numbers, int32_t *in_level)
{
    const int64_t s = thread_index();
    if (s >= count)
        return;
    const int32_t forward = levels.of_row[order[slices[s].first_row]];
    const int32_t level = upper ? levels.count - 1 - forward : forward;
    keys[s] = level;
    numbers[s] = (int32_t)s;
    atomicAdd(in_level + level, 1);
}

static SliceOrder sort_slices(Ilu *ilu, const Levels &levels, bool upper)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    const SweepPlan &plan = (upper ? ilu->upper : ilu->lower).plan;
    ScopedArena scratch(gpu);
    uint64_t *keys = DEVICE_ARRAY(&scratch, uint64_t, plan.count);
    int32_t *start = DEVICE_ARRAY(&scratch, int32_t, levels.count + 1LL);
    int32_t *slices = DEVICE_ARRAY(&ilu->batch.plan_arena, int32_t, plan.count);
    if (has_failed(gpu))
        return {};
    launch_items(gpu, list_slice_levels, plan.count, plan.slices, ilu->order, levels, upper, keys, slices, start);
    gpu->ops->primitives->sort_pairs(gpu, plan.count, bits_for(levels.count), keys, slices);
    gpu->ops->primitives->scan(gpu, levels.count, start, nullptr);
    return {levels.count, slices, download(&ilu->batch.plan_arena, start, levels.count + 1LL)};
}

static void plan_batches(Ilu *ilu)
{
    Backend *backend = ilu->arena.backend;
    ScopedArena scratch(backend);
    const Levels levels = levels_create(&scratch, &ilu->a->device);
    for (const bool upper : {false, true})
        ilu->batch.order[upper] = sort_slices(ilu, levels, upper);
    ilu->batch.blocks = resident_blocks(gpu_of(backend), kernel_for(ilu), THREADS);
    if (has_failed(backend)) {
        arena_free(&ilu->batch.plan_arena);
        ilu->batch.blocks = 0;
    }
}

void gpu_ilu_reserve(Ilu *ilu, int capacity)
{
    IluBatch &batch = ilu->batch;
    const int64_t numbers = (int64_t)ilu->a->host.rows * ilu->a->host.block_size * capacity;
    arena_free(&batch.arena);
    batch.results[0] = batch.results[1] = nullptr;
    if (!numbers || !ilu->dataflow || !kernel_for(ilu))
        return;
    if (!batch.blocks)
        plan_batches(ilu);
    for (double *&results : batch.results)
        results = DEVICE_UNINIT(&batch.arena, double, numbers);
    if (!has_failed(ilu->arena.backend))
        fill_unset(gpu_of(ilu->arena.backend), batch.results[0], numbers);
}

/* The pipeline is as many levels deep as there are vectors. Further wavefronts would only poll. */
static int useful_blocks(const Ilu *ilu, const SliceOrder &order, int vectors)
{
    int64_t widest = 0;
    for (int32_t level = 0; level < order.levels; level++)
        widest = std::max<int64_t>(widest, order.host_level_start[level + 1] - order.host_level_start[level]);
    return (int)std::min<int64_t>(ilu->batch.blocks, widest * divide_up(vectors, 4));
}

static void sweep_batch(Ilu *ilu, bool upper, double scale, const Batch &vectors)
{
    const IluBatch &batch = ilu->batch;
    const SliceOrder &order = batch.order[upper];
    Triangle triangle = upper ? ilu->upper : ilu->lower;
    triangle.results = batch.results[upper];
    const BatchSweep sweep = {triangle,
                              order.slices,
                              ilu->order,
                              upper ? nullptr : ilu->pivot_inverses,
                              ilu->settings.fp32,
                              (unsigned)ilu->a->host.rows,
                              scale,
                              batch.results[!upper],
                              ilu->spin_limit,
                              vectors};
    launch_resident(ilu, kernel_for(ilu), useful_blocks(ilu, order, vectors.count), THREADS, sweep);
}

void gpu_ilu_apply_batch(Ilu *ilu, double scale, const Batch *batch)
{
    /* A sweep of one vector passes most results on through shared memory, which is faster for a few. */
    constexpr int MIN_VECTORS = 4;
    if (!ilu->dataflow || !ilu->batch.results[1] || batch->count < MIN_VECTORS) {
        for (int c = 0; c < batch->count; c++)
            gpu_ilu_apply(ilu, scale, batch->in[c], batch->out[c]);
        return;
    }
    sweep_batch(ilu, false, scale, *batch);
    sweep_batch(ilu, true, 1, *batch);
}
