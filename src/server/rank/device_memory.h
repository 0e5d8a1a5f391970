/* The memory of device buffers. Rank 0 allocates it, on whichever rank's GPU the client uses. The client and the other
 * ranks open it by its handle, so none of them can take it away under a job. */
#ifndef SERVER_RANK_DEVICE_MEMORY_H
#define SERVER_RANK_DEVICE_MEMORY_H

#include "proto/handover.h"
#include "src/base/platform.h"

/* On rank 0: the first rank whose GPU has this bus id. -1 if there is none, or if any rank could not reach it. */
int device_memory_holder(const Platform *platform, const char *bus_id);

/* What an allocation takes. A driver packs smaller ones into one block, all of which their handles would expose. */
static inline int64_t device_memory_size(int64_t bytes)
{
    const int64_t block = 2 << 20;
    return (bytes + block - 1) / block * block;
}

/* These two change the thread's GPU, so they are not for the main one. The second fills in the grant's handle, and may
 * set `*memory` on failure too. */
bool device_memory_select(const DeviceGrant *grant);
Status device_memory_allocate(DeviceGrant *grant, char **memory, Error *err);

void device_memory_free(char *memory);

/* For the main thread. */
Status device_memory_open(Platform *platform, const DeviceGrant *grant, char **memory, Error *err);
void device_memory_close(char *memory);

#endif
