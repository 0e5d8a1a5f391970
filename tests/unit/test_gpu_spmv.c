/* The GPU's products and block inverses against the CPU back end. */
#include "tests/unit/rig.h"

#include <stdio.h>
#include <string.h>

static const int block_sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 33};

static double *product_on(Arena *arena, const SparseOps *ops, const LocalMatrix *a, const double *x, const double *y)
{
    const int64_t n = (int64_t)a->host.rows * a->host.block_size;
    Spmv *product = ops->spmv_create(arena->backend, matrix_on(arena, a));
    assert_non_null(product);
    double *out = y ? vector_on(arena, y, n) : poisoned_vector(arena, n);
    ops->spmv(product, vector_on(arena, x, n), out);
    double *result = fetch(arena, out, n);
    ops->spmv_destroy(product);
    return result;
}

static void compare_products(Shape shape, int32_t rows, int block_size)
{
    const BackendOps *ops = gpu.backend->ops;
    const int64_t n = (int64_t)rows * block_size;
    LocalMatrix a = random_matrix(shape, rows, block_size, false);
    const double *x = random_vector(n), *y = random_vector(n),
                 *right = product_on(&cpu, cpu.backend->ops->native, &a, x, NULL);
    char what[64];
    snprintf(what, sizeof what, "shape %d, %d rows of size %d", shape, rows, block_size);
    assert_close(product_on(&gpu, ops->native, &a, x, NULL), right, n, 1e-13, what);
    if (ops->vendor) /* the emulator has none */
        assert_close(product_on(&gpu, ops->vendor, &a, x, NULL), right, n, 1e-13, what);

    int32_t *backwards = HOST_ARRAY(&host_memory, int32_t, rows);
    for (int32_t row = 0; row < rows; row++)
        backwards[row] = rows - 1 - row;
    a.row_of = backwards;
    assert_close(product_on(&gpu, ops->native, &a, x, y), product_on(&cpu, cpu.backend->ops->native, &a, x, y), n,
                 1e-13, what);
}

static void products_agree(void **state)
{
    (void)state;
    for (size_t b = 0; b < sizeof block_sizes / sizeof *block_sizes; b++) {
        for (Shape shape = GRID; shape <= DIAGONAL; shape++)
            compare_products(shape, 5000 / block_sizes[b] / block_sizes[b] + 3, block_sizes[b]);
        compare_products(GRID, 0, block_sizes[b]);
        compare_products(GRID, 1, block_sizes[b]);
    }
    /* Several threads plan these, and the long row is longer than one thread's window. */
    compare_products(SCATTERED, 3000, 3);
    compare_products(ARROW, 70000, 1);
}

typedef struct {
    SetupOutcome outcome;
    double *z;
} Inverted;

static Inverted inverted_on(Arena *arena, const LocalMatrix *a, int32_t count, const int32_t *start, bool fp32,
                            const double *r)
{
    const BackendOps *ops = arena->backend->ops;
    BlockInverse *blocks = ops->blocks_create(arena->backend, matrix_on(arena, a), count, start, fp32);
    assert_non_null(blocks);
    Inverted result = {ops->blocks_invert(blocks), poisoned_vector(arena, start[count])};
    ops->blocks_apply(blocks, vector_on(arena, r, start[count]), result.z);
    result.z = fetch(arena, result.z, start[count]);
    ops->blocks_destroy(blocks);
    return result;
}

/* Sizes that are multiples of `unit`, up to `largest`, which the first block has. */
static int32_t random_blocks(int32_t rows, int unit, int largest, int32_t *start)
{
    int32_t count = 0;
    for (; start[count] < rows; count++) {
        const int size = count ? unit * (1 + (int)((random_number() + 1) / 2 * largest / unit)) : largest;
        start[count + 1] = start[count] + size < rows ? start[count] + size : rows;
    }
    return count;
}

static void block_inverses_agree(void **state)
{
    (void)state;
    static const struct {
        int block_size, unit, largest;
    } cases[] = {{1, 1, 1}, {1, 1, 12}, {1, 1, 64}, {3, 1, 7}, {3, 3, 3}, {4, 4, 12}, {33, 33, 33}, {2, 2, 256}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        const int32_t rows = 900 / cases[c].block_size, n = rows * cases[c].block_size;
        const LocalMatrix a = random_matrix(STENCIL, rows, cases[c].block_size, cases[c].unit > 1);
        int32_t *start = HOST_ARRAY(&host_memory, int32_t, n + 1);
        const int32_t count = random_blocks(n, cases[c].unit, cases[c].largest, start);
        const double *r = random_vector(n), *right = inverted_on(&cpu, &a, count, start, false, r).z;
        for (int fp32 = 0; fp32 < 2; fp32++) {
            const Inverted got = inverted_on(&gpu, &a, count, start, fp32, r);
            assert_int_equal(got.outcome.singular, -1);
            assert_false(got.outcome.exceeds_fp32);
            assert_close(got.z, right, n, fp32 ? 1e-6 : 1e-13, "block Jacobi");
        }
    }
}

static void singular_and_tiny_blocks_are_told_apart(void **state)
{
    (void)state;
    const LocalMatrix a = random_matrix(DIAGONAL, 3, 2, false);
    const int32_t start[] = {0, 2, 4, 6};
    const double *r = random_vector(6);
    memcpy(a.values, (double[]){0, 1e-200, 1e-100, 1e-100}, 4 * sizeof(double));
    const SetupOutcome tiny = inverted_on(&gpu, &a, 3, start, true, r).outcome;
    assert_true(tiny.singular == -1 && tiny.exceeds_fp32);
    memcpy(a.values + 4, (double[]){0.1, 0.3, 0.7, 2.1}, 4 * sizeof(double));
    assert_int_equal(inverted_on(&gpu, &a, 3, start, false, r).outcome.singular, 1);
    assert_int_equal(inverted_on(&cpu, &a, 3, start, false, r).outcome.singular, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(products_agree), KERNEL_TEST(block_inverses_agree),
                                       KERNEL_TEST(singular_and_tiny_blocks_are_told_apart)};
    return open_back_ends() ? cmocka_run_group_tests(tests, NULL, close_back_ends) : SKIPPED;
}
