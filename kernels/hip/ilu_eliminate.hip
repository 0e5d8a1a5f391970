/* The elimination, on the matrix as it is stored, with the rows taken level by level.
 * Sync: in `dataflow`, the wavefronts of a resident grid take the slices in turn. Where only pivots change, a pivot's
 *       inverse is its own ready flag. Otherwise a row is released through a flag once all its blocks are written. */
#include "kernels/hip/ilu.h"
#include "kernels/hip/invert_together.h"
#include "kernels/hip/level_launch.h"

struct EliminationArgs {
    Pattern a;
    const double *values;
    const int32_t *diagonal, *rows;
    EliminationPlan plan;
    Elimination from, to;
    bool diagonal_only, waits;
    int *finished_rows;
    double *pivot_workspace;
    SpinLimit spin_limit;
    KernelStatus *status;
};

template <int N>
DEVICE void load_block(const double *from, double (&block)[N])
{
    UNROLLED_FOR (int e = 0; e < N; e++)
        block[e] = from[e];
}

template <int B>
DEVICE void invert_pivot(const EliminationArgs &job, int32_t row, const double (&pivot)[B * B])
{
    double inverse[B * B], scale[B];
    int exchanges[B];
    const bool regular = block_invert(B, pivot, inverse, scale, exchanges);
    UNROLLED_FOR (int e = 0; e < B * B; e++)
        store_relaxed(job.to.inverse + (int64_t)row * B * B + e, never_unset(inverse[e]));
    if (!regular)
        report_bad_position(job.status, row);
}

/* D_i = A_ii - sum of A_ik inv(D_k) A_ki, with a lane for each k. */
template <int B>
struct PivotTask {
    static constexpr int GROUP = 0;
    EliminationArgs job;

    /* The whole wavefront calls. Until the previous level is nearly done, one lane polls one number: more polling would
     * delay the stores that it waits for. */
    __device__ __forceinline__ void await(bool wanted, int32_t other, double (&inverse)[B * B])
    {
        const double *from = job.from.inverse + (int64_t)other * B * B;
        if (job.waits && wanted && lane_id() == 0)
            for (int tries = 0; is_unset(load_relaxed(from)) && job.spin_limit.allows(tries);)
                tries++;
        wave_sync();
        UNROLLED_FOR (int e = 0; e < B * B; e++)
            inverse[e] = wanted ? unset() : 0;
        for (int tries = 0;; tries++) {
            bool missing = false;
            UNROLLED_FOR (int e = 0; e < B * B; e++)
                load_relaxed_if(is_unset(inverse[e]), from + e, inverse[e]);
            UNROLLED_FOR (int e = 0; e < B * B; e++)
                missing |= is_unset(inverse[e]);
            if (!job.waits || !wave_any(missing) || wave_any(!job.spin_limit.allows(tries)))
                return;
        }
    }

    __device__ __forceinline__ void operator()(int32_t s)
    {
        const Slice slice = job.plan.slices[s];
        const int split = 1 << slice.split_log, lanes = slice.rows * split;
        const bool active = lane_id() < lanes, leads = active && (lane_id() & (split - 1)) == 0;
        const int32_t position = slice.first_row + (lane_id() >> slice.split_log);
        const int32_t row = leads ? job.rows[position] : 0, diagonal = leads ? job.plan.diagonal[position] : 0;
        const int width = job.from.inverse ? slice.width : 0;
        double pivot[B * B] = {};
        for (int k = 0, entry = slice.first_entry + lane_id(); k == 0 || k < width; k++, entry += lanes) {
            const bool listed = active && k < width;
            const int32_t source = listed ? job.plan.source[entry] : PADDING,
                          transposed = listed ? job.plan.transposed[entry] : PADDING;
            if (k == 0 && leads) {
                load_block(job.values + (int64_t)diagonal * B * B, pivot);
                UNROLLED_FOR (int e = 0; e < B * B; e += 4)
                    prefetch(job.to.inverse + (int64_t)row * B * B + e);
            }
            double left[B * B] = {}, right[B * B] = {}, inverse[B * B], multiplier[B * B];
            const int32_t other = transposed == PADDING ? 0 : job.a.column[source];
            if (transposed != PADDING) {
                load_block(job.values + (int64_t)source * B * B, left);
                load_block(job.values + (int64_t)transposed * B * B, right);
            }
            await(transposed != PADDING, other, inverse);
            block_multiply(B, left, inverse, multiplier);
            block_subtract_product(B, multiplier, right, pivot);
        }
        for (int mask = 1; mask < split; mask *= 2)
            UNROLLED_FOR (int e = 0; e < B * B; e++)
                pivot[e] += wave_exchange(pivot[e], mask);
        if (leads)
            invert_pivot<B>(job, row, pivot);
        wave_sync();
    }
};

/* Any pattern: a wavefront for each row or, for blocks above 8 x 8, a thread block. */
template <int B>
struct RowTask {
    static constexpr int GROUP = B ? 0 : THREADS, BATCH = 16, KEPT_STEPS = 12;
    EliminationArgs job;

    DEVICE int threads() { return B ? WAVE : THREADS; }
    DEVICE int thread() { return (int)threadIdx.x % threads(); }
    DEVICE void sync()
    {
        if constexpr (B)
            wave_sync();
        else
            __syncthreads();
    }

    /* own -= left inverse theirs, for one row of `own` and `left`. */
    DEVICE void update(int n, const double *left, const double *inverse, const double *theirs, double *own)
    {
        if constexpr (B) {
            double sum[B], factors[B];
            load_block(own, sum);
            load_block(left, factors);
            UNROLLED_FOR (int m = 0; m < B; m++) {
                double multiplier = 0;
                UNROLLED_FOR (int q = 0; q < B; q++)
                    multiplier += factors[q] * inverse[q * B + m];
                UNROLLED_FOR (int j = 0; j < B; j++)
                    sum[j] -= multiplier * theirs[m * B + j];
            }
            UNROLLED_FOR (int j = 0; j < B; j++)
                own[j] = sum[j];
        } else {
            for (int m = 0; m < n; m++) {
                double multiplier = 0;
                for (int q = 0; q < n; q++)
                    multiplier += left[q] * inverse[q * n + m];
                for (int j = 0; j < n; j++)
                    own[j] -= multiplier * theirs[m * n + j];
            }
        }
    }

    __device__ __forceinline__ ColumnLists lists_with(int32_t k, int32_t diagonal, int32_t end) const
    {
        const int32_t other = job.a.column[k];
        return {job.diagonal_only ? diagonal : k + 1, job.diagonal_only ? diagonal + 1 : end, job.diagonal[other] + 1,
                job.a.row_start[other + 1]};
    }

    /* An acquire load invalidates the multiprocessor's cache, so the polling uses relaxed loads. */
    __device__ __forceinline__ void await(int32_t other)
    {
        while (job.waits && !acquire(job.finished_rows + other))
            for (int tries = 0; !load_relaxed(job.finished_rows + other); tries++)
                if (!job.spin_limit.allows(tries))
                    return;
    }

    __device__ __forceinline__ void subtract(int n, int32_t k, int64_t other, Match match, int i)
    {
        const int64_t area = n * n;
        double *blocks = job.to.blocks + i * n;
        if (match.own < 0)
            return;
        await(other);
        update(n, blocks + k * area, job.from.inverse + other * area, job.from.blocks + match.theirs * area,
               blocks + match.own * area);
    }

    /* The column searches for a batch of entries come before any wait, for up to KEPT_STEPS matches each. */
    __device__ __forceinline__ void subtract_rows(int n, int32_t first, int32_t diagonal, int32_t end)
    {
        struct Searched {
            int32_t other, steps;
            Match matches[KEPT_STEPS];
        };
        __shared__ Searched all_searched[THREADS / WAVE][BATCH];
        Searched *searched = all_searched[threadIdx.x / threads()];
        const int count = min(BATCH, diagonal - first), lanes = threads() / count;
        if (const int b = thread() / lanes; b < count) {
            const ColumnLists lists = lists_with(first + b, diagonal, end);
            for (int step = thread() % lanes; step < min(search_steps(lists), KEPT_STEPS); step += lanes)
                searched[b].matches[step] = search_step(lists, job.a.column, step);
            if (thread() % lanes == 0) {
                searched[b].other = job.a.column[first + b];
                searched[b].steps = search_steps(lists);
            }
        }
        sync();
        for (int b = 0; b < count; b++) {
            for (int item = thread(); item < searched[b].steps * n; item += threads()) {
                const int step = item / n;
                const Match match = step < KEPT_STEPS
                                        ? searched[b].matches[step]
                                        : search_step(lists_with(first + b, diagonal, end), job.a.column, step);
                subtract(n, first + b, searched[b].other, match, item % n);
            }
            sync();
        }
    }

    __device__ __forceinline__ void invert_large_pivot(int n, int32_t row, const double *pivot)
    {
        __shared__ unsigned all_pivot_keys[THREADS];
        __shared__ double workspaces[THREADS / WAVE][B ? B * B : 1];
        const int own_n = thread() < n ? n : 0, i = thread();
        unsigned *pivot_keys = all_pivot_keys + threadIdx.x - i;
        double *workspace = B ? workspaces[threadIdx.x / WAVE] : job.pivot_workspace + (int64_t)row * n * n;
        double *inverse = job.to.inverse + (int64_t)row * n * n, weight = 0;
        pivot_keys[i] = 0;
        for (int j = 0; j < own_n; j++)
            workspace[i + j * n] = pivot[i * n + j];
        sync();
        invert_together(
            {own_n, i, workspace, pivot_keys}, n, [] { sync(); },
            [&](int r, int c, double value) { inverse[r * n + c] = value; });
        sync();
        for (int j = 0; j < own_n; j++)
            weight += fabs(pivot[i * n + j] * inverse[j * n + i]);
        if (!row_is_regular(weight))
            report_bad_position(job.status, row);
    }

    __device__ __forceinline__ void operator()(int32_t position)
    {
        const int n = B ? B : job.a.block_size;
        const int32_t row = job.rows[position], begin = job.a.row_start[row], end = job.a.row_start[row + 1];
        const int32_t diagonal = job.diagonal[row];
        const int64_t area = n * n;
        for (int64_t at = begin * area + thread(); at < end * area; at += threads())
            job.to.blocks[at] = job.values[at];
        sync();
        for (int32_t first = begin; job.from.inverse && first < diagonal; first += BATCH)
            subtract_rows(n, first, diagonal, end);
        if constexpr (B == 0 || B > MAX_IN_LANE) {
            invert_large_pivot(n, row, job.to.blocks + diagonal * area);
        } else if (thread() == 0) {
            double pivot[B * B];
            load_block(job.to.blocks + diagonal * area, pivot);
            invert_pivot<B>(job, row, pivot);
        }
        sync();
        if (job.waits && thread() == 0)
            release(job.finished_rows + row, 1);
    }
};

template <class Task>
static void run(Ilu *ilu, const Task &task, bool exact)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    const LevelList &list = ilu->elimination.by_level;
    const int blocks = (int)divide_up(list.host_start[list.levels], tasks_in_block<Task>(gpu));
    if (!exact)
        launch(gpu, run_levels<Task>, blocks, THREADS, task, list.start, 0, list.levels, 1);
    else if (!task.job.waits)
        launch_levels(gpu, task, list);
    else
        launch_resident(ilu, run_levels<Task>, std::min(blocks, resident_blocks(gpu, run_levels<Task>, THREADS)),
                        THREADS, task, list.start, 0, list.levels, 1);
}

void eliminate(Ilu *ilu, Elimination from, Elimination to)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    const Pattern &a = ilu->a->device;
    const bool exact = from.inverse == to.inverse;
    const EliminationArgs job = {a,
                                 ilu->a->values,
                                 ilu->diagonal,
                                 ilu->rows_by_level,
                                 ilu->elimination,
                                 from,
                                 to,
                                 ilu->settings.diagonal_only,
                                 exact && ilu->dataflow,
                                 ilu->finished_rows,
                                 ilu->pivot_workspace,
                                 ilu->spin_limit,
                                 gpu->status};
    if (job.waits && ilu->pivots_only)
        fill_unset(gpu, to.inverse, (int64_t)a.rows * a.block_size * a.block_size);
    else if (job.waits)
        gpu->ops->clear(gpu, ilu->finished_rows, a.rows * sizeof(int));
    with_block_size(a.block_size, [&](auto b) {
        if constexpr (b >= 1 && b <= MAX_IN_LANE)
            if (ilu->pivots_only)
                return run(ilu, PivotTask<b>{job}, exact);
        run(ilu, RowTask<b>{job}, exact);
    });
}

static __global__ void __launch_bounds__(THREADS)
    largest_change(LocalMatrix a, const int32_t *diagonal, const double *before, const double *after,
                   KernelStatus *status)
{
    const int n = a.device.block_size;
    const int64_t row = thread_index(), area = n * n;
    report_maximum(status, row < a.device.rows ? inverse_change(n, a.values + diagonal[row] * area, before + row * area,
                                                                after + row * area)
                                               : 0);
}

void measure_change(Ilu *ilu, Elimination before, Elimination after)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    launch(gpu, largest_change, divide_up(ilu->a->host.rows, THREADS), THREADS, *ilu->a, ilu->diagonal, before.inverse,
           after.inverse, gpu->status);
}
