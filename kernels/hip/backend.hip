/* Memory, the stream and graph capture. */
#include "kernels/batch.h"
#include "kernels/hip/gpu.h"
#include "kernels/pool.h"
#include "kernels/tensor.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>

struct CapturedGraph {
    int runs;
    bool uncapturable;
    hipGraphExec_t graph;
};

bool gpu_ok(Gpu *gpu, hipError_t error, const char *doing)
{
    if (error == hipSuccess)
        return true;
    (void)hipGetLastError();
    backend_fail(gpu, error == hipErrorOutOfMemory ? BACKEND_NO_MEMORY : BACKEND_BROKEN, "the GPU failed in %.*s: %s",
                 (int)strcspn(doing, "("), doing, hipGetErrorString(error));
    return false;
}

static void copy(Backend *backend, void *to, const void *from, size_t bytes)
{
    Gpu *gpu = gpu_of(backend);
    if (bytes)
        GPU_OK(gpu, hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, gpu->stream));
}

static void clear(Backend *backend, void *memory, size_t bytes)
{
    Gpu *gpu = gpu_of(backend);
    if (bytes)
        GPU_OK(gpu, hipMemsetAsync(memory, 0, bytes, gpu->stream));
}

static void wait(Backend *backend)
{
    backend->synchronisations++;
    GPU_OK(gpu_of(backend), hipStreamSynchronize(gpu_of(backend)->stream));
}

static void event_record(Backend *backend)
{
    Gpu *gpu = gpu_of(backend);
    GPU_OK(gpu, hipEventRecord(gpu->event, gpu->stream));
}

static void event_wait(Backend *backend)
{
    backend->synchronisations++;
    GPU_OK(gpu_of(backend), hipEventSynchronize(gpu_of(backend)->event));
}

static void *allocate(Backend *backend, size_t bytes, bool pinned)
{
    Gpu *gpu = gpu_of(backend);
    void *memory = nullptr;
    const hipError_t error = pinned ? hipHostMalloc(&memory, bytes) : hipMalloc(&memory, bytes);
    if (error == hipErrorOutOfMemory)
        (void)hipGetLastError(); /* the arena reports it, with the size */
    else
        gpu_ok(gpu, error, "an allocation");
    return memory;
}

static void release(Backend *backend, void *memory, bool pinned)
{
    wait(backend);
    gpu_ok(gpu_of(backend), pinned ? hipHostFree(memory) : hipFree(memory), "freeing memory");
}

static bool runs_short(Backend *backend, size_t bytes)
{
    size_t free = 0, total = 0;
    GPU_OK(gpu_of(backend), hipMemGetInfo(&free, &total));
    return free < bytes + total / 4;
}

static bool pin(Backend *, void *memory, size_t bytes)
{
    const hipError_t error = hipHostRegister(memory, bytes, hipHostRegisterDefault);
    (void)hipGetLastError();
    return error == hipSuccess;
}

static void unpin(Backend *backend, void *memory)
{
    wait(backend);
    (void)hipHostUnregister(memory);
    (void)hipGetLastError();
}

static void capture(Gpu *gpu, CapturedGraph *captured, void (*body)(void *), void *context)
{
    hipGraph_t graph = nullptr;
    if (!GPU_OK(gpu, hipStreamBeginCapture(gpu->stream, hipStreamCaptureModeThreadLocal)))
        return;
    gpu->capturing = true;
    body(context);
    gpu->capturing = false;
    if (!GPU_OK(gpu, hipStreamEndCapture(gpu->stream, &graph)))
        return;
    GPU_OK(gpu, hipGraphInstantiate(&captured->graph, graph, nullptr, nullptr, 0));
    GPU_OK(gpu, hipGraphDestroy(graph));
}

static void run_captured(Backend *backend, CapturedGraph **pointer, void (*body)(void *), void *context)
{
    /* Graph capture costs as much as a few plain runs. */
    constexpr int PLAIN_RUNS = 3;
    Gpu *gpu = gpu_of(backend);
    if (!*pointer)
        *pointer = static_cast<CapturedGraph *>(calloc(1, sizeof(CapturedGraph)));
    CapturedGraph *captured = *pointer;
    if (!captured || gpu->capturing || captured->uncapturable)
        return body(context);
    if (captured->runs < PLAIN_RUNS) {
        const uint64_t before = gpu->cooperative_launches;
        body(context);
        captured->runs++;
        captured->uncapturable = gpu->cooperative_launches != before && !gpu->captures_cooperative;
        return;
    }
    if (!captured->graph && gpu->failure == BACKEND_OK) /* else the graph would lack the kernels */
        capture(gpu, captured, body, context);
    if (captured->graph)
        GPU_OK(gpu, hipGraphLaunch(captured->graph, gpu->stream));
    else
        body(context); /* other ranks wait for its messages */
}

static void graph_release(Backend *backend, CapturedGraph *captured)
{
    if (captured && captured->graph) {
        wait(backend);
        GPU_OK(gpu_of(backend), hipGraphExecDestroy(captured->graph));
    }
    free(captured);
}

static double time_body(Backend *backend, void (*body)(void *), void *context)
{
    Gpu *gpu = gpu_of(backend);
    float milliseconds = 0;
    GPU_OK(gpu, hipEventRecord(gpu->started, gpu->stream));
    body(context);
    GPU_OK(gpu, hipEventRecord(gpu->ended, gpu->stream));
    wait(backend);
    GPU_OK(gpu, hipEventElapsedTime(&milliseconds, gpu->started, gpu->ended));
    return 1e-3 * milliseconds;
}

void kernel_status_clear(Gpu *gpu) { clear(gpu, gpu->status, sizeof(KernelStatus)); }

FiniteCheck finite_check_fetch(Gpu *gpu)
{
    copy(gpu, gpu->host_status, gpu->status, sizeof(KernelStatus));
    wait(gpu);
    if (gpu->failure != BACKEND_OK)
        *gpu->host_status = {};
    FiniteCheck check = {(int64_t)~gpu->host_status->first_complement, 0};
    memcpy(&check.largest, &gpu->host_status->largest_bits, sizeof(double));
    return check;
}

SetupOutcome setup_outcome_fetch(Gpu *gpu)
{
    const auto [first, largest] = finite_check_fetch(gpu);
    return {first, gpu->host_status->exceeds_fp32 != 0, largest};
}

static void close_backend(Backend *backend)
{
    Gpu *gpu = gpu_of(backend);
    arena_free(&gpu->arena);
    pool_trim(gpu, -1);
    if (gpu->dense)
        gpu->close_dense(gpu);
    if (gpu->sparse)
        hipsparseDestroy(gpu->sparse);
    for (hipEvent_t event : {gpu->event, gpu->started, gpu->ended})
        if (event)
            (void)hipEventDestroy(event);
    if (gpu->stream)
        (void)hipStreamDestroy(gpu->stream);
    free(gpu);
}

static const BackendOps *gpu_ops()
{
    static const SparseOps native = {gpu_spmv_create, gpu_spmv,         gpu_spmv_destroy, gpu_ilu_create,
                                     gpu_ilu_factor,  gpu_ilu_apply,    gpu_ilu_stalled,  gpu_ilu_destroy,
                                     gpu_ilu_left,    gpu_ilu_eisenstat};
    static const BatchOps batch = {gpu_spmm, gpu_ilu_reserve, gpu_ilu_apply_batch, gpu_spmm_axpby};
    static const BackendOps ops = {allocate,
                                   release,
                                   runs_short,
                                   copy,
                                   clear,
                                   wait,
                                   event_record,
                                   event_wait,
                                   pin,
                                   unpin,
                                   run_captured,
                                   graph_release,
                                   time_body,
                                   gpu_gather,
                                   gpu_scatter,
                                   gpu_scale_diagonal,
                                   gpu_check_finite,
                                   gpu_combine,
                                   gpu_multi_dot,
                                   gpu_multi_axpy,
                                   gpu_blocks_create,
                                   gpu_blocks_invert,
                                   gpu_blocks_apply,
                                   gpu_blocks_destroy,
                                   &native,
                                   vendor_sparse_ops(),
                                   gpu_tensor_ops(),
                                   gpu_multigrid_ops(),
                                   gpu_residual_ops(),
                                   gpu_assembly_ops(),
                                   gpu_primitive_ops(),
                                   &batch,
                                   close_backend};
    return &ops;
}

/* HIP before 6.4 runs a cooperative launch at once, and leaves it out of the graph that is being captured. */
static bool captures_cooperative_launches(Gpu *gpu)
{
    int version = 0;
    return !gpu_is_amd() || (GPU_OK(gpu, hipRuntimeGetVersion(&version)) && version >= 60400000);
}

static void start(Gpu *gpu, int id)
{
    hipDeviceProp_t properties;
    if (!GPU_OK(gpu, hipSetDevice(id)) || !GPU_OK(gpu, hipGetDeviceProperties(&properties, id)) ||
        !GPU_OK(gpu, hipStreamCreateWithFlags(&gpu->stream, hipStreamNonBlocking)))
        return;
    GPU_OK(gpu, hipEventCreateWithFlags(&gpu->event, hipEventDisableTiming));
    GPU_OK(gpu, hipEventCreate(&gpu->started));
    GPU_OK(gpu, hipEventCreate(&gpu->ended));
    gpu->captures_cooperative = captures_cooperative_launches(gpu);
    gpu->wave = properties.warpSize;
    gpu->multiprocessors = properties.multiProcessorCount;
    gpu->reduction_blocks = 4 * gpu->multiprocessors;
    gpu->partial_sums = DEVICE_ARRAY(&gpu->arena, double, MAX_SUMS * gpu->reduction_blocks);
    gpu->finished_blocks = DEVICE_ARRAY(&gpu->arena, unsigned, 1);
    gpu->status = DEVICE_ARRAY(&gpu->arena, KernelStatus, 1);
    gpu->host_status = static_cast<KernelStatus *>(arena_pinned(&gpu->arena, 1, sizeof(KernelStatus)));
    check_device_code(gpu, properties);
    gpu->bytes_in_use = 0;
}

Backend *gpu_backend_open(int id, char *why_not, size_t size)
{
    Gpu *gpu = static_cast<Gpu *>(calloc(1, sizeof(Gpu)));
    if (!gpu) {
        snprintf(why_not, size, "out of host memory");
        return nullptr;
    }
    gpu->ops = gpu_ops();
    gpu->is_gpu = true;
    gpu->arena = arena_on(gpu);
    start(gpu, id);
    if (gpu->failure == BACKEND_OK)
        return gpu;
    snprintf(why_not, size, "%s", gpu->message);
    close_backend(gpu);
    return nullptr;
}
