#include "kernels/plan/workers.h"

#include "kernels/cancellation.h"
#include "kernels/plan/sorting.h"

#include <math.h>

typedef struct {
    double busy_until; /* in levels */
    int32_t worker;
} WorkerLoad;

static bool less_busy(WorkerLoad a, WorkerLoad b)
{
    return a.busy_until < b.busy_until || (a.busy_until == b.busy_until && a.worker < b.worker);
}

static void sift_down(WorkerLoad *heap, int32_t count)
{
    const WorkerLoad top = heap[0];
    int32_t at = 0;
    for (int32_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && less_busy(heap[child + 1], heap[child]);
        if (!less_busy(heap[child], top))
            break;
        heap[at] = heap[child];
    }
    heap[at] = top;
}

bool assign_tiles(Arena *scratch, int32_t members, int32_t levels, int32_t max_workers, int32_t width, Groups *tiles)
{
    const int32_t workers = tiles->count < max_workers ? tiles->count : max_workers;
    int32_t *first = HOST_ARRAY(scratch, int32_t, tiles->count), *sorted = HOST_ARRAY(scratch, int32_t, tiles->count);
    int32_t *start = HOST_ARRAY(scratch, int32_t, (int64_t)levels + 2);
    int32_t *worker_of = HOST_ARRAY(scratch, int32_t, tiles->count);
    WorkerLoad *heap = HOST_ARRAY(scratch, WorkerLoad, workers);
    if (scratch->failed)
        return false;
    for (int32_t tile = 0; tile < tiles->count; tile++)
        first[tile] = tiles->extent[tile].first;
    sort_by_key(tiles->count, NULL, first, levels, start, sorted);
    for (int32_t worker = 0; worker < workers; worker++)
        heap[worker].worker = worker;
    for (int32_t i = 0; i < tiles->count && not_cancelled(i); i++) {
        const GroupExtent tile = tiles->extent[sorted[i]];
        worker_of[sorted[i]] = heap[0].worker;
        heap[0].busy_until = fmax(heap[0].busy_until, tile.first) + (tile.last - tile.first + 1.0) * tile.size / width;
        sift_down(heap, workers);
    }
    for (int32_t member = 0; member < members; member++)
        tiles->of_row[member] = worker_of[tiles->of_row[member]];
    tiles->count = workers;
    return !is_cancelled();
}
