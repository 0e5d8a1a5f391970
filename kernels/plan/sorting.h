#ifndef KERNELS_PLAN_SORTING_H
#define KERNELS_PLAN_SORTING_H

#include <stdint.h>

/* A stable counting sort of `items` (0, 1, ... if NULL) by key[item]. `start` needs keys + 2 zeros, and ends up with
 * each key's first place. A cancellation stops it. */
void sort_by_key(int32_t count, const int32_t *items, const int32_t *key, int32_t keys, int32_t *start,
                 int32_t *sorted);

#endif
