/* The GPU's plans are made on the host, so their promises are checked without a GPU, for both widths of wavefront. */
#include "kernels/cancellation.h"
#include "kernels/meter.h"
#include "kernels/plan/chunks.h"
#include "kernels/plan/cluster.h"
#include "kernels/plan/slices.h"
#include "kernels/plan/triangles.h"
#include "tests/unit/rig.h"

typedef struct {
    const Pattern *a;
    const Tiling *tiling;
    const SliceShape *shape;
    const Slices *plan;
    int32_t *ring, *times_listed;
} Replay;

static void check_entries(const Replay *replay, Slice slice, bool upper)
{
    const Tiling *tiling = replay->tiling;
    const int32_t stride = slice.rows << slice.split_log;
    assert_in_range(stride, 1, replay->shape->slots);
    for (int32_t k = 0; k < slice.width * stride; k++) {
        const int32_t row = tiling->order[slice.first_row + (k % stride >> slice.split_log)];
        const int32_t source = replay->plan->source[slice.first_entry + k],
                      code = replay->plan->column[slice.first_entry + k];
        assert_int_equal(tiling->level[row], tiling->level[tiling->order[slice.first_row]]);
        assert_true((source == PADDING) == (code == PADDING));
        if (source == PADDING)
            continue;
        const int32_t position = code < 0 ? -2 - code : code, other = tiling->order[position];
        assert_in_range(source, replay->a->row_start[row], replay->a->row_start[row + 1] - 1);
        assert_int_equal(other, replay->a->column[source]);
        assert_true(upper ? tiling->level[other] > tiling->level[row] : tiling->level[other] < tiling->level[row]);
        if (code < 0)
            assert_int_equal(replay->ring[position % replay->shape->ring_rows], position);
        replay->times_listed[source]++;
    }
}

/* In the worst order: all slices of a level write to the ring before any of them reads, and a slot that two
 * of them write holds neither result. */
static void replay_worker(const Replay *replay, int32_t worker, bool upper)
{
    const Slice *slices = replay->plan->slices + replay->plan->worker_start[worker];
    const int32_t count = replay->plan->worker_start[worker + 1] - replay->plan->worker_start[worker];
    for (int slot = 0; slot < replay->shape->ring_rows; slot++)
        replay->ring[slot] = -1;
    for (int32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && slices[end].after == first)
            end++;
        const int32_t low = slices[first].first_row, high = slices[end - 1].first_row + slices[end - 1].rows;
        const int32_t size = replay->shape->ring_rows;
        for (int32_t position = low; position < high; position++)
            replay->ring[position % size] = position - size >= low || position + size < high ? -1 : position;
        assert_true(end > first);
        for (int32_t s = first; s < end; s++)
            check_entries(replay, slices[s], upper);
    }
}

static void slices_hold_each_entry_once_and_read_only_what_the_ring_still_has(void **state)
{
    (void)state;
    static const SliceShape shapes[] = {{32, 32, 3, 64}, {64, 64, 4, 1024}, {5, 4, 3, 16}, {8, 8, 3, 4}};
    for (Shape kind = GRID; kind <= DIAGONAL; kind++)
        for (int s = 0; s < 4; s++) {
            const Pattern a = random_matrix(kind, 2500, 1, false).host;
            Tiling tiling;
            Slices plan;
            assert_true(tiling_create(&cpu, &a, 3 + 20 * s, shapes[s].max_split, &tiling));
            const Replay replay = {&a,
                                   &tiling,
                                   &shapes[s],
                                   &plan,
                                   HOST_ARRAY(&cpu, int32_t, shapes[s].ring_rows),
                                   HOST_ARRAY(&cpu, int32_t, a.row_start[a.rows])};
            for (int upper = 0; upper < 2; upper++) {
                assert_true(slices_create(&cpu, &a, &tiling, &shapes[s], upper, &plan));
                for (int32_t worker = 0; worker < tiling.workers; worker++)
                    replay_worker(&replay, worker, upper);
            }
            for (int32_t row = 0; row < a.rows; row++)
                for (int32_t k = a.row_start[row]; k < a.row_start[row + 1]; k++)
                    assert_int_equal(replay.times_listed[k], a.column[k] != row);
        }
}

static void tiles_keep_most_of_a_grids_dependencies_inside(void **state)
{
    (void)state;
    const Pattern a = random_matrix(GRID, 40000, 1, false).host;
    Tiling tiling;
    Slices plan;
    assert_true(tiling_create(&cpu, &a, 264, 32, &tiling));
    assert_true(slices_create(&cpu, &a, &tiling, &(SliceShape){32, 32, 3, 1024}, false, &plan));
    int32_t inside = 0;
    for (int32_t k = 0; k < plan.entries; k++)
        inside += plan.column[k] < PADDING;
    assert_true(tiling.workers > 20 && inside > 0.8 * (a.row_start[a.rows] - a.rows) / 2);
}

static void chunks_cover_every_entry_in_order(void **state)
{
    (void)state;
    for (Shape kind = GRID; kind <= DIAGONAL; kind++)
        for (int32_t most = 1; most < 3000; most *= 7) {
            const Pattern a = random_matrix(kind, 600, 1, false).host;
            RowChunks plan;
            assert_true(row_chunks_create(&cpu, &a, most, &plan));
            int32_t entries = 0, rows = plan.long_row_count;
            for (int32_t c = 0; c < plan.count; c++) {
                assert_int_equal(plan.chunks[c].first_entry, entries);
                assert_in_range(plan.chunks[c].entries, 1, most);
                entries += plan.chunks[c].entries;
                rows += plan.chunks[c].rows;
            }
            assert_true(entries == a.row_start[a.rows] && rows == a.rows);
        }
}

static void triangles_are_found_where_the_graph_has_them(void **state)
{
    (void)state;
    for (Shape kind = GRID; kind <= DIAGONAL; kind++) {
        const Pattern a = random_matrix(kind, 500, 1, false).host;
        Tiling tiling;
        assert_true(tiling_create(&cpu, &a, 1, 1, &tiling));
        assert_int_equal(has_triangles(&a, tiling.diagonal), kind == STENCIL || kind == SCATTERED);
    }
}

static long questions_left;

static bool runs_out_of_questions(void) { return --questions_left < 0; }

/* In the order of the GPU's ILU, which goes on until a step says no, and which ends with an allocation. */
static bool plan_factorisation(Arena *arena, const Pattern *a)
{
    const SliceShape shape = {32, 32, 3, 64};
    Tiling tiling;
    Slices plan;
    if (!tiling_create(arena, a, 8, 4, &tiling) || !slices_create(arena, a, &tiling, &shape, false, &plan) ||
        !slices_create(arena, a, &tiling, &shape, true, &plan))
        return false;
    const SliceShape by_rows = has_triangles(a, tiling.diagonal) ? (SliceShape){1, 1, 1, 0} : shape;
    return slices_by_level(arena, a, &tiling, &by_rows, &plan) && slices_list_transposed(arena, a, &tiling, &plan) &&
           HOST_ARRAY(arena, int32_t, 1);
}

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

static void cancel_at_each_moment(bool (*plan)(Arena *, const Pattern *), const Pattern *a)
{
    const int64_t bytes = meter_read().bytes[MEMORY_HOST];
    bool planned = false;
    for (long moment = 0; !planned; moment++) {
        Arena arena = arena_on(cpu.backend);
        questions_left = moment;
        cancellation_ask(runs_out_of_questions);
        planned = plan(&arena, a);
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
        cancel_at_each_moment(plan_factorisation, &a);
        cancel_at_each_moment(plan_subdomains, &a);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {KERNEL_TEST(slices_hold_each_entry_once_and_read_only_what_the_ring_still_has),
                                       KERNEL_TEST(tiles_keep_most_of_a_grids_dependencies_inside),
                                       KERNEL_TEST(chunks_cover_every_entry_in_order),
                                       KERNEL_TEST(triangles_are_found_where_the_graph_has_them),
                                       KERNEL_TEST(planning_can_be_cancelled_at_any_moment)};
    host_memory = cpu = arena_on(cpu_backend_open());
    return cmocka_run_group_tests(tests, NULL, close_back_ends);
}
