/* Arrays that share one lifetime. Allocate several, look at `failed` once, and free them together. */
#ifndef KERNELS_ARENA_H
#define KERNELS_ARENA_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    Backend *backend; /* also gets each failure */
    struct ArenaItem *items;
    bool failed; /* after which every allocation gives NULL */
} Arena;

static inline Arena arena_on(Backend *backend)
{
    const Arena arena = {backend, NULL, false};
    return arena;
}

/* Zeroed, and not NULL for a count of zero. */
void *arena_host(Arena *, int64_t count, size_t item_size);
void *arena_device(Arena *, int64_t count, size_t item_size);
void *arena_pinned(Arena *, int64_t count, size_t item_size);

/* Not zeroed, for arrays that are written in full before they are read: they may hold another user's numbers. */
void *arena_host_uninit(Arena *, int64_t count, size_t item_size);
void *arena_device_uninit(Arena *, int64_t count, size_t item_size);

/* A copy of a host array on the device. */
void *arena_upload(Arena *, const void *host, int64_t count, size_t item_size);

/* The same for an array that lives as long as the arena and never changes: the CPU back end needs no copy. */
const void *arena_share(Arena *, const void *host, int64_t count, size_t item_size);

/* A copy of a device array on the host. After a failure of the back end it is not filled, and may be NULL. */
void *arena_download(Arena *, const void *device, int64_t count, size_t item_size);

/* Frees one array early. Accepts NULL. Freeing device memory does not synchronise; see pool.h. */
void arena_drop(Arena *, const void *array);

/* Frees every array; the arena can be used again. It may itself be stored in one of them. */
void arena_free(Arena *);

#define HOST_ARRAY(arena, type, count) ((type *)arena_host(arena, count, sizeof(type)))
#define DEVICE_ARRAY(arena, type, count) ((type *)arena_device(arena, count, sizeof(type)))
#define HOST_UNINIT(arena, type, count) ((type *)arena_host_uninit(arena, count, sizeof(type)))
#define DEVICE_UNINIT(arena, type, count) ((type *)arena_device_uninit(arena, count, sizeof(type)))

/* A zeroed struct whose first member is the Arena that owns it; or NULL. */
void *arena_object(Backend *, size_t size);

#ifdef __cplusplus
}
#endif

#endif
