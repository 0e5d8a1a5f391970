/* Caches of freed blocks, so that a warm daemon allocates without the GPU's driver and without page faults. A GPU back
 * end has one for device memory and one for pinned memory, and the process one for large host arrays. For one thread.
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

/* On the CPU back end, all three are the host's. */
typedef enum { ON_DEVICE, PINNED, ON_HOST } MemoryPlace;

/* False under a memory checker, which must see each array's own bounds and lifetime. */
bool pool_is_enabled(void);

/* A request's size class: at most 1/8, and 16 MiB, more. */
size_t pool_block_size(const Backend *, MemoryPlace, size_t bytes);

/* A block of a pool_block_size, which the meter has counted; or NULL. */
void *pool_allocate(Backend *, MemoryPlace, size_t size, bool zeroed);
void pool_release(Backend *, MemoryPlace, void *memory, size_t size);

/* For whoever takes host memory elsewhere: makes the host's cache fit what the meter has left. */
void pool_make_room(void);

/* Frees the blocks unused for `seconds`; and all of the device's, if it runs short. */
void pool_trim(Backend *, double seconds);

#ifdef __cplusplus
}
#endif

#endif
