/* The promises of ILU's plans, which the device makes and the host checks. */
#include "kernels/arithmetic.h"
#include "kernels/cancellation.h"
#include "kernels/hip/ilu_plan.h"
#include "kernels/meter.h"
#include "tests/unit/rig.h"

#define ON_HOST(type, array, count) ((const type *)on_host(array, count, sizeof(type)))

static const void *on_host(const void *array, int64_t count, size_t item_size)
{
    const void *host = arena_download(&gpu, array, count, item_size);
    assert_int_equal(gpu.backend->failure, BACKEND_OK);
    return host;
}

static Levels levels_of(const LocalMatrix *a) { return levels_create(&gpu, &matrix_on(&gpu, a)->device); }

/* The chain is too deep for the device's search, and goes to the host's. */
static void levels_are_the_longest_paths_and_triangles_are_found(void **state)
{
    (void)state;
    for (Shape kind = GRID; kind <= DIAGONAL; kind++) {
        const LocalMatrix matrix = random_matrix(kind, 500, 1, false);
        const Pattern a = matrix.host;
        const Levels levels = levels_of(&matrix);
        int32_t *right = HOST_ARRAY(&cpu, int32_t, a.rows);
        for (int32_t row = 0; row < a.rows; row++)
            for (int32_t before = 0; before < row; before++)
                if (right[row] <= right[before] &&
                    (find_column(a.column, a.row_start[row], a.row_start[row + 1], before) >= 0 ||
                     find_column(a.column, a.row_start[before], a.row_start[before + 1], row) >= 0))
                    right[row] = right[before] + 1;
        assert_memory_equal(ON_HOST(int32_t, levels.of_row, a.rows), right, a.rows * sizeof *right);
        assert_int_equal(may_have_triangles(gpu.backend, &levels), kind == STENCIL || kind == SCATTERED);
    }
}

/* A sweep, replayed on the host. */
typedef struct {
    Pattern a;
    const SliceShape *shape;
    const int32_t *level, *order, *column, *source;
    const Slice *slices;
    bool upper, in_stages;
    int32_t stage_begins;   /* the first run of the current stage */
    int32_t *run_of;        /* of each position: 1 + the run that has done it */
    int32_t *ring, *listed; /* the position in each slot; how often each entry was met */
} Replay;

static void check_entries(const Replay *replay, Slice slice, int32_t run)
{
    const int32_t stride = slice.rows << slice.split_log, *level = replay->level;
    assert_in_range(stride, 1, replay->shape->slots);
    for (int32_t k = 0; k < slice.width * stride; k++) {
        const int32_t row = replay->order[slice.first_row + (k % stride >> slice.split_log)];
        const int32_t source = replay->source[slice.first_entry + k], code = replay->column[slice.first_entry + k];
        assert_int_equal(level[row], level[replay->order[slice.first_row]]);
        assert_true((source == PADDING) == (code == PADDING));
        if (source == PADDING)
            continue;
        const int32_t position = code < 0 ? -2 - code : code, other = replay->order[position];
        assert_in_range(source, replay->a.row_start[row], replay->a.row_start[row + 1] - 1);
        assert_int_equal(other, replay->a.column[source]);
        assert_true(replay->upper ? level[other] > level[row] : level[other] < level[row]);
        if (code < 0)
            assert_int_equal(replay->ring[position % replay->shape->ring_rows], position);
        if (replay->in_stages && replay->run_of[position] != run + 1)
            assert_in_range(replay->run_of[position], 1, replay->stage_begins);
        replay->listed[source]++;
    }
}

/* In the worst order: all slices of a step write to the ring before any of them reads, and a slot that two of them
 * write holds neither result. */
static void replay_run(const Replay *replay, Run run, int32_t number)
{
    const Slice *slices = replay->slices;
    const int32_t size = replay->shape->ring_rows;
    for (int slot = 0; slot < size; slot++)
        replay->ring[slot] = -1;
    for (int32_t first = run.first, end = first; first < run.end; first = end) {
        while (end < run.end && slices[end].after == first)
            end++;
        assert_true(end > first);
        const Slice lowest = slices[replay->upper ? end - 1 : first], highest = slices[replay->upper ? first : end - 1];
        const int32_t low = lowest.first_row, high = highest.first_row + highest.rows;
        for (int32_t position = low; position < high; position++) {
            replay->ring[position % size] = position - size >= low || position + size < high ? -1 : position;
            replay->run_of[position] = number + 1;
        }
        for (int32_t s = first; s < end; s++)
            check_entries(replay, slices[s], number);
    }
}

static void replay_sweeps(const LocalMatrix *matrix, const SliceShape *shape, int32_t max_workers, bool in_stages)
{
    const Pattern a = matrix->host;
    const Levels levels = levels_of(matrix);
    const Tiling tiling = tiling_create(&gpu, &levels, max_workers, shape->max_split);
    const Stages stages = in_stages ? stages_create(&gpu, &levels, &tiling) : (Stages){1, NULL};
    Replay replay = {.a = a,
                     .shape = shape,
                     .level = ON_HOST(int32_t, levels.of_row, a.rows),
                     .order = ON_HOST(int32_t, tiling.order, a.rows),
                     .in_stages = in_stages,
                     .ring = HOST_ARRAY(&cpu, int32_t, shape->ring_rows),
                     .listed = HOST_ARRAY(&cpu, int32_t, levels.entries)};
    for (int upper = 0; upper < 2; upper++) {
        const SweepPlan plan = sweep_plan_create(&gpu, &levels, &tiling, &stages, shape, upper);
        const Run *runs = ON_HOST(Run, plan.runs, plan.host_stage_start[plan.stages]);
        replay.upper = upper;
        replay.slices = ON_HOST(Slice, plan.slices, plan.count);
        replay.column = ON_HOST(int32_t, plan.column, plan.entries);
        replay.source = ON_HOST(int32_t, plan.source, plan.entries);
        replay.run_of = HOST_ARRAY(&cpu, int32_t, a.rows);
        for (int32_t stage = 0; stage < plan.stages; stage++) {
            replay.stage_begins = plan.host_stage_start[stage];
            assert_true(plan.host_stage_start[stage + 1] - replay.stage_begins <= max_workers);
            for (int32_t run = replay.stage_begins; run < plan.host_stage_start[stage + 1]; run++)
                replay_run(&replay, runs[run], run);
        }
    }
    for (int32_t row = 0; row < a.rows; row++)
        for (int32_t k = a.row_start[row]; k < a.row_start[row + 1]; k++)
            assert_int_equal(replay.listed[k], a.column[k] != row);
}

static void sweeps_hold_each_entry_once_and_read_only_what_is_there(void **state)
{
    (void)state;
    static const SliceShape shapes[] = {{32, 32, 3, 64}, {64, 64, 4, 1024}, {5, 4, 3, 16}, {8, 8, 3, 4}};
    for (Shape kind = GRID; kind <= DIAGONAL; kind++) {
        const LocalMatrix a = random_matrix(kind, 1500, 1, false);
        for (int s = 0; s < 4; s++)
            for (int in_stages = 0; in_stages < 2; in_stages++)
                replay_sweeps(&a, &shapes[s], 3 + 20 * s, in_stages);
    }
}

static void a_grid_keeps_most_dependencies_in_its_tiles_and_needs_few_stages(void **state)
{
    (void)state;
    const LocalMatrix a = random_matrix(GRID, 40000, 1, false);
    const Levels levels = levels_of(&a);
    const Tiling tiling = tiling_create(&gpu, &levels, 264, 32);
    const SweepPlan plan =
        sweep_plan_create(&gpu, &levels, &tiling, &(Stages){1, NULL}, &(SliceShape){32, 32, 3, 1024}, false);
    const int32_t *column = ON_HOST(int32_t, plan.column, plan.entries);
    int32_t inside = 0;
    for (int32_t k = 0; k < plan.entries; k++)
        inside += column[k] < PADDING;
    assert_true(tiling.workers > 20 && inside > 0.8 * (levels.entries - a.host.rows) / 2);
    assert_true(stages_create(&gpu, &levels, &tiling).count < levels.count / 4);
}

static void a_pattern_always_gets_the_same_tiling(void **state)
{
    (void)state;
    for (Shape kind = GRID; kind <= SCATTERED; kind++) {
        const LocalMatrix a = random_matrix(kind, 3000, 1, false);
        const int32_t *first = NULL;
        for (int turn = 0; turn < 3; turn++) {
            const Levels levels = levels_of(&a);
            const int32_t *order = ON_HOST(int32_t, tiling_create(&gpu, &levels, 40, 4).order, a.host.rows);
            if (first)
                assert_memory_equal(order, first, a.host.rows * sizeof *order);
            first = order;
        }
    }
}

static long polls_left;

static bool runs_out_of_polls(void) { return --polls_left < 0; }

static void planning_can_be_cancelled_at_any_moment(void **state)
{
    (void)state;
    const SparseOps *ops = gpu.backend->ops->native;
    /* With locality, without it, and too deep for the device's search. */
    const LocalMatrix patterns[] = {random_matrix(GRID, 250, 8, false), random_matrix(SCATTERED, 150, 8, false),
                                    random_matrix(CHAIN, 100, 1, false)};
    for (int p = 0; p < 3; p++) {
        const LocalMatrix *a = matrix_on(&gpu, &patterns[p]);
        const int64_t bytes = gpu.backend->bytes_in_use, host_bytes = meter_read().bytes[MEMORY_HOST];
        bool planned = false;
        for (long moment = 0; !planned; moment++) {
            polls_left = moment;
            cancellation_ask(runs_out_of_polls);
            Ilu *ilu = ops->ilu_create(gpu.backend, a, &(IluSettings){.schedule = SCHEDULE_LEVELS});
            cancellation_ask(NULL);
            planned = ilu != NULL;
            ops->ilu_destroy(ilu);
            assert_int_equal(planned, polls_left >= 0);
            assert_int_equal(gpu.backend->failure, planned ? BACKEND_OK : BACKEND_CANCELLED);
            assert_int_equal(gpu.backend->bytes_in_use, bytes);
            assert_int_equal(meter_read().bytes[MEMORY_HOST], host_bytes);
            gpu.backend->failure = BACKEND_OK;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(levels_are_the_longest_paths_and_triangles_are_found),
                                       KERNEL_TEST(sweeps_hold_each_entry_once_and_read_only_what_is_there),
                                       KERNEL_TEST(a_grid_keeps_most_dependencies_in_its_tiles_and_needs_few_stages),
                                       KERNEL_TEST(a_pattern_always_gets_the_same_tiling),
                                       KERNEL_TEST(planning_can_be_cancelled_at_any_moment)};
    return open_back_ends() ? cmocka_run_group_tests(tests, NULL, close_back_ends) : SKIPPED;
}
