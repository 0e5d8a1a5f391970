/* Multiplies each row of L and U by the inverse of its pivot, and writes it in the sweeps' layout.
 * Bytes: the matrix once, and the factors once. Sync: none; a wavefront takes a slice. */
#include "kernels/hip/ilu.h"

struct StoreArgs {
    Triangle triangle;
    void *pivot_inverses; /* NULL for the upper triangle */
    int block_size;
    const int32_t *order;
    const double *blocks, *inverse;
    KernelStatus *status;
    double *eisenstat_diagonal; /* if wanted; with the matrix's values and diagonal positions */
    const double *values;
    const int32_t *diagonal;
};

template <int B, class T>
DEVICE void store_lane(const StoreArgs &job, Slice slice, int lanes, int lane)
{
    constexpr int R = Lanes<B>::ROWS;
    const int n = B ? B : job.block_size, split = 1 << slice.split_log, strip = lane >> slice.split_log;
    const int row = strip / (n / R), part = lane & (split - 1);
    const int64_t area = n * n;
    const int32_t in_matrix = job.order[slice.first_row + row], first_i = strip % (n / R) * R;
    const double *__restrict__ inverse = job.inverse + in_matrix * area + first_i * n;
    T *__restrict__ values = static_cast<T *>(job.triangle.values) + slice.first_entry * area + lane;
    bool fits = true;
    const auto scaled = [&](const double *__restrict__ block, int e) {
        double sum = 0;
        UNROLLED_FOR (int m = 0; m < n; m++)
            sum += inverse[e / n * n + m] * block[m * n + e % n];
        fits &= fabs(sum) <= FLT_MAX;
        return (T)sum;
    };
    for (int64_t k = 0; k < slice.width; k++) {
        const int32_t source = job.triangle.plan.source[slice.first_entry + (k * slice.rows + row) * split + part];
        if (source == PADDING)
            continue;
        const double *block = job.blocks + source * area;
        if constexpr (B) {
            T numbers[R * B];
            UNROLLED_FOR (int e = 0; e < R * B; e++)
                numbers[e] = scaled(block, e);
            UNROLLED_FOR (int e = 0; e < R * B; e++)
                values[(k * R * B + e) * lanes] = numbers[e];
        } else {
            for (int e = 0; e < n; e++)
                values[(k * n + e) * lanes] = scaled(block, e);
        }
    }
    const auto in_diagonal = [&](int e) { return slice.first_row * area + e * (lanes >> slice.split_log) + strip; };
    if (job.pivot_inverses && part == 0)
        UNROLLED_FOR (int e = 0; e < R * n; e++) {
            static_cast<T *>(job.pivot_inverses)[in_diagonal(e)] = (T)inverse[e];
            fits &= inverse_fits_fp32(inverse[e]);
        }
    if (job.eisenstat_diagonal && part == 0)
        UNROLLED_FOR (int e = 0; e < R * n; e++)
            job.eisenstat_diagonal[in_diagonal(e)] =
                scaled(job.values + job.diagonal[in_matrix] * area, e) - (first_i + e / n == e % n ? 2 : 0);
    if (std::is_same<T, float>::value && !fits)
        job.status->exceeds_fp32 = 1;
}

template <int B, class T>
static __global__ void __launch_bounds__(THREADS) store_triangle(StoreArgs job)
{
    const int64_t own = thread_index() / WAVE;
    if (own >= job.triangle.plan.count)
        return;
    const Slice slice = job.triangle.plan.slices[own];
    const int lanes = slice.rows * ((B ? B : job.block_size) / Lanes<B>::ROWS) << slice.split_log;
    for (int lane = lane_id(); lane < lanes; lane += WAVE)
        store_lane<B, T>(job, slice, lanes, lane);
}

void store_factors(Ilu *ilu, Elimination done)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    const int n = ilu->a->host.block_size;
    for (const bool upper : {false, true}) {
        const StoreArgs job = {upper ? ilu->upper : ilu->lower,
                               upper ? nullptr : ilu->pivot_inverses,
                               n,
                               ilu->order,
                               done.blocks ? done.blocks : ilu->a->values,
                               done.inverse,
                               gpu->status,
                               upper ? nullptr : ilu->eisenstat_diagonal,
                               ilu->a->values,
                               ilu->diagonal};
        with_block_size(n, [&](auto b) {
            launch(gpu, ilu->settings.fp32 ? store_triangle<b, float> : store_triangle<b, double>,
                   divide_up(job.triangle.plan.count, THREADS / gpu->wave), THREADS, job);
        });
    }
}
