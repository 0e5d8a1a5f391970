/* The clusters of subdomains, which the host plans. */
#include "kernels/cancellation.h"
#include "kernels/meter.h"
#include "kernels/plan/cluster.h"
#include "tests/unit/rig.h"

static long questions_left;

static bool runs_out_of_questions(void) { return --questions_left < 0; }

static bool plan_subdomains(Arena *arena, const Pattern *a)
{
    Groups domains = {a->rows, HOST_ARRAY(arena, int32_t, a->rows), HOST_ARRAY(arena, GroupExtent, a->rows)};
    float *strength = HOST_ARRAY(arena, float, a->row_start[a->rows]);
    if (arena->failed)
        return false;
    for (int32_t row = 0; row < a->rows; row++) {
        domains.of_row[row] = row;
        domains.extent[row].size = 1;
    }
    return cluster_by_strength(arena->backend, a, strength, 16, &domains);
}

static void cancel_at_each_moment(const Pattern *a)
{
    const int64_t bytes = meter_read().bytes[MEMORY_HOST];
    bool planned = false;
    for (long moment = 0; !planned; moment++) {
        Arena arena = arena_on(cpu.backend);
        questions_left = moment;
        cancellation_ask(runs_out_of_questions);
        planned = plan_subdomains(&arena, a);
        cancellation_ask(NULL);
        arena_free(&arena);
        assert_int_equal(planned, questions_left >= 0);
        assert_true(!planned || moment > a->rows / 128);
        assert_int_equal(meter_read().bytes[MEMORY_HOST], bytes);
        cpu.backend->failure = BACKEND_OK;
    }
}

/* The patterns are large enough for the loops to stop in their middle. A sanitizer sees what is read after that. */
static void planning_can_be_cancelled_at_any_moment(void **state)
{
    (void)state;
    for (int scattered = 0; scattered < 2; scattered++) {
        const Pattern a = random_matrix(scattered ? SCATTERED : GRID, 2000, 1, false).host;
        cancel_at_each_moment(&a);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(planning_can_be_cancelled_at_any_moment)};
    host_memory = cpu = arena_on(cpu_backend_open());
    return cmocka_run_group_tests(tests, NULL, close_back_ends);
}
