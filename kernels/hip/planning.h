/* What the planning kernels share. They have a thread for each of `count` items unless they say otherwise, and their
 * only synchronisation is atomics, on whose order no plan depends. */
#ifndef KERNELS_HIP_PLANNING_H
#define KERNELS_HIP_PLANNING_H

#include "kernels/hip/ilu_plan.h"
#include "kernels/hip/level_launch.h"
#include "kernels/primitives.h"

template <class... Parameters, class... Arguments>
void launch_items(Gpu *gpu, void (*kernel)(int32_t, Parameters...), int32_t count, Arguments... arguments)
{
    launch(gpu, kernel, divide_up(count, THREADS), THREADS, count, arguments...);
}

/* Kernels go by entries and not by rows, so that a dense row does not fall to one thread. */
DEVICE int32_t row_of_entry(const Pattern &a, int32_t k) { return first_not_below(a.row_start, 0, a.rows, k + 1) - 1; }

/* Arrays that are freed at the end of a scope. */
struct ScopedArena : Arena {
    explicit ScopedArena(Backend *on) : Arena(arena_on(on)) {}
    ScopedArena(const ScopedArena &) = delete;
    ~ScopedArena() { arena_free(this); }
};

static inline bool has_failed(const Backend *backend) { return backend->failure != BACKEND_OK; }

/* Synchronises. Zero after a failure. */
template <class T>
T download_item(Gpu *gpu, const T *array, int64_t index = 0)
{
    T item = {};
    if (!has_failed(gpu)) {
        gpu->ops->copy(gpu, &item, array + index, sizeof item);
        gpu->ops->wait(gpu);
    }
    return has_failed(gpu) ? T{} : item;
}

template <class T>
T *download(Arena *arena, const T *device, int64_t count)
{
    return static_cast<T *>(arena_download(arena, device, count, sizeof(T)));
}

template <class T>
T *duplicate(Arena *arena, const T *device, int64_t count)
{
    T *copy = DEVICE_ARRAY(arena, T, count);
    if (!has_failed(arena->backend))
        arena->backend->ops->copy(arena->backend, copy, device, count * sizeof(T));
    return copy;
}

/* Turns count + 1 numbers into their exclusive prefix sums, and returns the total. If they are flags that mark the
 * first item of each segment, item i is then in the segment numbers[i + 1] - 1. */
static inline int32_t scan_for_total(Gpu *gpu, int32_t count, int32_t *numbers)
{
    gpu->ops->primitives->scan(gpu, count, numbers, nullptr);
    return download_item(gpu, numbers, count);
}

/* Whether item i had such a flag. */
DEVICE bool starts_segment(const int32_t *scanned, int64_t i) { return scanned[i + 1] > scanned[i]; }

#endif
