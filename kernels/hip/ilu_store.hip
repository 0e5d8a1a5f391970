/* Multiplies each row of L and U by the inverse of its pivot, and writes it in the sweeps' layout.
 * Bytes: the matrix once, and the factors once. Sync: none; a wavefront takes a slice. */
#include "kernels/hip/ilu.h"

struct Store {
    Triangle triangle;
    void *pivot_inverses; /* NULL for the upper triangle */
    int block_size;
    const int32_t *order;
    const double *blocks, *inverse;
    Findings *findings;
};

template <int B, class T>
DEVICE void store_lane(const Store &job, Slice slice, int lanes, int lane)
{
    constexpr int R = Lanes<B>::ROWS;
    const int n = B ? B : job.block_size, split = 1 << slice.split_log, strip = lane >> slice.split_log;
    const int row = strip / (n / R), part = lane & (split - 1);
    const int64_t area = n * n;
    const double *__restrict__ inverse =
        job.inverse + job.order[slice.first_row + row] * area + strip % (n / R) * R * n;
    T *__restrict__ values = static_cast<T *>(job.triangle.values) + slice.first_entry * area + lane;
    bool fits = true;
    for (int64_t k = 0; k < slice.width; k++) {
        const int32_t source = job.triangle.source[slice.first_entry + (k * slice.rows + row) * split + part];
        if (source == PADDING)
            continue;
        const double *__restrict__ block = job.blocks + source * area;
        const auto scaled = [&](int e) {
            double sum = 0;
            UNROLL for (int m = 0; m < n; m++) sum += inverse[e / n * n + m] * block[m * n + e % n];
            fits &= fabs(sum) <= FLT_MAX;
            return (T)sum;
        };
        if constexpr (B) {
            T numbers[R * B];
            UNROLL for (int e = 0; e < R * B; e++) numbers[e] = scaled(e);
            UNROLL for (int e = 0; e < R * B; e++) values[(k * R * B + e) * lanes] = numbers[e];
        } else {
            for (int e = 0; e < n; e++)
                values[(k * n + e) * lanes] = scaled(e);
        }
    }
    if (job.pivot_inverses && part == 0)
        UNROLL for (int e = 0; e < R * n; e++)
        {
            static_cast<T *>(job.pivot_inverses)[slice.first_row * area + e * (lanes >> slice.split_log) + strip] =
                (T)inverse[e];
            fits &= inverse_fits_fp32(inverse[e]);
        }
    if (std::is_same<T, float>::value && !fits)
        job.findings->exceeds_fp32 = 1;
}

template <int B, class T>
static __global__ void __launch_bounds__(THREADS) store_triangle(Store job)
{
    const int64_t own = ((int64_t)blockIdx.x * THREADS + threadIdx.x) / WAVE;
    if (own >= job.triangle.work.count)
        return;
    const Slice slice = job.triangle.work.slices[own];
    const int lanes = slice.rows * ((B ? B : job.block_size) / Lanes<B>::ROWS) << slice.split_log;
    for (int lane = lane_id(); lane < lanes; lane += WAVE)
        store_lane<B, T>(job, slice, lanes, lane);
}

void store_factors(Ilu *ilu, Elimination done)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    const int n = ilu->a->host.block_size;
    for (const bool upper : {false, true}) {
        const Store job = {upper ? ilu->upper : ilu->lower,
                           upper ? nullptr : ilu->pivot_inverses,
                           n,
                           ilu->order,
                           done.blocks ? done.blocks : ilu->a->values,
                           done.inverse,
                           gpu->findings};
        with_block_size(n, [&](auto b) {
            launch(gpu, ilu->settings.fp32 ? store_triangle<b, float> : store_triangle<b, double>,
                   divide_up(job.triangle.work.count, THREADS / gpu->wave), THREADS, job);
        });
    }
}
