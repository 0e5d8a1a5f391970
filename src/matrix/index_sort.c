#include "src/matrix/index_sort.h"

#include "kernels/cancellation.h"

#include <stdlib.h>

static int compare_columns(const void *a, const void *b)
{
    return (*(const int32_t *)a > *(const int32_t *)b) - (*(const int32_t *)a < *(const int32_t *)b);
}

static void sort_row(int32_t *column, int64_t count)
{
    enum { SHORT_ROW = 48 };
    if (count > SHORT_ROW) {
        qsort(column, (size_t)count, sizeof *column, compare_columns);
        return;
    }
    for (int64_t i = 1, j; i < count; i++) {
        const int32_t moving = column[i];
        for (j = i; j > 0 && column[j - 1] > moving; j--)
            column[j] = column[j - 1];
        column[j] = moving;
    }
}

int64_t sort_columns(int32_t *column, int64_t count)
{
    int64_t kept = 0;
    sort_row(column, count);
    for (int64_t k = 0; k < count; k++)
        if (!k || column[k] != column[kept - 1])
            column[kept++] = column[k];
    return kept;
}

static int compare_indices(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* Moves the values up to (min + max) / 2 to the front, and returns their number; or 0 if all are equal. */
static int64_t split_range(int64_t *list, int64_t count)
{
    int64_t least = list[0], most = list[0], low = 0;
    for (int64_t k = 0; k < count; k++) {
        least = list[k] < least ? list[k] : least;
        most = list[k] > most ? list[k] : most;
    }
    for (int64_t k = 0, middle = least + (most - least) / 2; least < most && k < count; k++) {
        const int64_t moving = list[k];
        list[k] = list[low];
        list[low] = moving;
        low += moving <= middle;
    }
    return low;
}

/* qsort cannot be cancelled, so it gets short pieces. */
static void sort_indices(int64_t *list, int64_t count)
{
    enum { SHORT_LIST = 1024, MAX_HALVINGS = 64 };
    int64_t ends[MAX_HALVINGS + 1] = {count};
    for (int64_t first = 0, depth = 0; depth >= 0 && !is_cancelled();) {
        const int64_t length = ends[depth] - first, low = length > SHORT_LIST ? split_range(list + first, length) : 0;
        if (low) {
            ends[++depth] = first + low;
            continue;
        }
        if (length <= SHORT_LIST)
            qsort(list + first, (size_t)length, sizeof *list, compare_indices);
        first = ends[depth--];
    }
}

int64_t sort_distinct(int64_t *list, int64_t count)
{
    int64_t kept = 0;
    if (count == 0) /* the list may then be NULL */
        return 0;
    sort_indices(list, count);
    if (is_cancelled())
        return 0;
    for (int64_t k = 0; k < count; k++)
        if (!k || list[k] != list[kept - 1])
            list[kept++] = list[k];
    return kept;
}
