/* When the pool gives memory back, on a card that only counts. */
#include "kernels/meter.h"
#include "kernels/pool.h"
#include "tests/unit/rig.h"

#include <stdlib.h>
#include <unistd.h>

enum { MB = 1 << 20 };

static struct {
    Backend backend;
    int blocks, allocations;
    bool is_short;
} card;

static void *allocate(Backend *backend, size_t bytes, bool pinned)
{
    (void)backend, (void)bytes, (void)pinned;
    card.blocks++, card.allocations++;
    return malloc(1);
}

static void release(Backend *backend, void *memory, bool pinned)
{
    (void)backend, (void)pinned;
    card.blocks--;
    free(memory);
}

static bool runs_short(Backend *backend, size_t bytes)
{
    (void)backend, (void)bytes;
    return card.is_short;
}

static void wait_for_card(Backend *backend) { (void)backend; }

static void open_card(void)
{
    static const BackendOps ops = {
        .allocate = allocate, .release = release, .runs_short = runs_short, .wait = wait_for_card};
    if (!pool_is_enabled())
        skip();
    card.backend = (Backend){.ops = &ops, .is_gpu = true};
    card.blocks = card.allocations = card.is_short = 0;
}

static int close_card(void **state)
{
    (void)state;
    meter_allow(MEMORY_GPU, &(Allowance){.bytes = INT64_MAX / 2});
    if (card.backend.ops)
        pool_trim(&card.backend, -1);
    return card.blocks;
}

static void use(MemoryPlace place, size_t size)
{
    pool_release(&card.backend, place, pool_allocate(&card.backend, place, size, false), size);
}

static void idle_blocks_are_freed(void **state)
{
    (void)state;
    open_card();
    use(ON_DEVICE, MB);
    use(ON_DEVICE, MB);
    use(PINNED, MB);
    pool_trim(&card.backend, 1e6);
    assert_int_equal(card.allocations, 2);
    assert_int_equal(card.blocks, 2);

    usleep(20000);
    void *in_use = pool_allocate(&card.backend, ON_DEVICE, MB / 2, false);
    pool_trim(&card.backend, 0.01);
    assert_int_equal(card.blocks, 1);
    pool_release(&card.backend, ON_DEVICE, in_use, MB / 2);
}

static void a_shortage_empties_the_cache_of_the_device(void **state)
{
    (void)state;
    open_card();
    use(ON_DEVICE, MB);
    use(PINNED, MB);
    card.is_short = true;
    use(ON_DEVICE, MB / 2);
    assert_int_equal(card.backend.pools[ON_DEVICE].cached, MB / 2);
    pool_trim(&card.backend, 1e6);
    assert_int_equal(card.backend.pools[ON_DEVICE].cached, 0);
    assert_int_equal(card.blocks, 1);
}

static void the_cache_keeps_to_what_the_limit_leaves(void **state)
{
    (void)state;
    open_card();
    use(ON_DEVICE, MB);
    use(ON_DEVICE, MB / 2);
    meter_allow(MEMORY_GPU, &(Allowance){.bytes = MB});
    use(ON_DEVICE, MB / 4);
    assert_int_equal(card.backend.pools[ON_DEVICE].cached, MB / 2 + MB / 4);
    assert_int_equal(card.blocks, 2);
}

static void ever_new_sizes_do_not_pile_up(void **state)
{
    (void)state;
    open_card();
    for (size_t size = MB / 2; size <= MB; size += MB / 64)
        use(ON_DEVICE, size);
    assert_in_range(card.backend.pools[ON_DEVICE].cached, MB, 3 * MB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(idle_blocks_are_freed, close_card),
        cmocka_unit_test_teardown(a_shortage_empties_the_cache_of_the_device, close_card),
        cmocka_unit_test_teardown(the_cache_keeps_to_what_the_limit_leaves, close_card),
        cmocka_unit_test_teardown(ever_new_sizes_do_not_pile_up, close_card)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
