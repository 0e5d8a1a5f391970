/* The GPU's tensor-product kernels against the CPU back end. */
#include "kernels/tensor_arithmetic.h"
#include "tests/unit/rig.h"

#include <stdio.h>

typedef struct {
    TensorBasis basis;
    int64_t elements;
    int32_t node_count, *nodes;
    const double *numbers; /* enough for any input */
    char name[64];
} Case;

typedef double *Task(Arena *arena, Tensor *tensor, const Case *c, int variant, int64_t *count);

static const TensorOps *ops_of(const Arena *arena) { return arena->backend->ops->tensor; }
static int64_t all_nodes(const Case *c) { return c->elements * element_nodes(&c->basis); }
static int64_t all_points(const Case *c) { return c->elements * element_points(&c->basis); }

static const int32_t *indices_on(Arena *arena, const int32_t *host, int64_t count)
{
    return arena_upload(arena, host, count, sizeof *host);
}

static double *basis_task(Arena *arena, Tensor *tensor, const Case *c, int variant, int64_t *count)
{
    BasisBatch batch = {.action = (BasisAction)(variant / 2), .transposed = variant % 2, .count = c->elements};
    const int64_t at_points = all_points(c) * (batch.action == BASIS_GRADIENT ? c->basis.dimension : 1);
    *count = batch.transposed ? all_nodes(c) : at_points;
    batch.in = vector_on(arena, c->numbers, batch.transposed ? at_points : all_nodes(c));
    batch.out = poisoned_vector(arena, *count);
    ops_of(arena)->basis(tensor, &batch);
    return batch.out;
}

static double *operator_task(Arena *arena, Tensor *tensor, const Case *c, int variant, int64_t *count)
{
    const int64_t factors = all_points(c) * symmetric_entries(c->basis.dimension);
    const int32_t owned = c->node_count / 3;
    *count = all_nodes(c);
    const OperatorBatch batch = {.count = c->elements,
                                 .nodes = indices_on(arena, c->nodes, all_nodes(c)),
                                 .factors = {variant == 0 ? NULL : vector_on(arena, c->numbers + 1, all_points(c)),
                                             variant == 1 ? NULL : vector_on(arena, c->numbers + 2, factors)},
                                 .owned = owned,
                                 .x = vector_on(arena, c->numbers + 3, owned),
                                 .ghosts = vector_on(arena, c->numbers + 4, c->node_count - owned),
                                 .out = poisoned_vector(arena, *count)};
    ops_of(arena)->apply(tensor, &batch);
    return batch.out;
}

static double *moment_task(Arena *arena, Tensor *tensor, const Case *c, int variant, int64_t *count)
{
    *count = all_nodes(c);
    MomentBatch batch = {.count = c->elements,
                         .factor = vector_on(arena, c->numbers, 2 * all_points(c)),
                         .stride = 2 * element_points(&c->basis),
                         .scale = 3,
                         .adds = variant,
                         .out = variant ? vector_on(arena, c->numbers, *count) : poisoned_vector(arena, *count)};
    for (int a = 0; a < c->basis.dimension; a++)
        batch.tables[a] = vector_on(arena, c->numbers + a, c->basis.nodes * c->basis.points);
    ops_of(arena)->moments(tensor, &batch);
    return batch.out;
}

/* Random elements are inverted at about half of their points, and nearly flat at some: so this compares the factors'
 * products with the mass, in which the determinant cancels, and counts NaN as zero. */
static double *geometry_task(Arena *arena, Tensor *tensor, const Case *c, int variant, int64_t *count)
{
    const int points = element_points(&c->basis), entries = symmetric_entries(c->basis.dimension);
    *count = all_points(c) * entries;
    const GeometryBatch batch = {.count = c->elements,
                                 .nodes = indices_on(arena, c->nodes, all_nodes(c)),
                                 .coordinates = vector_on(arena, c->numbers, c->node_count * c->basis.dimension),
                                 .mass = {2, variant ? vector_on(arena, c->numbers + 1, all_points(c)) : NULL},
                                 .diffusion = {3, variant ? NULL : vector_on(arena, c->numbers + 2, all_points(c))},
                                 .out = {poisoned_vector(arena, all_points(c)), poisoned_vector(arena, *count)}};
    ops_of(arena)->geometry(tensor, &batch);
    double *mass = fetch(arena, batch.out.mass, all_points(c)), *product = fetch(arena, batch.out.diffusion, *count);
    for (int64_t i = 0; i < *count; i++) {
        product[i] *= mass[i / points / entries * points + i % points];
        product[i] = isnan(product[i]) ? 0 : product[i];
    }
    return vector_on(arena, product, *count);
}

static void compare(const Case *c, Task *task, int variants)
{
    Tensor *on_cpu = ops_of(&cpu)->create(cpu.backend, &c->basis);
    Tensor *on_gpu = ops_of(&gpu)->create(gpu.backend, &c->basis);
    assert_true(on_cpu && on_gpu);
    for (int variant = 0; variant < variants; variant++) {
        int64_t count;
        const double *right = task(&cpu, on_cpu, c, variant, &count), *got = task(&gpu, on_gpu, c, variant, &count);
        assert_close(fetch(&gpu, got, count), right, count, 1e-12, c->name);
    }
    ops_of(&cpu)->destroy(on_cpu);
    ops_of(&gpu)->destroy(on_gpu);
}

static Case random_case(int dimension, int p, int q, int64_t elements)
{
    Case c = {.basis = {dimension, p, q, random_vector(p * q), random_vector(p * q), random_vector(q)},
              .elements = elements};
    c.node_count = (int32_t)all_nodes(&c) + 1;
    c.nodes = HOST_ARRAY(&host_memory, int32_t, all_nodes(&c));
    for (int64_t i = 0; i < all_nodes(&c); i++)
        c.nodes[i] = (int32_t)(c.node_count - 1 - i);
    c.numbers = random_vector(6 * (all_nodes(&c) + all_points(&c)) + p * q + 8);
    snprintf(c.name, sizeof c.name, "%d-D, P = %d, Q = %d", dimension, p, q);
    return c;
}

static void fused_operators_agree(void **state)
{
    (void)state;
    for (int dimension = 2; dimension <= 3; dimension++)
        for (int p = 2; p <= 10; p++)
            for (int q = p; q <= p + 1; q++) {
                const Case c = random_case(dimension, p, q, 3 + 600 / power_of(q, dimension - 1));
                compare(&c, operator_task, 3);
            }
}

static void every_task_agrees_at_other_sizes(void **state)
{
    (void)state;
    static const int cases[][4] = {{1, 2, 1, 1500}, {1, 16, 32, 70}, {2, 3, 5, 99}, {2, 32, 17, 3}, {3, 2, 2, 0},
                                   {3, 4, 3, 41},   {3, 5, 7, 7},    {3, 9, 9, 2},  {3, 16, 13, 2}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const Case c = random_case(cases[k][0], cases[k][1], cases[k][2], cases[k][3]);
        compare(&c, basis_task, 5);
        compare(&c, operator_task, 3);
        compare(&c, moment_task, 2);
        compare(&c, geometry_task, 2);
    }
}

static void sums_have_the_same_bits(void **state)
{
    (void)state;
    enum { NODES = 3001, LONGEST = 11, VALUES = 5000 };
    int32_t *start = HOST_ARRAY(&host_memory, int32_t, NODES + 1);
    int32_t *source = HOST_ARRAY(&host_memory, int32_t, NODES * LONGEST);
    for (int node = 0; node < NODES; node++)
        start[node + 1] = start[node] + (int)(fabs(random_number()) * LONGEST);
    for (int k = 0; k < start[NODES]; k++)
        source[k] = (int32_t)(fabs(random_number()) * (VALUES - 1));
    const double *values = random_vector(VALUES), *results[2];
    for (int with_ones = 0; with_ones < 2; with_ones++) {
        for (int side = 0; side < 2; side++) {
            Arena *arena = side ? &gpu : &cpu;
            const NodeSums sums = {NODES, indices_on(arena, start, NODES + 1), indices_on(arena, source, start[NODES])};
            double *in = vector_on(arena, values, VALUES), *out = poisoned_vector(arena, NODES);
            ops_of(arena)->sum(arena->backend, &sums, in, with_ones ? NULL : in, out);
            results[side] = fetch(arena, out, NODES);
        }
        assert_close(results[1], results[0], NODES, 0, "sums into nodes");
    }
}

/* Each row has one place among the elements' nodes, or none. Many of its neighbours are outside the pattern. */
static void ties_have_the_same_bits(void **state)
{
    (void)state;
    enum { SIDE = 3, PLACES = 4 * 27, ROWS = 60, GHOSTS = 40 };
    const LocalMatrix interior = random_matrix(STENCIL, ROWS, 1, false);
    LocalMatrix boundary = random_matrix(STENCIL, ROWS / 2, 1, false);
    int32_t start[ROWS + 1], source[ROWS], nodes[PLACES], even_rows[ROWS / 2], ghost_columns[GHOSTS];
    for (int k = 0; k < PLACES; k++) {
        start[k % (ROWS + 1)] = k % (ROWS + 1) - (k % (ROWS + 1) > 7);
        source[k % ROWS] = k;
        nodes[k] = (int32_t)(fabs(random_number()) * (ROWS + GHOSTS - 1));
        even_rows[k % (ROWS / 2)] = k % (ROWS / 2) * 2;
        ghost_columns[k % GHOSTS] = k % GHOSTS < ROWS / 2 ? k % GHOSTS : -1;
    }
    boundary.row_of = even_rows;
    const double *weights = random_vector(PLACES), *results[2][2];
    for (int side = 0; side < 2; side++) {
        Arena *arena = side ? &gpu : &cpu;
        LowOrderBatch batch = {.sums = {ROWS, indices_on(arena, start, ROWS + 1), indices_on(arena, source, ROWS)},
                               .nodes = indices_on(arena, nodes, PLACES),
                               .side = SIDE,
                               .weights = vector_on(arena, weights, PLACES),
                               .interior = *matrix_on(arena, &interior),
                               .boundary = *matrix_on(arena, &boundary),
                               .ghost_columns = indices_on(arena, ghost_columns, GHOSTS)};
        for (batch.direction = LOW_ORDER_DIAGONAL; batch.direction < MAX_DIMENSIONS; batch.direction++)
            ops_of(arena)->low_order(arena->backend, &batch);
        results[side][0] = fetch(arena, batch.interior.values, interior.host.row_start[ROWS]);
        results[side][1] = fetch(arena, batch.boundary.values, boundary.host.row_start[ROWS / 2]);
    }
    assert_close(results[1][0], results[0][0], interior.host.row_start[ROWS], 0, "ties within the rank");
    assert_close(results[1][1], results[0][1], boundary.host.row_start[ROWS / 2], 0, "ties to ghosts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(fused_operators_agree),
                                       KERNEL_TEST(every_task_agrees_at_other_sizes),
                                       KERNEL_TEST(sums_have_the_same_bits), KERNEL_TEST(ties_have_the_same_bits)};
    return open_back_ends() ? cmocka_run_group_tests(tests, NULL, close_back_ends) : SKIPPED;
}
