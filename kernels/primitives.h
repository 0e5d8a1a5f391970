/* Prefix sums and sorting, on device arrays. The GPU takes them from CUB or rocPRIM. Neither synchronises, and a
 * failure is left with the back end. */
#ifndef KERNELS_PRIMITIVES_H
#define KERNELS_PRIMITIVES_H

#include "kernels/backend.h"

typedef struct PrimitiveOps {
    /* The exclusive prefix sums of `count` numbers, in place, and their total in numbers[count]. `total` is NULL, or a
     * device pointer for the total in 64 bits, which shows an overflow. */
    void (*scan)(Backend *, int32_t count, int32_t *numbers, int64_t *total);
    /* A stable radix sort, in place, of pairs whose keys are below 2^bits. It takes as much memory again. */
    void (*sort_pairs)(Backend *, int32_t count, int bits, uint64_t *keys, int32_t *values);
} PrimitiveOps;

/* The bits that hold every number below `count`. */
static inline int bits_for(int64_t count) { return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0; }

#endif
