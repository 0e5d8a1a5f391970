/* Memory, launches, graphs and events. A call runs at once, on any stream, unless its thread is capturing. */
#include "tests/emulator/cards.h"

#include <hip/hip_runtime_api.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <unistd.h>
#include <vector>

struct Graph {
    std::vector<std::function<void()>> calls;
};

struct Event {
    std::chrono::steady_clock::time_point time;
};

namespace
{

thread_local Graph *capture;
thread_local hipError_t last_error;
std::atomic<size_t> device_bytes;

hipError_t enqueue(std::function<void()> call)
{
    if (capture)
        capture->calls.push_back(std::move(call));
    else
        call();
    return hipSuccess;
}

/* For the calls that a capture forbids. */
hipError_t outside_capture() { return capture ? hipErrorStreamCaptureUnsupported : hipSuccess; }

bool is_valid_grid(unsigned blocks, unsigned threads)
{
    return blocks > 0 && threads > 0 && threads <= emulator::MAX_THREADS && uint64_t{blocks} * threads <= UINT32_MAX;
}

} // namespace

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

const char *hipGetErrorString(hipError_t error)
{
    static const char *const names[] = {
        "no error",      "cooperative launch too large", "invalid configuration", "no binary", "no device",
        "out of memory", "not allowed during a capture"};
    return names[error];
}

hipError_t hipRuntimeGetVersion(int *version)
{
    *version = HIP_VERSION;
    return hipSuccess;
}

void emulator::launch(Kernel kernel, unsigned blocks, unsigned threads)
{
    if (is_valid_grid(blocks, threads))
        enqueue([=] { run_grid(kernel, blocks, threads, wave_width(), false); });
    else
        last_error = hipErrorInvalidConfiguration;
}

/* As in HIP before 6.4, it runs at once even during a capture, and is then missing from the graph. */
hipError_t emulator::launch_cooperative(const Kernel &kernel, unsigned blocks, unsigned threads)
{
    if (!is_valid_grid(blocks, threads))
        return hipErrorInvalidConfiguration;
    if (blocks > MULTIPROCESSORS)
        return hipErrorCooperativeLaunchTooLarge;
    run_grid(kernel, blocks, threads, wave_width(), true);
    return hipSuccess;
}

hipError_t hipHostMalloc(void **memory, size_t bytes)
{
    if (capture)
        return outside_capture();
    if (posix_memalign(memory, bytes < 2 << 20 ? 256 : 4096, bytes))
        return hipErrorOutOfMemory;
    memset(*memory, 0xFF, bytes); /* NaN, or the index -1 */
    return hipSuccess;
}

hipError_t hipHostFree(void *memory)
{
    free(memory);
    return outside_capture();
}

hipError_t hipMalloc(void **memory, size_t bytes)
{
    if (bytes > emulator::CARD_BYTES || device_bytes + bytes > emulator::CARD_BYTES)
        return hipErrorOutOfMemory;
    const hipError_t error = hipHostMalloc(memory, bytes);
    if (error == hipSuccess)
        device_bytes += malloc_usable_size(*memory);
    return error;
}

hipError_t hipFree(void *memory)
{
    emulator::end_export(memory);
    device_bytes -= malloc_usable_size(memory);
    return hipHostFree(memory);
}

hipError_t hipMemGetInfo(size_t *free, size_t *total)
{
    *total = emulator::CARD_BYTES;
    *free = device_bytes < *total ? *total - device_bytes : 0;
    return hipSuccess;
}

hipError_t hipHostRegister(void *, size_t, int) { return outside_capture(); }

hipError_t hipHostUnregister(void *) { return outside_capture(); }

hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, int, hipStream_t)
{
    return enqueue([=] { memmove(to, from, bytes); });
}

hipError_t hipMemsetAsync(void *to, int byte, size_t bytes, hipStream_t)
{
    return enqueue([=] { memset(to, byte, bytes); });
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, int)
{
    *stream = nullptr;
    return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t) { return outside_capture(); }

/* The GPU has failed for good once the file $KRYLOVD_EMULATED_FAULT exists. */
hipError_t hipStreamSynchronize(hipStream_t)
{
    static const char *const fault = getenv("KRYLOVD_EMULATED_FAULT");
    return fault && access(fault, F_OK) == 0 ? hipErrorNoDevice : outside_capture();
}

hipError_t hipStreamBeginCapture(hipStream_t, int)
{
    if (capture)
        return outside_capture();
    capture = new Graph;
    return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t *graph)
{
    *graph = std::exchange(capture, nullptr);
    return hipSuccess;
}

hipError_t hipGraphInstantiate(hipGraphExec_t *executable, hipGraph_t graph, void *, char *, size_t)
{
    *executable = new Graph(*graph);
    return hipSuccess;
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t)
{
    for (const auto &call : executable->calls)
        enqueue(call);
    return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph)
{
    delete graph;
    return hipSuccess;
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) { return hipGraphDestroy(executable); }

hipError_t hipEventCreate(hipEvent_t *event)
{
    *event = new Event;
    return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, int) { return hipEventCreate(event); }

hipError_t hipEventDestroy(hipEvent_t event)
{
    delete event;
    return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t)
{
    return enqueue([=] { event->time = std::chrono::steady_clock::now(); });
}

hipError_t hipEventSynchronize(hipEvent_t) { return outside_capture(); }

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end)
{
    *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
    return hipSuccess;
}
