/* The GPU's sparse products, and whole multigrid preconditioners, against the CPU back end. */
#include "src/matrix/assembly.h"
#include "src/precond/amg/dist_csr.h"
#include "src/system/nested_options.h"
#include "src/system/options.h"

#undef fail /* cmocka has its own */
#include "tests/unit/rig.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static Csr csr_on(Arena *arena, const LocalMatrix *a)
{
    const int32_t rows = a->host.rows, nnz = a->host.row_start[rows];
    return (Csr){rows, nnz, arena_upload(arena, a->host.row_start, rows + 1, sizeof(int32_t)),
                 arena_upload(arena, a->host.column, nnz, sizeof(int32_t)), .values = vector_on(arena, a->values, nnz)};
}

static void assert_same_bits(const void *on_gpu, const void *on_cpu, int64_t count, size_t item_size)
{
    const void *fetched = arena_download(&gpu, on_gpu, count, item_size);
    assert_int_equal(gpu.backend->failure, BACKEND_OK);
    assert_memory_equal(fetched, on_cpu, count * item_size);
}

/* a^T b */
static Csr transposed_product(Arena *arena, const LocalMatrix *a, const LocalMatrix *b)
{
    Backend *backend = arena->backend;
    const Csr left = csr_on(arena, a), right = csr_on(arena, b);
    GatherMap map;
    const Csr transposed = csr_transpose(arena, &left, left.rows, &map);
    backend->ops->gather(backend, &map, left.values, false, transposed.values);
    return MULTIGRID(backend, spgemm, arena, &transposed, &right, right.rows);
}

static void products_agree_in_every_bit(void **state)
{
    (void)state;
    static const Shape pairs[][2] = {{GRID, GRID},  {STENCIL, STENCIL}, {SCATTERED, SCATTERED}, {ARROW, CHAIN},
                                     {GRID, ARROW}, {CHAIN, SCATTERED}, {DIAGONAL, STENCIL}};
    static const int32_t sizes[] = {0, 1, 1303};
    for (size_t pair = 0; pair < sizeof pairs / sizeof *pairs; pair++)
        for (size_t size = 0; size < sizeof sizes / sizeof *sizes; size++) {
            const LocalMatrix a = random_matrix(pairs[pair][0], sizes[size], 1, false),
                              b = random_matrix(pairs[pair][1], sizes[size], 1, false);
            const Csr got = transposed_product(&gpu, &a, &b), right = transposed_product(&cpu, &a, &b);
            assert_int_equal(got.nnz, right.nnz);
            assert_same_bits(got.start, right.start, right.rows + 1, sizeof(int32_t));
            assert_same_bits(got.column, right.column, right.nnz, sizeof(int32_t));
            assert_same_bits(got.values, right.values, right.nnz, sizeof(double));
        }
}

/* The pattern of `m`, with blocks of this shape, on the back end of `arena`. */
static Csr blocks_on(Arena *arena, const LocalMatrix *m, const double *values, int height, int width)
{
    Csr blocks = csr_on(arena, m);
    blocks.height = height;
    blocks.width = width;
    blocks.values = vector_on(arena, values, csr_numbers(&blocks));
    return blocks;
}

/* The rows of a product with SCATTERED or ARROW are of any length. */
static void block_products_agree_in_every_bit(void **state)
{
    (void)state;
    static const int cases[][5] = {{STENCIL, GRID, 3, 3, 6}, {GRID, SCATTERED, 6, 3, 6}, {ARROW, CHAIN, 6, 6, 6},
                                   {ARROW, CHAIN, 2, 1, 5},  {SCATTERED, GRID, 2, 2, 1}, {CHAIN, GRID, 12, 5, 12}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const int32_t rows = cases[k][0] == ARROW ? 530 : 120;
        const int height = cases[k][2], inner = cases[k][3], width = cases[k][4];
        const LocalMatrix a = random_matrix(cases[k][0], rows, 1, false),
                          b = random_matrix(cases[k][1], rows, 1, false);
        const double *of_a = random_vector((int64_t)a.host.row_start[rows] * height * inner),
                     *of_b = random_vector((int64_t)b.host.row_start[rows] * inner * width);
        Csr product[2];
        for (int on_gpu = 0; on_gpu < 2; on_gpu++) {
            Arena *arena = on_gpu ? &gpu : &cpu;
            const Csr left = blocks_on(arena, &a, of_a, height, inner),
                      right = blocks_on(arena, &b, of_b, inner, width);
            product[on_gpu] = csr_multiply(arena, &left, &right, rows);
        }
        assert_same_bits(product[1].values, product[0].values, csr_numbers(&product[0]), sizeof(double));
    }
}

static void a_scan_counts_past_32_bits(void **state)
{
    (void)state;
    enum { COUNT = 300001, EACH = 20000 };
    int32_t *numbers = HOST_ARRAY(&host_memory, int32_t, COUNT + 1);
    for (int32_t i = 0; i < COUNT; i++)
        numbers[i] = EACH + i % 2;
    int32_t *on_gpu = arena_upload(&gpu, numbers, COUNT + 1, sizeof *numbers);
    const int64_t total = (int64_t)COUNT * EACH + COUNT / 2;
    assert_int_equal(scan_lengths(gpu.backend, COUNT, on_gpu), total);
    assert_int_equal(scan_lengths(cpu.backend, COUNT, numbers), total);
    assert_same_bits(on_gpu, numbers, COUNT + 1, sizeof *numbers);
}

/* Each unknown diffuses, with conductances that vary a thousandfold, and is weakly tied to the others. */
static double *diffusion_values(const Pattern *a)
{
    const int n = a->block_size;
    double *values = HOST_ARRAY(&host_memory, double, (int64_t)a->row_start[a->rows] * n * n);
    for (int32_t row = 0; row < a->rows; row++)
        for (int i = 0; i < n; i++) {
            double *diagonal = NULL, sum = 1e-3;
            for (int64_t k = a->row_start[row]; k < a->row_start[row + 1]; k++) {
                double *entries = values + (k * n + i) * n;
                for (int j = 0; j < n; j++)
                    entries[j] = j == i ? -pow(30, random_number()) : 1e-3 * random_number();
                diagonal = a->column[k] == row ? entries + i : diagonal;
                sum -= a->column[k] == row ? 0 : entries[i];
            }
            *diagonal = sum * (1 + 0.1 * (n - 1 - i));
        }
    return values;
}

typedef struct {
    double *z[2]; /* after the first set-up, and after a refresh */
    AmgFigures figures;
} Outcome;

#define MUST(call)                                                                                                     \
    if ((call) != STATUS_OK)                                                                                           \
    fail_msg("%s", err.message)

static Outcome apply_on(Arena *arena, const Pattern *p, double *const values[2], const char *text, const double *r,
                        int vectors)
{
    const Team team = team_of(MPI_COMM_SELF);
    const int64_t n = (int64_t)p->rows * p->block_size, blocks = p->row_start[p->rows];
    int64_t *row = HOST_ARRAY(&host_memory, int64_t, blocks), *column = HOST_ARRAY(&host_memory, int64_t, blocks);
    for (int32_t i = 0; i < p->rows; i++)
        for (int32_t k = p->row_start[i]; k < p->row_start[i + 1]; k++)
            row[k] = i, column[k] = p->column[k];
    const MatrixShape shape = {.rows = n, .entries = blocks, .block_size = p->block_size, .entry_size = p->block_size};
    Error err;
    Options defaults, options;
    Distribution *rows = NULL;
    Matrix *a = NULL;
    Precond *pc = NULL;
    Outcome outcome;
    MUST(options_for_matrix(NULL, &defaults, &err));
    MUST(options_for_solve(&defaults, text, &options, &err));
    MUST(distribution_create(arena->backend, &team, &shape, (int64_t[]){0, p->rows}, NULL, &rows, &err));
    MUST(matrix_create(arena->backend, rows, &shape, &(MatrixEntries){.count = blocks, .row = row, .column = column},
                       &a, &err));
    const SolverTree tree = options_tree(&options);
    MUST(precond_create(a, &tree, &pc, &err));
    pc->auxiliary.near_null_space = (NearNullSpace){vectors, .vectors = vector_on(arena, r + n, n * vectors)};
    for (int turn = 0; turn < 2; turn++) {
        double *z = poisoned_vector(arena, n);
        MUST(matrix_set_values(a, (MatrixValues){values[turn], VALUES_FP64, .on_gpu = false}, &err));
        MUST(precond_setup(pc, &err));
        precond_apply(pc, vector_on(arena, r, n), z);
        outcome.z[turn] = fetch(arena, z, n);
    }
    outcome.figures = pc->multigrid;
    precond_destroy(&pc);
    matrix_destroy(&a);
    distribution_destroy(&rows);
    return outcome;
}

/* The near null space has that many random vectors. */
static void compare_with_vectors(Shape shape, int32_t rows, int block_size, int vectors, const char *options,
                                 int least_levels)
{
    const Pattern p = random_matrix(shape, rows, block_size, false).host;
    double *const values[2] = {diffusion_values(&p), diffusion_values(&p)};
    const double *r = random_vector((int64_t)rows * block_size * (1 + vectors));
    const Outcome got = apply_on(&gpu, &p, values, options, r, vectors),
                  right = apply_on(&cpu, &p, values, options, r, vectors);
    assert_true(right.figures.levels >= least_levels);
    assert_int_equal(got.figures.levels, right.figures.levels);
    assert_true(got.figures.operator_complexity == right.figures.operator_complexity);
    assert_int_equal(got.figures.pressure_index, right.figures.pressure_index);
    for (int turn = 0; turn < 2; turn++)
        assert_close(got.z[turn], right.z[turn], (int64_t)rows * block_size, 1e-9, options);
}

static void compare_preconditioners(Shape shape, int32_t rows, int block_size, const char *options, int least_levels)
{
    compare_with_vectors(shape, rows, block_size, 0, options, least_levels);
}

static void cycles_agree(void **state)
{
    (void)state;
    compare_preconditioners(GRID, 4000, 1, "pc=amg amg.structure=keep", 4);
    compare_preconditioners(GRID, 4000, 1, "pc=amg amg.coarsening=aggressive amg.structure=keep", 3);
    compare_preconditioners(STENCIL, 1500, 1, "pc=amg amg.sweeps=1 pc.precision=fp64", 2);
    compare_preconditioners(SCATTERED, 600, 2, "pc=amg amg.sweeps=3 amg.weights=8 amg.structure=keep", 2);
    compare_preconditioners(ARROW, 3000, 1, "pc=amg amg.structure=keep", 2);
    compare_preconditioners(DIAGONAL, 300, 1, "pc=amg", 1);
    compare_preconditioners(GRID, 1, 1, "pc=amg", 1);
}

static void aggregations_agree(void **state)
{
    (void)state;
    compare_with_vectors(GRID, 700, 3, 6, "pc=amg amg.structure=keep", 3);
    compare_with_vectors(STENCIL, 400, 2, 3, "pc=amg pc.precision=fp64 transpose=true", 2);
    compare_with_vectors(SCATTERED, 150, 5, 12, "pc=amg amg.sweeps=1 amg.structure=keep", 2);
    compare_with_vectors(ARROW, 600, 1, 2, "pc=amg amg.structure=keep", 2);
    compare_with_vectors(GRID, 500, 1, 0, "pc=amg amg.coarsening=aggregation", 2);
    compare_with_vectors(DIAGONAL, 100, 3, 6, "pc=amg", 1);
    compare_with_vectors(GRID, 1, 3, 6, "pc=amg", 1);
}

static void pressure_stages_agree(void **state)
{
    (void)state;
    for (int block_size = 2; block_size <= 6; block_size++)
        compare_preconditioners(GRID, 500, block_size,
                                block_size % 2 ? "pc=cpr amg.structure=keep" : "pc=cpr transpose=true", 2);
}

int main(void)
{
    if (!open_back_ends())
        return SKIPPED;
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    MPI_Init(NULL, NULL);
    const struct CMUnitTest tests[] = {
        KERNEL_TEST(products_agree_in_every_bit), KERNEL_TEST(block_products_agree_in_every_bit),
        KERNEL_TEST(a_scan_counts_past_32_bits),  KERNEL_TEST(cycles_agree),
        KERNEL_TEST(aggregations_agree),          KERNEL_TEST(pressure_stages_agree)};
    const int failures = cmocka_run_group_tests(tests, NULL, close_back_ends);
    MPI_Finalize();
    return failures;
}
