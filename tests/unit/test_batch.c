/* The kernels for a batch against those for one vector, bit for bit: on the CPU, and on the GPU if there is one. */
#include "kernels/batch.h"
#include "kernels/multigrid.h"
#include "tests/unit/rig.h"

#include <stdio.h>
#include <string.h>

enum { SPIN_LIMIT = 20000000 };

static Arena *on;

static Batch random_batch(int count, int64_t n)
{
    Batch batch = {.count = count};
    for (int c = 0; c < count; c++) {
        batch.in[c] = vector_on(on, random_vector(n), n);
        batch.out[c] = poisoned_vector(on, n);
    }
    return batch;
}

static void assert_same(const double *got, const double *right, int64_t n, const char *what)
{
    assert_close(fetch(on, got, n), fetch(on, right, n), n, 0, what);
}

static void compare_products(Shape shape, int32_t rows, int block_size, int count)
{
    const BackendOps *ops = on->backend->ops;
    const int64_t n = (int64_t)rows * block_size;
    const LocalMatrix a = random_matrix(shape, rows, block_size, false);
    Spmv *product = ops->native->spmv_create(on->backend, matrix_on(on, &a));
    const Batch batch = random_batch(count, n);
    double *right = poisoned_vector(on, n);
    char what[64];
    snprintf(what, sizeof what, "shape %d, %d rows of size %d", shape, rows, block_size);
    ops->batch->spmm(product, &batch);
    for (int c = 0; c < count; c++) {
        ops->native->spmv(product, batch.in[c], right);
        assert_same(batch.out[c], right, n, what);
    }
    ops->native->spmv_destroy(product);
}

static void products_agree(void **state)
{
    (void)state;
    for (int size = 1; size <= 9; size++)
        for (Shape shape = GRID; shape <= DIAGONAL; shape++)
            compare_products(shape, 1200 / size / size + 3, size, 1 + (size + 3 * (int)shape) % 7);
    compare_products(GRID, 0, 3, 2);
    compare_products(GRID, 1100, 3, MAX_BATCH);
}

/* The batch shrinks and grows, since each application prepares the next. In the first, one vector is a NaN with every
 * bit set, which must neither pass for a result that is yet to come nor reach the others. Returns whether it stalled.
 */
static bool compare_solves(Shape shape, int32_t rows, int block_size, IluSettings settings, int count)
{
    const BackendOps *ops = on->backend->ops;
    const int64_t n = (int64_t)rows * block_size;
    const LocalMatrix a = random_matrix(shape, rows, block_size, true);
    Ilu *ilu = ops->native->ilu_create(on->backend, matrix_on(on, &a), &settings);
    ops->native->ilu_factor(ilu, 0);
    if (ops->batch->ilu_reserve)
        ops->batch->ilu_reserve(ilu, count);
    const Batch batch = random_batch(count, n);
    Batch fewer = batch;
    double *all_ones = HOST_ARRAY(&host_memory, double, n), *right = poisoned_vector(on, n);
    memset(all_ones, 0xFF, (size_t)n * sizeof *all_ones);
    fewer.in[0] = vector_on(on, all_ones, n);
    fewer.count--;
    ops->batch->ilu_apply(ilu, 0.9, &fewer);
    on->backend->ops->wait(on->backend);
    const bool stalled = ops->native->ilu_stalled && ops->native->ilu_stalled(ilu);
    if (stalled)
        ops->native->ilu_factor(ilu, 0);
    ops->batch->ilu_apply(ilu, 0.9, &batch);
    char what[96];
    snprintf(what, sizeof what, "shape %d, %d rows of size %d, schedule %d, fp32 %d", shape, rows, block_size,
             settings.schedule, settings.fp32);
    for (int c = 0; c < count; c++) {
        ops->native->ilu_apply(ilu, 0.9, batch.in[c], right);
        assert_same(batch.out[c], right, n, what);
    }
    ops->native->ilu_destroy(ilu);
    return stalled;
}

static void triangular_solves_agree(void **state)
{
    (void)state;
    IluSettings settings = {.schedule = SCHEDULE_DATAFLOW, .spin_limit = SPIN_LIMIT};
    for (int size = 1; size <= 9; size++)
        for (Shape shape = GRID; shape <= ARROW; shape++) {
            settings.fp32 = (size + shape) % 2;
            assert_false(compare_solves(shape, 240 / size, size, settings, 5 + size % 2));
        }
    assert_false(compare_solves(GRID, 0, 3, settings, 4));
    assert_false(compare_solves(DIAGONAL, 600, 2, settings, 4));
    for (settings.schedule = SCHEDULE_LEVELS; settings.schedule <= SCHEDULE_DATAFLOW; settings.schedule++)
        assert_false(compare_solves(GRID, 1500, 3, settings, MAX_BATCH));
}

static void a_stall_ends_and_levels_takes_over(void **state)
{
    (void)state;
    const IluSettings impatient = {.schedule = SCHEDULE_DATAFLOW, .spin_limit = 0};
    assert_int_equal(compare_solves(GRID, 1500, 3, impatient, MAX_BATCH), on->backend->is_gpu);
}

static void compare_relaxations(Shape shape, int32_t rows, bool fp32, int count)
{
    const BackendOps *ops = on->backend->ops;
    const LocalMatrix host = random_matrix(shape, rows, 1, false), *a = matrix_on(on, &host);
    const int32_t nnz = host.host.row_start[rows];
    const ScaledCsr m = {.m = {.rows = rows,
                               .nnz = nnz,
                               .start = (int32_t *)a->device.row_start,
                               .column = (int32_t *)a->device.column,
                               .values = a->values},
                         .row_scale = DEVICE_ARRAY(on, double, rows),
                         .fp32 = fp32,
                         .values = DEVICE_ARRAY(on, double, nnz),
                         .remainder = fp32 ? DEVICE_ARRAY(on, float, rows) : NULL};
    ops->multigrid->l1_row_norms(on->backend, rows, &m);
    ops->multigrid->store_scaled(on->backend, rows, &m);
    SpmmArgs all = {.vectors = random_batch(count, rows), .alpha = 0.3, .beta = 0.7, .gamma = -1.1};
    const Batch b = random_batch(count, rows);
    memcpy(all.b, b.in, sizeof all.b);
    ops->batch->spmm_axpby(on->backend, &m, &all);
    for (int c = 0; c < count; c++) {
        ops->multigrid->spmv_axpby(on->backend, &m,
                                   &(SpmvArgs){all.vectors.in[c], b.in[c], all.alpha, all.beta, all.gamma, b.out[c]});
        assert_same(all.vectors.out[c], b.out[c], rows, "spmm_axpby");
    }
}

static void relaxations_agree(void **state)
{
    (void)state;
    for (Shape shape = GRID; shape <= DIAGONAL; shape++)
        compare_relaxations(shape, shape == ARROW ? 2500 : 600, shape % 2, MAX_BATCH - 3 * (int)shape);
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(products_agree), KERNEL_TEST(triangular_solves_agree),
                                       KERNEL_TEST(a_stall_ends_and_levels_takes_over), KERNEL_TEST(relaxations_agree)};
    const bool has_gpu = open_back_ends();
    on = &cpu;
    int failures = cmocka_run_group_tests_name("cpu", tests, NULL, NULL);
    on = &gpu;
    if (has_gpu)
        failures += cmocka_run_group_tests_name("gpu", tests, NULL, NULL);
    close_back_ends(NULL);
    return failures;
}
