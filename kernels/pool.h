/* A cache of a GPU back end's freed blocks, so that a warm daemon allocates without the driver. For one thread.
 *
 * A block of device memory is reused while work on it may still be queued, which is safe on the back end's one stream.
 * Whoever uses an array from another stream must end that use before freeing it. */
#ifndef KERNELS_POOL_H
#define KERNELS_POOL_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { POOL_IDLE_SECONDS = 10 };

/* A request's size class: at most 1/8, and 32 MiB, more. Without a pool, the same bytes. */
size_t pool_block_size(const Backend *, size_t bytes);

/* A block of a pool_block_size, with any contents; or NULL. */
void *pool_allocate(Backend *, size_t size, bool pinned);
void pool_release(Backend *, void *memory, size_t size, bool pinned);

/* Gives the driver the least recently used blocks, until the cache has at most `bytes`. */
void pool_shrink(Backend *, bool pinned, int64_t bytes);

/* Gives it the blocks unused for `seconds`; or all of them, if the device runs short. */
void pool_trim(Backend *, double seconds);

#ifdef __cplusplus
}
#endif

#endif
