#include "kernels/plan/sorting.h"

#include "kernels/cancellation.h"

void sort_by_key(int32_t count, const int32_t *items, const int32_t *key, int32_t keys, int32_t *start, int32_t *sorted)
{
    for (int32_t i = 0; i < count && not_cancelled(i); i++)
        start[key[i] + 2]++;
    for (int32_t k = 0; k < keys; k++)
        start[k + 2] += start[k + 1];
    for (int32_t i = 0; i < count && not_cancelled(i); i++) {
        const int32_t item = items ? items[i] : i;
        sorted[start[key[item] + 1]++] = item;
    }
}
