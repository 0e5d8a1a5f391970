#include "kernels/pool.h"

#include "kernels/meter.h"

#include <stdlib.h>
#include <time.h>

enum { MIN_BLOCK_SIZE = 512, MAX_SIZE_STEP = 32 << 20, CLASSES_PER_OCTAVE = 8 };

typedef struct PoolBlock {
    struct PoolBlock *older;
    void *memory;
    size_t size;
    double freed_at;
} PoolBlock;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

size_t pool_block_size(const Backend *backend, size_t bytes)
{
    size_t step = MIN_BLOCK_SIZE;
    while (step < MAX_SIZE_STEP && 2 * step * CLASSES_PER_OCTAVE < bytes)
        step *= 2;
    return backend->pooled ? (bytes + step - 1) / step * step : bytes;
}

static void *unlink_block(MemoryPool *pool, PoolBlock **link)
{
    PoolBlock *block = *link;
    void *memory = block->memory;
    pool->cached -= (int64_t)block->size;
    *link = block->older;
    free(block);
    return memory;
}

/* Keeps the newest blocks, up to `bytes`, of those freed after `time`. */
static void evict(Backend *backend, bool pinned, int64_t bytes, double time)
{
    MemoryPool *pool = &backend->pools[pinned];
    PoolBlock **link = &pool->newest;
    while (*link && (*link)->freed_at > time && (bytes -= (int64_t)(*link)->size) >= 0)
        link = &(*link)->older;
    while (*link)
        backend->ops->release(backend, unlink_block(pool, link), pinned);
}

void pool_shrink(Backend *backend, bool pinned, int64_t bytes)
{
    if (backend->pools[pinned].cached > bytes)
        evict(backend, pinned, bytes, 0);
}

/* Other processes, and the vendor's libraries, cannot make the pool give way. */
static void give_way(Backend *backend, size_t needed)
{
    if (backend->pools[false].cached && backend->ops->runs_short(backend, needed))
        pool_shrink(backend, false, 0);
}

void pool_trim(Backend *backend, double seconds)
{
    for (int pinned = 0; pinned < 2; pinned++) {
        MemoryPool *pool = &backend->pools[pinned];
        evict(backend, pinned, INT64_MAX, now() - seconds);
        if (!pool->cached)
            pool->peak = pool->in_use;
    }
    give_way(backend, 0);
}

static void *allocate_new(Backend *backend, size_t size, bool pinned)
{
    /* Requests of ever new sizes must not fill the device with blocks that none of them fits. */
    pool_shrink(backend, pinned, 2 * backend->pools[pinned].peak);
    pool_shrink(backend, pinned, meter_left(pinned ? MEMORY_HOST : MEMORY_GPU));
    if (!pinned)
        give_way(backend, size);
    return backend->ops->allocate(backend, size, pinned);
}

void *pool_allocate(Backend *backend, size_t size, bool pinned)
{
    MemoryPool *pool = &backend->pools[pinned];
    PoolBlock **link = &pool->newest;
    while (*link && (*link)->size != size)
        link = &(*link)->older;
    void *memory = *link ? unlink_block(pool, link) : allocate_new(backend, size, pinned);
    if (memory && (pool->in_use += (int64_t)size) > pool->peak)
        pool->peak = pool->in_use;
    return memory;
}

void pool_release(Backend *backend, void *memory, size_t size, bool pinned)
{
    MemoryPool *pool = &backend->pools[pinned];
    PoolBlock *block = backend->pooled ? malloc(sizeof *block) : NULL;
    pool->in_use -= (int64_t)size;
    if (!block) {
        backend->ops->release(backend, memory, pinned);
        return;
    }
    if (pinned) /* the host's writes to it are not in the stream's order */
        backend->ops->wait(backend);
    *block = (PoolBlock){pool->newest, memory, size, now()};
    pool->newest = block;
    pool->cached += (int64_t)size;
}
