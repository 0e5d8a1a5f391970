#include "kernels/pool.h"

#include "kernels/clock.h"
#include "kernels/meter.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { MIN_SIZE_STEP = 512, MAX_SIZE_STEP = 16 << 20, CLASSES_PER_OCTAVE = 8 };

/* malloc reuses smaller blocks by itself. */
enum { MIN_HOST_BLOCK = 1 << 20, MAX_HOST_CACHE = 1 << 30 };

typedef struct PoolBlock {
    struct PoolBlock *older;
    void *memory;
    size_t size;
    double freed_at;
} PoolBlock;

static MemoryPool host_pool;

bool pool_is_enabled(void)
{
    static int enabled = -1;
    if (enabled < 0) /* compute-sanitizer sets the second */
        enabled = !getenv("KRYLOVD_NO_POOL") && !getenv("NV_SANITIZER_INJECTION_PORT_BASE");
#ifdef __SANITIZE_ADDRESS__
    enabled = false;
#endif
    return enabled;
}

static MemoryPlace real_place(const Backend *backend, MemoryPlace place) { return backend->is_gpu ? place : ON_HOST; }

static MemoryPool *pool_at(Backend *backend, MemoryPlace place)
{
    return place == ON_HOST ? &host_pool : &backend->pools[place];
}

static bool is_cached(MemoryPlace place, size_t size)
{
    return pool_is_enabled() && (place != ON_HOST || size >= MIN_HOST_BLOCK);
}

size_t pool_block_size(const Backend *backend, MemoryPlace place, size_t bytes)
{
    size_t step = MIN_SIZE_STEP;
    while (step < MAX_SIZE_STEP && 2 * step * CLASSES_PER_OCTAVE < bytes)
        step *= 2;
    return is_cached(real_place(backend, place), bytes) ? (bytes + step - 1) / step * step : bytes;
}

/* Large arrays are filled once and then read at random: huge pages save most of the page faults and TLB misses. */
static void *allocate_on_host(size_t bytes, bool zeroed)
{
    const size_t huge_page = (size_t)2 << 20;
    char *memory = zeroed ? calloc(1, bytes) : malloc(bytes);
    const size_t skipped = -(uintptr_t)memory % huge_page;
    if (memory && bytes >= skipped + huge_page)
        madvise(memory + skipped, (bytes - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
    return memory;
}

static void free_block(Backend *backend, MemoryPlace place, void *memory)
{
    if (place == ON_HOST)
        free(memory);
    else
        backend->ops->release(backend, memory, place == PINNED);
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
static void evict(Backend *backend, MemoryPlace place, int64_t bytes, double time)
{
    MemoryPool *pool = pool_at(backend, place);
    PoolBlock **link = &pool->newest;
    while (*link && (*link)->freed_at > time && (bytes -= (int64_t)(*link)->size) >= 0)
        link = &(*link)->older;
    while (*link)
        free_block(backend, place, unlink_block(pool, link));
}

/* Requests of ever new sizes must not fill the memory with blocks that none of them fits. A host is shared with other
 * ranks, whose jobs cannot empty this one's caches. */
static void fit_limits(Backend *backend, MemoryPlace place)
{
    const MemoryPool *pool = pool_at(backend, place);
    const int64_t left = place == ON_DEVICE ? meter_left(MEMORY_GPU) : MIN(meter_left(MEMORY_HOST) / 8, MAX_HOST_CACHE);
    const int64_t most = MIN(left, 2 * pool->peak);
    if (pool->cached > most)
        evict(backend, place, most, 0);
}

void pool_make_room(void) { fit_limits(NULL, ON_HOST); }

/* Other processes, and the vendor's libraries, cannot make the pool give way. */
static void give_way(Backend *backend, size_t needed)
{
    if (backend->pools[ON_DEVICE].cached && backend->ops->runs_short(backend, needed))
        evict(backend, ON_DEVICE, 0, 0);
}

void pool_trim(Backend *backend, double seconds)
{
    for (MemoryPlace place = ON_DEVICE; place <= ON_HOST; place++) {
        MemoryPool *pool = pool_at(backend, place);
        evict(backend, place, INT64_MAX, clock_seconds() - seconds);
        if (!pool->cached)
            pool->peak = pool->in_use;
    }
    give_way(backend, 0);
}

static void *allocate_new(Backend *backend, MemoryPlace place, size_t size, bool zeroed)
{
    if (place == ON_DEVICE) {
        fit_limits(backend, ON_DEVICE);
        give_way(backend, size);
    } else {
        fit_limits(backend, PINNED);
        fit_limits(backend, ON_HOST);
    }
    return place == ON_HOST ? allocate_on_host(size, zeroed) : backend->ops->allocate(backend, size, place == PINNED);
}

void *pool_allocate(Backend *backend, MemoryPlace place, size_t size, bool zeroed)
{
    place = real_place(backend, place);
    MemoryPool *pool = pool_at(backend, place);
    PoolBlock *none = NULL, **link = is_cached(place, size) ? &pool->newest : &none;
    while (*link && (*link)->size != size)
        link = &(*link)->older;
    const bool reused = *link;
    void *memory = reused ? unlink_block(pool, link) : allocate_new(backend, place, size, zeroed);
    if (!memory)
        return NULL;
    pool->in_use += (int64_t)size;
    pool->peak = MAX(pool->peak, pool->in_use);
    if (zeroed && place == ON_DEVICE)
        backend->ops->clear(backend, memory, size);
    else if (zeroed && (reused || place == PINNED))
        memset(memory, 0, size);
    return memory;
}

void pool_release(Backend *backend, MemoryPlace place, void *memory, size_t size)
{
    place = real_place(backend, place);
    MemoryPool *pool = pool_at(backend, place);
    const bool fits = place == ON_DEVICE || size <= MAX_HOST_CACHE;
    PoolBlock *block = fits && is_cached(place, size) ? malloc(sizeof *block) : NULL;
    pool->in_use -= (int64_t)size;
    if (!block) {
        free_block(backend, place, memory);
        return;
    }
    if (place == PINNED) /* the host's writes to it are not in the stream's order */
        backend->ops->wait(backend);
    *block = (PoolBlock){pool->newest, memory, size, clock_seconds()};
    pool->newest = block;
    pool->cached += (int64_t)size;
    if (place != ON_DEVICE)
        fit_limits(backend, place);
}
