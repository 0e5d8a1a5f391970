/* The part of HIP that krylovd uses, on the CPU. It claims to be HIP 5.2, and has that version's faults. */
#ifndef EMULATOR_HIP_RUNTIME_H
#define EMULATOR_HIP_RUNTIME_H

#include "tests/emulator/device_functions.h"

#include <cstddef>
#include <utility>

#define HIP_VERSION_MAJOR 5
#define HIP_VERSION 50200000

enum hipError_t {
    hipSuccess,
    hipErrorCooperativeLaunchTooLarge,
    hipErrorInvalidConfiguration,
    hipErrorNoBinaryForGpu,
    hipErrorNoDevice,
    hipErrorOutOfMemory,
    hipErrorStreamCaptureUnsupported
};
enum {
    hipEventDisableTiming,
    hipHostRegisterDefault,
    hipMemcpyDefault,
    hipStreamCaptureModeThreadLocal,
    hipStreamNonBlocking
};

using hipStream_t = struct Stream *;
constexpr hipStream_t hipStreamPerThread = nullptr;
using hipEvent_t = struct Event *;
using hipGraph_t = struct Graph *;
using hipGraphExec_t = struct Graph *;

struct hipDeviceProp_t {
    char name[256], gcnArchName[256];
    size_t totalGlobalMem, sharedMemPerBlock;
    int warpSize, multiProcessorCount;
};

hipError_t hipGetLastError();
const char *hipGetErrorString(hipError_t);
hipError_t hipRuntimeGetVersion(int *version);

hipError_t hipGetDeviceCount(int *count);
hipError_t hipGetDeviceProperties(hipDeviceProp_t *, int device);
hipError_t hipDeviceGetPCIBusId(char *id, int size, int device);
hipError_t hipSetDevice(int device);

hipError_t hipMalloc(void **memory, size_t bytes);
hipError_t hipFree(void *memory);
hipError_t hipMemGetInfo(size_t *free, size_t *total);
hipError_t hipHostMalloc(void **memory, size_t bytes);
hipError_t hipHostFree(void *memory);
hipError_t hipHostRegister(void *memory, size_t bytes, int flags);
hipError_t hipHostUnregister(void *memory);
hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, int kind, hipStream_t);
hipError_t hipMemsetAsync(void *to, int byte, size_t bytes, hipStream_t);

hipError_t hipStreamCreateWithFlags(hipStream_t *, int flags);
hipError_t hipStreamDestroy(hipStream_t);
hipError_t hipStreamSynchronize(hipStream_t);
hipError_t hipStreamBeginCapture(hipStream_t, int mode);
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t *);

hipError_t hipGraphInstantiate(hipGraphExec_t *, hipGraph_t, void *node, char *log, size_t size);
hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t);
hipError_t hipGraphDestroy(hipGraph_t);
hipError_t hipGraphExecDestroy(hipGraphExec_t);

hipError_t hipEventCreate(hipEvent_t *);
hipError_t hipEventCreateWithFlags(hipEvent_t *, int flags);
hipError_t hipEventDestroy(hipEvent_t);
hipError_t hipEventRecord(hipEvent_t, hipStream_t);
hipError_t hipEventSynchronize(hipEvent_t);
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end);

namespace emulator
{

void launch(Kernel kernel, unsigned blocks, unsigned threads);
hipError_t launch_cooperative(const Kernel &kernel, unsigned blocks, unsigned threads);

template <class... Parameters, size_t... Index>
Kernel bind(void (*kernel)(Parameters...), void **arguments, std::index_sequence<Index...>)
{
    return [=] { kernel(*static_cast<Parameters *>(arguments[Index])...); };
}

/* As a real program registers its code objects, before main. */
bool register_target(const char *target);
#ifdef EMULATOR_TARGET
inline const bool target_is_registered = register_target(EMULATOR_TARGET);
#endif

} // namespace emulator

template <class... Parameters, class... Arguments>
void hipLaunchKernelGGL(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, size_t, hipStream_t,
                        Arguments... arguments)
{
    emulator::launch([=] { kernel(arguments...); }, blocks, threads);
}

template <class... Parameters>
hipError_t hipLaunchCooperativeKernel(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                                      void **arguments, size_t, hipStream_t)
{
    return emulator::launch_cooperative(emulator::bind(kernel, arguments, std::index_sequence_for<Parameters...>()),
                                        blocks, threads);
}

template <class Function>
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Function, int, size_t)
{
    *blocks = 1;
    return hipSuccess;
}

#endif
