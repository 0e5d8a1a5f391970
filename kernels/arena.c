#include "kernels/arena.h"

#include "kernels/cancellation.h"
#include "kernels/meter.h"
#include "kernels/pool.h"

#include <stdlib.h>

struct ArenaItem {
    struct ArenaItem *next;
    void *memory;
    size_t bytes;
    MemoryPlace place;
};

static MemoryKind memory_at(const Backend *backend, MemoryPlace place)
{
    return place == ON_DEVICE && backend->is_gpu ? MEMORY_GPU : MEMORY_HOST;
}

/* `limit` is NULL if the allocator itself failed. */
static void *fail_to_allocate(Arena *arena, MemoryKind kind, double bytes, const char *limit)
{
    arena->failed = true;
    backend_fail(arena->backend, BACKEND_NO_MEMORY, "out of %s memory: %.0f bytes more are needed%s%s",
                 memory_name(kind), bytes, limit ? ", which would pass " : "", limit ? limit : "");
    return NULL;
}

static void *allocate(Arena *arena, int64_t count, size_t item_size, MemoryPlace place, bool zeroed)
{
    Backend *backend = arena->backend;
    const MemoryKind kind = memory_at(backend, place);
    const double asked = (double)count * (double)item_size;
    int64_t bytes;
    if (is_cancelled()) {
        arena->failed = true;
        backend_fail(backend, BACKEND_CANCELLED, "the job was cancelled");
        return NULL;
    }
    if (arena->failed || count < 0 || __builtin_mul_overflow(count ? count : 1, item_size, &bytes))
        return fail_to_allocate(arena, kind, asked, NULL);
    if (bytes <= meter_left(kind))
        bytes = (int64_t)pool_block_size(backend, place, bytes);
    if (!meter_take(kind, bytes))
        return fail_to_allocate(arena, kind, asked, meter_limit(kind));
    struct ArenaItem *item = calloc(1, sizeof *item);
    if (item)
        item->memory = pool_allocate(backend, place, bytes, zeroed);
    if (!item || !item->memory) {
        free(item);
        meter_give_back(kind, bytes);
        return fail_to_allocate(arena, kind, asked, NULL);
    }
    if (place == ON_DEVICE) {
        backend->bytes_in_use += bytes;
        if (backend->bytes_in_use > backend->peak_bytes)
            backend->peak_bytes = backend->bytes_in_use;
    }
    *item = (struct ArenaItem){arena->items, item->memory, bytes, place};
    arena->items = item;
    return item->memory;
}

void *arena_host(Arena *arena, int64_t count, size_t item_size)
{
    return allocate(arena, count, item_size, ON_HOST, true);
}

void *arena_device(Arena *arena, int64_t count, size_t item_size)
{
    return allocate(arena, count, item_size, ON_DEVICE, true);
}

void *arena_pinned(Arena *arena, int64_t count, size_t item_size)
{
    return allocate(arena, count, item_size, PINNED, true);
}

void *arena_host_uninit(Arena *arena, int64_t count, size_t item_size)
{
    return allocate(arena, count, item_size, ON_HOST, false);
}

void *arena_device_uninit(Arena *arena, int64_t count, size_t item_size)
{
    return allocate(arena, count, item_size, ON_DEVICE, false);
}

void *arena_upload(Arena *arena, const void *host, int64_t count, size_t item_size)
{
    void *device = arena_device_uninit(arena, count, item_size);
    if (device) {
        arena->backend->ops->copy(arena->backend, device, host, (size_t)count * item_size);
        arena->backend->ops->wait(arena->backend);
    }
    return device;
}

const void *arena_share(Arena *arena, const void *host, int64_t count, size_t item_size)
{
    return arena->backend->is_gpu ? arena_upload(arena, host, count, item_size) : host;
}

void *arena_download(Arena *arena, const void *device, int64_t count, size_t item_size)
{
    Backend *backend = arena->backend;
    void *host = arena_host(arena, count, item_size);
    if (backend->failure == BACKEND_OK) {
        backend->ops->copy(backend, host, device, (size_t)count * item_size);
        backend->ops->wait(backend);
    }
    return host;
}

static void release(Backend *backend, struct ArenaItem *item)
{
    if (item->place == ON_DEVICE)
        backend->bytes_in_use -= (int64_t)item->bytes;
    meter_give_back(memory_at(backend, item->place), (int64_t)item->bytes);
    pool_release(backend, item->place, item->memory, item->bytes);
    free(item);
}

void arena_drop(Arena *arena, const void *array)
{
    for (struct ArenaItem **link = &arena->items; *link; link = &(*link)->next) {
        struct ArenaItem *item = *link;
        if (item->memory == array) {
            *link = item->next;
            release(arena->backend, item);
            return;
        }
    }
}

void arena_free(Arena *arena)
{
    const Arena old = *arena;
    *arena = arena_on(old.backend);
    for (struct ArenaItem *item = old.items, *next; item; item = next) {
        next = item->next;
        release(old.backend, item);
    }
}

void *arena_object(Backend *backend, size_t size)
{
    Arena arena = arena_on(backend);
    Arena *object = arena_host(&arena, 1, size);
    if (object)
        *object = arena;
    return object;
}
