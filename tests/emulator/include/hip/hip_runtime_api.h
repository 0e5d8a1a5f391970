/* Device memory that processes share. */
#ifndef EMULATOR_HIP_RUNTIME_API_H
#define EMULATOR_HIP_RUNTIME_API_H

#include <hip/hip_runtime.h>

enum { hipIpcMemLazyEnablePeerAccess = 1 };

struct hipIpcMemHandle_t {
    int process, descriptor;
    size_t bytes;
    char unused[48];
};

hipError_t hipDeviceGetByPCIBusId(int *device, const char *id);
hipError_t hipDeviceCanAccessPeer(int *can, int device, int peer);
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *, void *memory);
hipError_t hipIpcOpenMemHandle(void **memory, hipIpcMemHandle_t, unsigned flags);
hipError_t hipIpcCloseMemHandle(void *memory);

namespace emulator
{

/* For hipFree. */
void end_export(void *memory);

} // namespace emulator

#endif
