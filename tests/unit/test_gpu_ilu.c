/* The GPU's ILU family against the CPU back end, in both schedules. */
#include "tests/unit/rig.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { SPIN_LIMIT = 20000000 };

typedef struct {
    SetupOutcome outcome;
    double *z;
    bool stalled;
} Solved;

/* Applies the factors several times, since each application prepares the next, and later ones are replayed. The
 * first input is a NaN with every bit set, which must not pass for a result that is yet to come. */
static Solved solved_on(Arena *arena, const SparseOps *ops, const LocalMatrix *a, IluSettings settings, int sweeps,
                        const double *r)
{
    const int64_t n = (int64_t)a->host.rows * a->host.block_size;
    double *all_ones = HOST_ARRAY(&host_memory, double, n);
    memset(all_ones, 0xFF, (size_t)n * sizeof *all_ones);
    Ilu *ilu = ops->ilu_create(arena->backend, matrix_on(arena, a), &settings);
    if (!ilu)
        fail_msg("%s", arena->backend->message);
    Solved solved = {ops->ilu_factor(ilu, sweeps), poisoned_vector(arena, n), false};
    solved.stalled = ops->ilu_stalled && ops->ilu_stalled(ilu);
    if (solved.stalled)
        solved.outcome = ops->ilu_factor(ilu, sweeps);
    const double *inputs[] = {vector_on(arena, all_ones, n), vector_on(arena, r, n)};
    const int turns = settings.schedule == SCHEDULE_LEVELS && n < 1000 ? 5 : 2;
    for (int turn = ops == gpu.backend->ops->vendor; turn < turns; turn++) {
        ops->ilu_apply(ilu, 0.9, inputs[turn > 0], solved.z);
        arena->backend->ops->wait(arena->backend);
        solved.stalled |= ops->ilu_stalled && ops->ilu_stalled(ilu);
    }
    solved.z = fetch(arena, solved.z, n);
    ops->ilu_destroy(ilu);
    return solved;
}

static void compare(Shape shape, int32_t rows, int block_size, IluSettings settings, int sweeps)
{
    const int64_t n = (int64_t)rows * block_size;
    const LocalMatrix a = random_matrix(shape, rows, block_size, true);
    const double *r = random_vector(n);
    const Solved right = solved_on(&cpu, cpu.backend->ops->native, &a, settings, sweeps, r);
    const double *by_levels = NULL;
    settings.spin_limit = SPIN_LIMIT;
    for (settings.schedule = SCHEDULE_LEVELS; settings.schedule <= SCHEDULE_DATAFLOW; settings.schedule++) {
        char what[128];
        snprintf(what, sizeof what, "shape %d, %d rows of size %d, schedule %d, DILU %d, fp32 %d, %d sweeps", shape,
                 rows, block_size, settings.schedule, settings.diagonal_only, settings.fp32, sweeps);
        const Solved got = solved_on(&gpu, gpu.backend->ops->native, &a, settings, sweeps, r);
        assert_close(got.z, right.z, n, settings.fp32 ? 1e-6 : 1e-13, what);
        assert_true(got.outcome.singular == -1 && !got.outcome.exceeds_fp32 && !got.stalled);
        assert_true(fabs(got.outcome.last_change - right.outcome.last_change) < 1e-12);
        if (by_levels)
            assert_close(got.z, by_levels, n, 0, what);
        by_levels = got.z;
    }
}

static void every_shape_and_block_size_agrees(void **state)
{
    (void)state;
    static const int sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 33};
    for (size_t b = 0; b < sizeof sizes / sizeof *sizes; b++)
        for (Shape shape = GRID; shape <= DIAGONAL; shape++)
            compare(shape, 700 / sizes[b], sizes[b], (IluSettings){0}, 0);
    compare(GRID, 0, 3, (IluSettings){0}, 0);
    compare(GRID, 1, 3, (IluSettings){0}, 0);
}

/* Many tiles to a worker, and results that leave the ring. */
static void large_systems_agree(void **state)
{
    (void)state;
    compare(GRID, 30000, 3, (IluSettings){0}, 0);
    compare(GRID, 20000, 6, (IluSettings){0}, 0);
    compare(SCATTERED, 3000, 1, (IluSettings){0}, 0);
    compare(ARROW, 3000, 2, (IluSettings){0}, 0);
    compare(CHAIN, 3000, 1, (IluSettings){0}, 0);
}

static void the_other_variants_agree(void **state)
{
    (void)state;
    static const int sizes[] = {1, 3, 6, 9};
    for (size_t b = 0; b < sizeof sizes / sizeof *sizes; b++)
        for (Shape shape = GRID; shape <= STENCIL; shape++) {
            compare(shape, 150, sizes[b], (IluSettings){.diagonal_only = true}, 0);
            compare(shape, 150, sizes[b], (IluSettings){.fp32 = true}, 0);
            compare(shape, 150, sizes[b], (IluSettings){0}, 3);
        }
}

/* inv(left) v; then t and w; then, to show that the two forms mix, inv(LU) v. */
static double *split_on(Arena *arena, const LocalMatrix *a, Schedule schedule, const double *v)
{
    const SparseOps *ops = arena->backend->ops->native;
    const int64_t n = (int64_t)a->host.rows * a->host.block_size;
    const IluSettings settings = {
        .diagonal_only = true, .eisenstat = true, .schedule = schedule, .spin_limit = SPIN_LIMIT};
    Ilu *ilu = ops->ilu_create(arena->backend, matrix_on(arena, a), &settings);
    double *in = vector_on(arena, v, n), *out = poisoned_vector(arena, 4 * n);
    assert_int_equal(ops->ilu_factor(ilu, 0).singular, -1);
    ops->ilu_eisenstat(ilu, in, out, out + n);
    ops->ilu_left(ilu, in, out);
    ops->ilu_eisenstat(ilu, out, out + n, out + 2 * n);
    ops->ilu_apply(ilu, 1, in, out + 3 * n);
    double *result = fetch(arena, out, 4 * n);
    ops->ilu_destroy(ilu);
    return result;
}

static void the_split_form_agrees(void **state)
{
    (void)state;
    for (int size = 1; size <= MAX_EISENSTAT_BLOCK; size++) {
        const int32_t rows = size == 3 ? 4000 : 200;
        const LocalMatrix a = random_matrix(size % 2 ? GRID : SCATTERED, rows, size, true);
        const double *v = random_vector((int64_t)rows * size), *right = split_on(&cpu, &a, SCHEDULE_AUTO, v);
        for (Schedule schedule = SCHEDULE_LEVELS; schedule <= SCHEDULE_DATAFLOW; schedule++)
            assert_close(split_on(&gpu, &a, schedule, v), right, 4L * rows * size, 1e-13, "split form");
    }
}

static void the_vendor_agrees(void **state)
{
    (void)state;
    if (!gpu.backend->ops->vendor) /* the emulator has none */
        skip();
    for (int size = 1; size <= 4; size++) {
        const LocalMatrix a = random_matrix(STENCIL, 200, size, false);
        const double *r = random_vector(200L * size);
        const Solved got = solved_on(&gpu, gpu.backend->ops->vendor, &a, (IluSettings){0}, 0, r);
        assert_int_equal(got.outcome.singular, -1);
        assert_close(got.z, solved_on(&cpu, cpu.backend->ops->native, &a, (IluSettings){0}, 0, r).z, 200L * size, 1e-13,
                     "vendor");
    }
}

static void a_stall_ends_and_levels_takes_over(void **state)
{
    (void)state;
    const IluSettings impatient = {.schedule = SCHEDULE_DATAFLOW, .spin_limit = 0};
    for (Shape shape = GRID; shape <= STENCIL; shape++) {
        const LocalMatrix a = random_matrix(shape, 4000, 3, true);
        const double *r = random_vector(12000);
        const Solved got = solved_on(&gpu, gpu.backend->ops->native, &a, impatient, 0, r);
        assert_true(got.stalled);
        assert_close(got.z, solved_on(&cpu, cpu.backend->ops->native, &a, impatient, 0, r).z, 12000, 1e-13,
                     "after a stall");
    }
}

static void the_first_singular_pivot_is_named(void **state)
{
    (void)state;
    for (int size = 1; size <= 10; size += 3) {
        const LocalMatrix a = random_matrix(CHAIN, 40, size, false);
        memset(a.values + (a.host.row_start[18] - 1L) * size * size, 0, (size_t)size * sizeof(double));
        const IluSettings settings = {.spin_limit = SPIN_LIMIT};
        const Solved got = solved_on(&gpu, gpu.backend->ops->native, &a, settings, 0, random_vector(40L * size));
        assert_true(got.outcome.singular == 17 && !got.stalled);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(every_shape_and_block_size_agrees),
                                       KERNEL_TEST(large_systems_agree),
                                       KERNEL_TEST(the_other_variants_agree),
                                       KERNEL_TEST(the_split_form_agrees),
                                       KERNEL_TEST(the_vendor_agrees),
                                       KERNEL_TEST(a_stall_ends_and_levels_takes_over),
                                       KERNEL_TEST(the_first_singular_pivot_is_named)};
    return open_back_ends() ? cmocka_run_group_tests(tests, NULL, close_back_ends) : SKIPPED;
}
