#include "config.h"

#include "src/server/rank/device_memory.h"

#include "kernels/ipc.h"

#include <string.h>

_Static_assert(sizeof((DeviceGrant){0}.handle) == GPU_IPC_HANDLE_BYTES, "a grant carries one handle");

#ifndef HAVE_GPU
int gpu_at_bus(const char *bus_id) { return (void)bus_id, -1; }
bool gpu_reaches_peer(int id, int peer) { return id == peer; }
void gpu_ipc_free(void *memory) { (void)memory; }
void gpu_ipc_close(void *memory) { (void)memory; }

/* NOLINTNEXTLINE(readability-non-const-parameter) */
const char *gpu_ipc_allocate(size_t bytes, void **memory, char handle[GPU_IPC_HANDLE_BYTES])
{
    (void)bytes, (void)memory, (void)handle;
    return "there is no GPU";
}

const char *gpu_ipc_open(const char handle[GPU_IPC_HANDLE_BYTES], void **memory)
{
    (void)handle, (void)memory;
    return "there is no GPU";
}
#endif

int device_memory_holder(const Platform *platform, const char *bus_id)
{
    const int id = platform_no_gpu_reason(platform) ? -1 : gpu_at_bus(bus_id);
    int holder = -1;
    for (int rank = platform_ranks(platform) - 1; id >= 0 && rank >= 0; rank--) {
        const RankDevice *device = platform_device(platform, rank);
        const int own = strcmp(device->host, platform_device(platform, 0)->host) == 0
                            ? gpu_at_bus(platform_bus_id(platform, rank))
                            : -1;
        if (own < 0 || !gpu_reaches_peer(own, id))
            return -1;
        holder = own == id ? rank : holder;
    }
    return holder;
}

bool device_memory_select(const DeviceGrant *grant) { return gpu_select(gpu_at_bus(grant->bus_id)); }

Status device_memory_allocate(DeviceGrant *grant, char **memory, Error *err)
{
    const char *cause = device_memory_select(grant)
                            ? gpu_ipc_allocate((size_t)grant->bytes, (void **)memory, grant->handle)
                            : "it cannot be selected";
    return cause ? fail(err, STATUS_DEVICE, "the GPU at %s cannot allocate it: %s", grant->bus_id, cause) : STATUS_OK;
}

void device_memory_free(char *memory) { gpu_ipc_free(memory); }

Status device_memory_open(Platform *platform, const DeviceGrant *grant, char **memory, Error *err)
{
    Backend *gpu;
    if (platform_backend(platform, true, &gpu, err) != STATUS_OK)
        return err->status;
    const char *cause = gpu_ipc_open(grant->handle, (void **)memory);
    return cause ? fail(err, STATUS_DEVICE, "a rank cannot open the client's buffer on the GPU at %s: %s",
                        grant->bus_id, cause)
                 : STATUS_OK;
}

void device_memory_close(char *memory) { gpu_ipc_close(memory); }
