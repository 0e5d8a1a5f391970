/* The steps of the stopping test on the GPU, which must give the CPU's bits. */
#include "kernels/residual.h"
#include "tests/unit/rig.h"

#include <math.h>

enum { RESULTS = 7 };

/* Every third row of `a` has a boundary part too. b is what fp64 makes of A x, so that r is all rounding error. */
static void run_sparse_steps(Arena *arena, const LocalMatrix *a, const LocalMatrix *boundary, const double *x,
                             const double *b, double *results[RESULTS])
{
    Backend *backend = arena->backend;
    const int side = a->host.block_size;
    const int32_t n = a->host.rows * side;
    const LocalMatrix inner = *matrix_on(arena, a), outer = *matrix_on(arena, boundary);
    const double *on_device = vector_on(arena, x, n);
    double *out[RESULTS];
    for (int k = 0; k < RESULTS; k++)
        out[k] = poisoned_vector(arena, n);
    RESIDUAL_STEP(backend, abs_product, n, &(AbsProduct){inner, NULL, out[0]});
    RESIDUAL_STEP(backend, abs_product, n, &(AbsProduct){inner, on_device, out[1]});
    RESIDUAL_STEP(backend, abs_product, outer.host.rows * side, &(AbsProduct){outer, on_device, out[1]});
    RESIDUAL_STEP(backend, sparse_residual, n,
                  &(SparseResidual){inner, outer, on_device, on_device, vector_on(arena, b, n), out[2]});
    RESIDUAL_STEP(backend, scale_rows, n, &(RowScaling){out[0], 1, 8, false, on_device, out[3]});
    RESIDUAL_STEP(backend, scale_rows, n, &(RowScaling){out[0], 1, 8, true, on_device, out[4]});
    RESIDUAL_STEP(backend, round_to_fp32, n, &(Narrowing){out[4]});
    RESIDUAL_STEP(backend, magnitude_roots, n, &(MagnitudeRoots){false, on_device, out[5]});
    backend->ops->copy(backend, out[6], on_device, (size_t)n * sizeof(double));
    RESIDUAL_STEP(backend, magnitude_roots, n / 2, &(MagnitudeRoots){true, out[6], out[6]});
    for (int k = 0; k < RESULTS; k++)
        results[k] = fetch(arena, out[k], n);
}

static void add_product(const LocalMatrix *a, const double *x, double *y)
{
    const SparseOps *ops = cpu.backend->ops->native;
    Spmv *product = ops->spmv_create(cpu.backend, a);
    ops->spmv(product, x, y);
    ops->spmv_destroy(product);
}

static void compare_sparse_steps(Shape shape, int32_t rows, int block_size)
{
    const LocalMatrix a = random_matrix(shape, rows, block_size, false);
    LocalMatrix boundary = random_matrix(CHAIN, a.host.rows / 3, block_size, false);
    int32_t *row_of = HOST_ARRAY(&host_memory, int32_t, boundary.host.rows);
    for (int32_t k = 0; k < boundary.host.rows; k++)
        row_of[k] = 3 * k;
    boundary.row_of = row_of;
    const int64_t n = (int64_t)a.host.rows * block_size;
    double *x = random_vector(n), *b = random_vector(n), *got[RESULTS], *right[RESULTS];
    add_product(&a, x, b);
    add_product(&boundary, x, b);
    run_sparse_steps(&gpu, &a, &boundary, x, b, got);
    run_sparse_steps(&cpu, &a, &boundary, x, b, right);
    for (int k = 0; k < RESULTS; k++)
        assert_close(got[k], right[k], n, 0, "a step's result");
    for (int64_t i = 0; i < n; i++)
        assert_true(fabs(got[2][i]) <= 1e-13 * got[1][i]);
}

static void sparse_steps_agree_in_every_bit(void **state)
{
    (void)state;
    static const int block_sizes[] = {1, 3, 4, 9};
    for (size_t b = 0; b < sizeof block_sizes / sizeof *block_sizes; b++) {
        for (Shape shape = GRID; shape <= DIAGONAL; shape++)
            compare_sparse_steps(shape, 700 / block_sizes[b], block_sizes[b]);
        compare_sparse_steps(GRID, 0, block_sizes[b]);
    }
}

static void *run_dense_steps(Arena *arena, Dense a, Form form, const double *factors)
{
    const size_t size = number_bytes(a.type);
    a.values = arena_upload(arena, a.values, (int64_t)a.stride * a.columns, size);
    void *r = arena_device(arena, a.rows, size);
    const void *x = dense_part(a, 0, 1, a.rows, 1).values, *b = dense_part(a, 0, 2, a.rows, 1).values;
    RESIDUAL_STEP(arena->backend, dense_residual, a.rows, &(DenseResidual){a, form, x, b, r});
    RESIDUAL_STEP(arena->backend, scale_dense_rows, a.rows,
                  &(DenseRowScaling){r, a.type, vector_on(arena, factors, a.rows)});
    void *result = arena_download(arena, r, a.rows, size);
    assert_int_equal(arena->backend->failure, BACKEND_OK);
    return result;
}

static void dense_steps_agree_in_every_bit(void **state)
{
    (void)state;
    enum { SIDE = 259, STRIDE = 262, NUMBERS = 2 * STRIDE * SIDE };
    double *wide = random_vector(NUMBERS), *factors = random_vector(SIDE);
    float *narrow = HOST_ARRAY(&host_memory, float, NUMBERS);
    for (int k = 0; k < NUMBERS; k++)
        narrow[k] = (float)wide[k];
    for (NumberType type = NUMBERS_FP64; type <= NUMBERS_COMPLEX_FP32; type++)
        for (Form form = FORM_PLAIN; form <= FORM_TRANSPOSED; form++) {
            const Dense a = {numbers_are_fp32(type) ? (void *)narrow : wide, type, SIDE, SIDE, STRIDE};
            assert_memory_equal(run_dense_steps(&gpu, a, form, factors), run_dense_steps(&cpu, a, form, factors),
                                SIDE * number_bytes(type));
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(sparse_steps_agree_in_every_bit),
                                       KERNEL_TEST(dense_steps_agree_in_every_bit)};
    return open_back_ends() ? cmocka_run_group_tests(tests, NULL, close_back_ends) : SKIPPED;
}
