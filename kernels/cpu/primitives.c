#include "kernels/primitives.h"
#include "kernels/cpu/cpu.h"

/* Every bucket's current cache line then stays in the second-level cache. */
enum { MAX_DIGIT_BITS = 11 };

static void scan(Backend *backend, int32_t count, int32_t *numbers, int64_t *total)
{
    int64_t sum = 0;
    if (backend->failure != BACKEND_OK)
        return;
    for (int32_t i = 0; i < count; i++) {
        const int32_t number = numbers[i];
        numbers[i] = (int32_t)sum;
        sum += number;
    }
    numbers[count] = (int32_t)sum;
    if (total)
        *total = sum;
}

typedef struct {
    uint64_t *keys;
    int32_t *values;
} Pairs;

static void sort_by_digit(Backend *backend, int32_t count, int shift, int bits, Pairs from, Pairs to)
{
    const uint64_t mask = ((uint64_t)1 << bits) - 1;
    int32_t next[(1 << MAX_DIGIT_BITS) + 1] = {0};
    for (int32_t i = 0; i < count && not_cancelled(i); i++)
        next[from.keys[i] >> shift & mask]++;
    scan(backend, 1 << bits, next, NULL);
    for (int32_t i = 0; i < count && not_cancelled(i); i++) {
        const int32_t place = next[from.keys[i] >> shift & mask]++;
        to.keys[place] = from.keys[i];
        to.values[place] = from.values[i];
    }
}

/* Least significant digit first, in an even number of passes, so that the result is where the input was. */
static void sort_pairs(Backend *backend, int32_t count, int bits, uint64_t *keys, int32_t *values)
{
    Arena scratch = arena_on(backend);
    const Pairs pairs[] = {{keys, values},
                           {HOST_UNINIT(&scratch, uint64_t, count), HOST_UNINIT(&scratch, int32_t, count)}};
    const int passes = (bits + 2 * MAX_DIGIT_BITS - 1) / (2 * MAX_DIGIT_BITS) * 2;
    for (int pass = 0; pass < passes && backend->failure == BACKEND_OK; pass++) {
        const int shift = bits * pass / passes;
        sort_by_digit(backend, count, shift, bits * (pass + 1) / passes - shift, pairs[pass % 2], pairs[1 - pass % 2]);
    }
    arena_free(&scratch);
}

const PrimitiveOps cpu_primitive_ops = {scan, sort_pairs};
