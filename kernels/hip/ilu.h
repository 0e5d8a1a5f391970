/* Block ILU(0) on the GPU, in the form of the CPU back end: y = inv(D) r - L' y, then z = y - U' z.
 *
 * The factors have one layout and two schedules. `dataflow` launches once, with every thread block resident, and each
 * row waits for those that it needs. In `levels` no thread block waits for another: the sweeps launch a kernel for each
 * stage, and the elimination for each level. */
#ifndef KERNELS_HIP_ILU_H
#define KERNELS_HIP_ILU_H

#include "kernels/hip/ilu_plan.h"
#include "kernels/hip/wave.h"

/* How a sweep's lanes share block rows of size B, so that what a lane needs fits its registers. A lane has ROWS scalar
 * rows of one part of a block row. For B = 0, any size, it has one. */
template <int B>
struct Lanes {
    static constexpr int ROWS = B == 0 ? 1 : B <= 3 ? B : B == 4 ? 2 : 1;
    static constexpr int ENTRIES = B == 1 || B == 2 ? 4 : 3;
    static constexpr int RING_ROWS = B == 0 ? 0 : B <= 3 ? 1024 : B <= 6 ? 512 : 256;
};

/* A lane's position in its slice. A lane past the slice's end repeats lane 0, to avoid divergence. */
template <int B>
struct LanePosition {
    static constexpr unsigned STRIPS = B / Lanes<B>::ROWS;
    unsigned split_log, lanes, lane, part, strip, row, first_i;
    bool writes;

    __device__ explicit LanePosition(Slice slice)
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

/* The largest block size at which a lane of the elimination can hold three blocks in its registers. */
constexpr int MAX_IN_LANE = 4;

/* Value j of a lane's scalar row r, in its k-th entry, is at
 *     first_entry * B * B + ((k * ROWS + r) * B + j) * lanes + lane,
 * and the inverses of the pivots are laid out likewise, with one entry and one part. */
struct Triangle {
    SweepPlan plan;
    void *values;
    /* Unknown i of the row at `position` is at i * rows + position. Between sweeps, one triangle's are all UNSET. */
    double *results;
};

/* L, D and U in the matrix's pattern, and inv(D). Without `blocks`, L and U are the matrix's own. */
struct Elimination {
    double *blocks, *inverse;
};

/* Bounds every spin wait. A wavefront that has timed out once never waits again, so a kernel always ends. */
struct SpinLimit {
    int tries;      /* for one result */
    int *timed_out; /* pinned */

    __device__ bool allows(int so_far)
    {
        if (so_far < tries)
            return true;
        tries = 0;
        *timed_out = 1;
        return false;
    }
};

/* A triangle's slices, in the order of their levels. */
struct SliceOrder {
    int32_t levels;
    const int32_t *slices, *host_level_start;
};

/* For batches of vectors. The arrays are indexed by whether the triangle is the upper one. */
struct IluBatch {
    Arena plan_arena, arena;
    SliceOrder order[2];
    int32_t blocks; /* that can be resident; 0 until the first batch is planned */
    double *results[2];
};

struct Ilu {
    Arena arena;
    const LocalMatrix *a;
    IluSettings settings;
    bool dataflow;
    SpinLimit spin_limit;

    bool pivots_only; /* elimination changes nothing else, and runs with a lane for each entry */
    const int32_t *diagonal, *rows_by_level;
    EliminationPlan elimination;
    Elimination state[2]; /* the second is made for Chow-Patel sweeps */
    Arena second_state;
    int *finished_rows;
    double *pivot_workspace; /* for blocks above 8 x 8 */

    const int32_t *order;
    int32_t min_tile_width;
    int32_t large_blocks; /* how many thread blocks of 2 THREADS can be resident */
    Triangle lower, upper;
    void *pivot_inverses;
    double *eisenstat_diagonal; /* K, laid out as the inverses */
    bool upper_is_unset;        /* and not the lower triangle's results */

    Arena after_stall; /* what `levels` needs, if it has taken over */
    /* A captured graph has fixed addresses, so `levels` copies through vectors of its own. */
    double *levels_in, *levels_out;
    CapturedGraph *levels_graph;
    double levels_scale;

    IluBatch batch;
};

/* A result doubles as its own ready flag: it is UNSET, a NaN with every bit set, until it is there. */
DEVICE double unset() { return __longlong_as_double(-1); }
DEVICE bool is_unset(double value) { return __double2hiint(value) == -1; }
DEVICE double never_unset(double value) { return is_unset(value) ? __longlong_as_double(0x7FF8LL << 48) : value; }
void fill_unset(Gpu *gpu, double *numbers, int64_t count);

template <class Kernel>
int resident_blocks(Gpu *gpu, Kernel kernel, int threads)
{
    int on_each = 0;
    GPU_OK(gpu, hipOccupancyMaxActiveBlocksPerMultiprocessor(&on_each, kernel, threads, 0));
    return std::max(on_each, 1) * gpu->multiprocessors;
}

/* A cooperative launch. If not all blocks can be resident, nothing runs, and it counts as a stall. */
template <class... Parameters>
void launch_resident(Ilu *ilu, void (*kernel)(Parameters...), int blocks, int threads, Parameters... arguments)
{
    Gpu *gpu = gpu_of(ilu->arena.backend);
    void *pointers[] = {&arguments...};
    if (blocks == 0 || gpu->failure != BACKEND_OK)
        return;
    gpu->cooperative_launches++;
    const hipError_t error = hipLaunchCooperativeKernel(kernel, blocks, threads, pointers, 0, gpu->stream);
    if (error == hipErrorCooperativeLaunchTooLarge) {
        (void)hipGetLastError();
        *ilu->spin_limit.timed_out = 1;
    } else {
        gpu_ok(gpu, error, "a dataflow launch");
    }
}

/* How many thread blocks of a dataflow sweep can be resident. */
int sweep_capacity(const Ilu *ilu, int threads);

/* With y for the other triangle's last results:
 *   LOWER        y = inv(I + L') inv(D) scale in; also to `out`, unless that is NULL
 *   UPPER        out = inv(I + U') y
 *   EISENSTAT_UPPER  out = inv(I + U') in
 *   EISENSTAT_LOWER  out = y + inv(I + L') (in + K y) */
enum Pass { LOWER, UPPER, EISENSTAT_UPPER, EISENSTAT_LOWER };
void sweep(Ilu *ilu, Pass pass, double scale, const double *in, double *out);

/* A sweep does this first, unless the last one has left that triangle's results UNSET. */
void unset_results(Ilu *ilu, bool upper);

/* As in the CPU back end: exact if `from` is `to`, one Chow-Patel sweep if it is the last one's result, and the start
 * of such sweeps if it is empty. */
void eliminate(Ilu *ilu, Elimination from, Elimination to);
void measure_change(Ilu *ilu, Elimination before, Elimination after);

/* Writes the sweeps' factors. */
void store_factors(Ilu *ilu, Elimination done);

#endif
