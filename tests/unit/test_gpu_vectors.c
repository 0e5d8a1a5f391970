/* The GPU's vector kernels against the CPU back end. */
#include "tests/unit/rig.h"

#include <math.h>

static const int64_t lengths[] = {0, 1, 255, 1025, 70001, 600011};
#define FOR_EACH_LENGTH(n) for (size_t l = 0, n; l < sizeof lengths / sizeof *lengths && (n = lengths[l], true); l++)

enum { SCALARS = 16 };

/* Returns the vector, followed by the scalars. */
static double *combined(Arena *arena, int64_t n, const double *data, const double *scalars)
{
    double *v = vector_on(arena, data, 4 * n + SCALARS), *out = v + 3 * n, *s = out + n;
    Backend *backend = arena->backend;
    backend->ops->copy(backend, s, scalars, SCALARS * sizeof *s);
    /* The third coefficient divides by zero, so its term is left out. */
    const Combination combination = {.out = out,
                                     .terms = {{out, {2, 1, 2, 3, 4}}, {v, {-1, 0, 0, 0, 0}}, {v + n, {1, 1, 5, 0, 0}}},
                                     .dots = {{6, NULL}, {7, v + 2 * n}}};
    backend->ops->combine(backend, n, &combination, s);
    const Basis basis = {v, n / 4, 9};
    backend->ops->project(backend, n / 4, &(Basis){v, n / 4, 3}, out, s + 8);
    backend->ops->expand(backend, n / 4, &basis, -1, s, out, s + 11);
    return fetch(arena, out, n + SCALARS);
}

static void combinations_and_projections_agree(void **state)
{
    (void)state;
    FOR_EACH_LENGTH(n)
    {
        const double *data = random_vector(4 * n + SCALARS), scalars[SCALARS] = {1, 3, 4, 5, 7, 0};
        const double *got = combined(&gpu, n, data, scalars), *right = combined(&cpu, n, data, scalars);
        assert_close(got, right, n, 1e-12, "vector");
        for (int s = 0; s < SCALARS; s++)
            assert_close(got + n + s, right + n + s, 1, 1e-9, "scalar");
    }
}

static void many_projections_agree(void **state)
{
    (void)state;
    enum { N = 3001, COUNT = 19 };
    const double *data = random_vector((int64_t)N * (COUNT + 1)), *dots[2];
    for (int side = 0; side < 2; side++) {
        Arena *arena = side ? &cpu : &gpu;
        double *v = vector_on(arena, data, (int64_t)N * (COUNT + 1)), *out = poisoned_vector(arena, COUNT);
        arena->backend->ops->project(arena->backend, N, &(Basis){v + N, N, COUNT}, v, out);
        dots[side] = fetch(arena, out, COUNT);
    }
    assert_close(dots[0], dots[1], COUNT, 1e-12, "dots");
}

static void survey_finds_the_largest_and_the_first_bad_number(void **state)
{
    (void)state;
    FOR_EACH_LENGTH(n)
    {
        double *data = random_vector(n + 1);
        data[n / 2] = -3;
        const Survey fine = gpu.backend->ops->survey(gpu.backend, vector_on(&gpu, data, n + 1), false, n + 1);
        assert_true(fine.first_not_finite == -1 && fine.largest == 3);
        data[n] = INFINITY;
        data[n / 3] = NAN;
        assert_int_equal(
            gpu.backend->ops->survey(gpu.backend, vector_on(&gpu, data, n + 1), false, n + 1).first_not_finite, n / 3);
    }
}

static void gather_transposes_adds_repeats_and_widens(void **state)
{
    (void)state;
    enum { ITEMS = 1203, WIDTH = 9, NUMBERS = ITEMS * WIDTH };
    static const int32_t repeat_start[] = {0, 2, 5}, repeat_source[] = {4, 7, 1, 1, 900};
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
                               .transposed_side = 3,
                               .source = arena_upload(arena, source, ITEMS, sizeof(int32_t)),
                               .repeat_start = arena_upload(arena, repeat_start, 3, sizeof(int32_t)),
                               .repeat_source = arena_upload(arena, repeat_source, 5, sizeof(int32_t))};
        double *out = poisoned_vector(arena, NUMBERS);
        arena->backend->ops->gather(arena->backend, &map, arena_upload(arena, numbers, NUMBERS, sizeof(float)), true,
                                    out);
        results[side] = fetch(arena, out, NUMBERS);
    }
    assert_close(results[0], results[1], NUMBERS, 0, "gathered");
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(combinations_and_projections_agree),
                                       KERNEL_TEST(many_projections_agree),
                                       KERNEL_TEST(survey_finds_the_largest_and_the_first_bad_number),
                                       KERNEL_TEST(gather_transposes_adds_repeats_and_widens)};
    return open_back_ends() ? cmocka_run_group_tests(tests, NULL, close_back_ends) : SKIPPED;
}
