#include "kernels/ipc.h"

#include "kernels/hip/vendor_names.h"

#include <cstring>

#ifdef __HIPCC__
#include <hip/hip_runtime_api.h>
#else
#define hipDeviceCanAccessPeer cudaDeviceCanAccessPeer
#define hipDeviceGetByPCIBusId cudaDeviceGetByPCIBusId
#define hipIpcCloseMemHandle cudaIpcCloseMemHandle
#define hipIpcGetMemHandle cudaIpcGetMemHandle
#define hipIpcMemHandle_t cudaIpcMemHandle_t
#define hipIpcMemLazyEnablePeerAccess cudaIpcMemLazyEnablePeerAccess
#define hipIpcOpenMemHandle cudaIpcOpenMemHandle
#endif

static_assert(sizeof(hipIpcMemHandle_t) == GPU_IPC_HANDLE_BYTES);

/* Also clears the thread's last error, which the back end would take for its own. */
static const char *cause_of(hipError_t error)
{
    (void)hipGetLastError();
    return error == hipSuccess ? nullptr : hipGetErrorString(error);
}

int gpu_at_bus(const char *bus_id)
{
    int id = -1;
    return cause_of(hipDeviceGetByPCIBusId(&id, bus_id)) ? -1 : id;
}

bool gpu_reaches_peer(int id, int peer)
{
    int reaches = 0;
    return id == peer || (!cause_of(hipDeviceCanAccessPeer(&reaches, id, peer)) && reaches);
}

const char *gpu_ipc_allocate(size_t bytes, void **memory, char handle[GPU_IPC_HANDLE_BYTES])
{
    hipIpcMemHandle_t exported = {};
    *memory = nullptr;
    hipError_t error = hipMalloc(memory, bytes);
    if (error == hipSuccess)
        error = hipMemsetAsync(*memory, 0, bytes, hipStreamPerThread);
    if (error == hipSuccess)
        error = hipStreamSynchronize(hipStreamPerThread);
    if (error == hipSuccess)
        error = hipIpcGetMemHandle(&exported, *memory);
    memcpy(handle, &exported, sizeof exported);
    return cause_of(error);
}

void gpu_ipc_free(void *memory) { cause_of(hipFree(memory)); }

const char *gpu_ipc_open(const char handle[GPU_IPC_HANDLE_BYTES], void **memory)
{
    hipIpcMemHandle_t exported;
    memcpy(&exported, handle, sizeof exported);
    return cause_of(hipIpcOpenMemHandle(memory, exported, hipIpcMemLazyEnablePeerAccess));
}

void gpu_ipc_close(void *memory) { cause_of(hipIpcCloseMemHandle(memory)); }
