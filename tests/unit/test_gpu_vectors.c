/* The GPU's vector kernels against the CPU back end. */
#include "kernels/meter.h"
#include "kernels/pool.h"
#include "tests/unit/rig.h"

#include <math.h>

static const int64_t lengths[] = {0, 1, 255, 1025, 70001, 600011};
#define FOR_EACH_LENGTH(n) for (size_t l = 0, n; l < sizeof lengths / sizeof *lengths && ((n) = lengths[l], true); l++)

enum { SLOTS = 16, SCALARS = 2 * SLOTS };

typedef enum { REAL, COMPLEX, CONJUGATE_DOTS, KINDS } Kind;

/* Returns the vector, followed by the scalars. */
static double *combined(Arena *arena, Kind kind, int64_t n, const double *data, const double *scalars)
{
    double *v = vector_on(arena, data, 4 * n + SCALARS), *out = v + 3 * n, *s = out + n;
    const bool is_complex = kind != REAL;
    const int64_t parts = is_complex ? 2 : 1, quarter = n / 8 * 2;
    Backend *backend = arena->backend;
    backend->ops->copy(backend, s, scalars, SCALARS * sizeof *s);
    /* The third coefficient divides by zero, so its term is left out. */
    const Combination combination = {.out = out,
                                     .terms = {{out, {2, 1, 2, 3, 4}}, {v, {-1, 0, 0, 0, 0}}, {v + n, {1, 1, 5, 0, 0}}},
                                     .dots = {{6, NULL}, {7, v + 2 * n}},
                                     .is_complex = is_complex,
                                     .conjugate_dots = kind == CONJUGATE_DOTS};
    backend->ops->combine(backend, n, &combination, s);
    backend->ops->multi_dot(backend, quarter, &(Basis){v, quarter, 3, is_complex}, out, s + 8 * parts);
    backend->ops->multi_axpy(backend, quarter, &(Basis){v, quarter, 6, is_complex}, -1, s, out, s + 11 * parts);
    return fetch(arena, out, n + SCALARS);
}

static void compare_combinations(Kind kind, int64_t n)
{
    static const double real[SCALARS] = {1, 3, 4, 5, 7, 0}, pairs[SCALARS] = {1, 0, 3, -1, 4, 2, 0, 5, 7, 1, 0, 0};
    const double *data = random_vector(4 * n + SCALARS), *scalars = kind == REAL ? real : pairs;
    const double *got = combined(&gpu, kind, n, data, scalars), *right = combined(&cpu, kind, n, data, scalars);
    const int parts = kind == REAL ? 1 : 2;
    assert_close(got, right, n, 1e-12, "vector");
    for (int s = 0; s < SCALARS; s += parts)
        assert_close(got + n + s, right + n + s, parts, 1e-9, "scalar");
}

static void combinations_and_projections_agree(void **state)
{
    (void)state;
    for (Kind kind = REAL; kind < KINDS; kind++)
        FOR_EACH_LENGTH (n)
            compare_combinations(kind, (int64_t)n * (kind == REAL ? 1 : 2));
}

static void many_projections_agree(void **state)
{
    (void)state;
    enum { N = 3002, COUNT = 19 };
    const double *data = random_vector((int64_t)N * (COUNT + 1)), *dots[2];
    for (int64_t parts = 1; parts <= 2; parts++) {
        for (int side = 0; side < 2; side++) {
            Arena *arena = side ? &cpu : &gpu;
            double *v = vector_on(arena, data, (int64_t)N * (COUNT + 1)), *out = poisoned_vector(arena, COUNT * parts);
            arena->backend->ops->multi_dot(arena->backend, N, &(Basis){v + N, N, COUNT, parts == 2}, v, out);
            dots[side] = fetch(arena, out, COUNT * parts);
        }
        assert_close(dots[0], dots[1], COUNT * parts, 1e-12, "dots");
    }
}

static void compare_gathers(const GatherMap *map)
{
    const int64_t given = map->count * gather_item_size(map), size = gather_result_size(map);
    const double *data = random_vector(given), *results[2];
    for (int side = 0; side < 2; side++) {
        Arena *arena = side ? &cpu : &gpu;
        double *out = poisoned_vector(arena, size);
        arena->backend->ops->gather(arena->backend, map, vector_on(arena, data, given), false, out);
        results[side] = fetch(arena, out, size);
    }
    assert_close(results[0], results[1], size, 0, "gathered");
}

static void gather_makes_and_transposes_real_forms(void **state)
{
    (void)state;
    compare_gathers(&(GatherMap){.count = 900, .width = 1, .complex_block_size = 3});
    compare_gathers(&(GatherMap){.count = 101, .width = 9, .transposed_size = 3, .complex_block_size = 3});
    compare_gathers(&(GatherMap){.count = 101, .width = 36, .transposed_size = 6, .transposed_in_pairs = true});
}

static void survey_finds_the_largest_and_the_first_bad_number(void **state)
{
    (void)state;
    FOR_EACH_LENGTH (n) {
        double *data = random_vector(n + 1);
        data[n / 2] = -3;
        const FiniteCheck fine =
            gpu.backend->ops->check_finite(gpu.backend, vector_on(&gpu, data, n + 1), false, n + 1);
        assert_true(fine.first_not_finite == -1 && fine.largest == 3);
        data[n] = INFINITY;
        data[n / 3] = NAN;
        assert_int_equal(
            gpu.backend->ops->check_finite(gpu.backend, vector_on(&gpu, data, n + 1), false, n + 1).first_not_finite,
            n / 3);
    }
}

static void gather_transposes_adds_repeats_and_widens(void **state)
{
    (void)state;
    enum { ITEMS = 1203, WIDTH = 9, NUMBERS = ITEMS * WIDTH };
    static const int32_t duplicate_start[] = {0, 2, 5}, duplicate_source[] = {4, 7, 1, 1, 900};
    static int32_t source[ITEMS];
    static float numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; i++) {
        source[i % ITEMS] = (i * 7) % ITEMS - 3;
        numbers[i] = (float)random_number();
    }
    const double *results[2];
    for (int side = 0; side < 2; side++) {
        Arena *arena = side ? &cpu : &gpu;
        const GatherMap map = {.count = ITEMS,
                               .width = WIDTH,
                               .transposed_size = 3,
                               .source = arena_upload(arena, source, ITEMS, sizeof(int32_t)),
                               .duplicate_start = arena_upload(arena, duplicate_start, 3, sizeof(int32_t)),
                               .duplicate_source = arena_upload(arena, duplicate_source, 5, sizeof(int32_t))};
        double *out = poisoned_vector(arena, NUMBERS);
        arena->backend->ops->gather(arena->backend, &map, arena_upload(arena, numbers, NUMBERS, sizeof(float)), true,
                                    out);
        results[side] = fetch(arena, out, NUMBERS);
    }
    assert_close(results[0], results[1], NUMBERS, 0, "gathered");
}

static void scatter_moves_items_and_leaves_the_rest(void **state)
{
    (void)state;
    enum { ITEMS = 1203, WIDTH = 9, NUMBERS = ITEMS * WIDTH };
    static int32_t target[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        target[i] = i % 5 ? (i * 7) % ITEMS : -1;
    const double *items = random_vector(NUMBERS), *before = random_vector(NUMBERS), *results[2];
    for (int side = 0; side < 2; side++) {
        Arena *arena = side ? &cpu : &gpu;
        const GatherMap map = {
            .count = ITEMS, .width = WIDTH, .source = arena_upload(arena, target, ITEMS, sizeof(int32_t))};
        double *out = vector_on(arena, before, NUMBERS);
        arena->backend->ops->scatter(arena->backend, &map, vector_on(arena, items, NUMBERS), out);
        results[side] = fetch(arena, out, NUMBERS);
    }
    assert_close(results[0], results[1], NUMBERS, 0, "scattered");
}

static void diagonals_are_scaled_alike(void **state)
{
    (void)state;
    for (int width = 1; width <= 2; width++) {
        const LocalMatrix a = random_matrix(SCATTERED, 301, 3 * width, false);
        const int64_t count = (int64_t)a.host.row_start[a.host.rows] * a.host.block_size * a.host.block_size;
        const double *results[2];
        for (int side = 0; side < 2; side++) {
            Arena *arena = side ? &cpu : &gpu;
            const LocalMatrix *copy = matrix_on(arena, &a);
            arena->backend->ops->scale_diagonal(arena->backend, copy, width, 3);
            results[side] = fetch(arena, copy->values, count);
        }
        assert_close(results[0], results[1], count, 0, "scaled");
    }
}

static void pool_reuses_zeroes_and_gives_back(void **state)
{
    (void)state;
    enum { N = 100000 };
    Backend *backend = gpu.backend;
    if (!pool_is_enabled())
        skip();
    pool_trim(backend, 0);
    double *first = poisoned_vector(&gpu, N);
    arena_drop(&gpu, first);
    double *second = DEVICE_ARRAY(&gpu, double, N - 1);
    assert_ptr_equal(first, second);
    assert_close(fetch(&gpu, second, N - 1), HOST_ARRAY(&host_memory, double, N), N - 1, 0, "a reused block");
    arena_drop(&gpu, second);

    /* The limit has no room for the cached block beside a new one. */
    const int64_t before = meter_left(MEMORY_GPU);
    meter_allow(MEMORY_GPU, &(Allowance){20 * N, "a test's limit"});
    double *larger = DEVICE_ARRAY(&gpu, double, 2 * N);
    assert_non_null(larger);
    assert_int_equal(backend->pools[ON_DEVICE].cached, 0);
    arena_drop(&gpu, larger);
    meter_allow(MEMORY_GPU, &(Allowance){before, "any GPU's size"});

    assert_true(backend->pools[ON_DEVICE].cached >= 16 * N);
    pool_trim(backend, 0);
    assert_int_equal(backend->pools[ON_DEVICE].cached, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(combinations_and_projections_agree),
                                       KERNEL_TEST(many_projections_agree),
                                       KERNEL_TEST(pool_reuses_zeroes_and_gives_back),
                                       KERNEL_TEST(diagonals_are_scaled_alike),
                                       KERNEL_TEST(scatter_moves_items_and_leaves_the_rest),
                                       KERNEL_TEST(gather_makes_and_transposes_real_forms),
                                       KERNEL_TEST(survey_finds_the_largest_and_the_first_bad_number),
                                       KERNEL_TEST(gather_transposes_adds_repeats_and_widens)};
    return open_back_ends() ? cmocka_run_group_tests(tests, NULL, close_back_ends) : SKIPPED;
}
