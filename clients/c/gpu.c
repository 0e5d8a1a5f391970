#include "clients/c/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* The vendors' constants, where they are used. */
enum { NON_BLOCKING_STREAM = 1, LAZY_PEER_ACCESS = 1, OUT_OF_MEMORY = 2 };
enum { CUDA_MEMORY_TYPE = 2, CUDA_DEVICE_MEMORY = 2, HIP_COPY_ANY = 4 };

typedef struct {
    char bytes[sizeof((DeviceGrant){0}.handle)];
} IpcHandle;

/* X(name, CUDA's symbol, HIP's symbol, result, parameters) */
#define DRIVER_CALLS(X)                                                                                                \
    X(init, "cuInit", "hipInit", int, (unsigned))                                                                      \
    X(device, "cuDeviceGet", "hipDeviceGet", int, (int *, int))                                                        \
    X(bus_id, "cuDeviceGetPCIBusId", "hipDeviceGetPCIBusId", int, (char *, int, int))                                  \
    X(create_stream, "cuStreamCreate", "hipStreamCreateWithFlags", int, (void **, unsigned))                           \
    X(destroy_stream, "cuStreamDestroy_v2", "hipStreamDestroy", int, (void *))                                         \
    X(wait, "cuStreamSynchronize", "hipStreamSynchronize", int, (void *))                                              \
    X(allocate, "cuMemAlloc_v2", "hipMalloc", int, (char **, size_t))                                                  \
    X(release, "cuMemFree_v2", "hipFree", int, (void *))                                                               \
    X(fill, "cuMemsetD8Async", "hipMemsetD8Async", int, (void *, unsigned char, size_t, void *))                       \
    X(map, "cuIpcOpenMemHandle_v2", "hipIpcOpenMemHandle", int, (char **, IpcHandle, unsigned))                        \
    X(unmap, "cuIpcCloseMemHandle", "hipIpcCloseMemHandle", int, (void *))                                             \
    X(cuda_retain, "cuDevicePrimaryCtxRetain", NULL, int, (void **, int))                                              \
    X(cuda_get_context, "cuCtxGetCurrent", NULL, int, (void **))                                                       \
    X(cuda_set_context, "cuCtxSetCurrent", NULL, int, (void *))                                                        \
    X(cuda_copy, "cuMemcpyAsync", NULL, int, (void *, const void *, size_t, void *))                                   \
    X(cuda_attribute, "cuPointerGetAttribute", NULL, int, (void *, int, const void *))                                 \
    X(cuda_error, "cuGetErrorString", NULL, int, (int, const char **))                                                 \
    X(hip_get_device, NULL, "hipGetDevice", int, (int *))                                                              \
    X(hip_set_device, NULL, "hipSetDevice", int, (int))                                                                \
    X(hip_copy, NULL, "hipMemcpyAsync", int, (void *, const void *, size_t, int, void *))                              \
    X(hip_range, NULL, "hipMemGetAddressRange", int, (void **, size_t *, const void *))                                \
    X(hip_error, NULL, "hipGetErrorString", const char *, (int))                                                       \
    X(hip_clear_error, NULL, "hipGetLastError", int, (void))

static struct {
    bool is_loaded, is_cuda;
#define DECLARE(name, cuda, hip, result, parameters)                                                                   \
    result(*name) parameters; /* NOLINT(bugprone-macro-parentheses)                                                    \
                               */
    DRIVER_CALLS(DECLARE)
} driver;

static bool look_up(void *library, const char *symbol, void *function)
{
    void *address = symbol ? dlsym(library, symbol) : NULL;
    memcpy(function, &address, sizeof address);
    return address || !symbol;
}

static bool load(const char *name, int flags)
{
    void *library = dlopen(name, RTLD_NOW | flags);
    bool found = library;
    driver.is_cuda = strstr(name, "cuda");
#define LOOK_UP(name, cuda, hip, ...) found = found && look_up(library, driver.is_cuda ? (cuda) : (hip), &driver.name);
    DRIVER_CALLS(LOOK_UP)
    return found && driver.init(0) == 0;
}

/* One that the program has loaded comes first. */
static void load_driver(void)
{
    static const char *const names[] = {"libcuda.so.1", "libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                        "libamdhip64.so.5"};
    const size_t count = sizeof names / sizeof *names;
    for (size_t i = 0; !driver.is_loaded && i < 2 * count; i++)
        driver.is_loaded = load(names[i % count], i < count ? RTLD_NOLOAD : 0);
}

static bool check(int error, const char *doing, Fault *fault)
{
    const char *cause = "an unknown error";
    if (!error)
        return true;
    if (driver.is_cuda)
        driver.cuda_error(error, &cause);
    else
        cause = driver.hip_error(error);
    fault_set(fault, error == OUT_OF_MEMORY ? KD__STATUS__MEMORY : KD__STATUS__DEVICE,
              "the client's GPU failed in %s: %s", doing, cause ? cause : "an unknown error");
    return false;
}

/* Makes the GPU the thread's current one, and returns the one that was. */
static Gpu make_current(const Gpu *gpu)
{
    Gpu earlier = {0};
    if (driver.is_cuda) {
        driver.cuda_get_context(&earlier.context);
        driver.cuda_set_context(gpu->context);
    } else {
        driver.hip_get_device(&earlier.number);
        driver.hip_set_device(gpu->number);
    }
    return earlier;
}

/* Passes on the error of the calls since make_current, which HIP would also report to the caller's next check. */
static int restore(const Gpu *earlier, int error)
{
    if (error && !driver.is_cuda)
        driver.hip_clear_error();
    make_current(earlier);
    return error;
}

bool gpu_open(Gpu *gpu, int number, Fault *fault)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int device;
    pthread_once(&once, load_driver);
    if (!driver.is_loaded)
        return refuse(fault, DEVICE, "the client finds no GPU, through libcuda.so.1 or libamdhip64.so");
    if (number < 0 || driver.device(&device, number) != 0)
        return refuse(fault, DEVICE, "the client sees no GPU %d", number);
    *gpu = (Gpu){.number = number};
    if (!check(driver.bus_id(gpu->bus_id, sizeof gpu->bus_id, device), "starting", fault) ||
        (driver.is_cuda && !check(driver.cuda_retain(&gpu->context, device), "starting", fault)))
        return false;
    const Gpu earlier = make_current(gpu);
    return gpu->is_open =
               check(restore(&earlier, driver.create_stream(&gpu->stream, NON_BLOCKING_STREAM)), "starting", fault);
}

static int call_on(const Gpu *gpu, int (*function)(void *), void *argument)
{
    const Gpu earlier = make_current(gpu);
    return restore(&earlier, function(argument));
}

void gpu_close(Gpu *gpu)
{
    if (gpu->is_open)
        call_on(gpu, driver.destroy_stream, gpu->stream);
    gpu->is_open = false;
}

/* HIP's test also takes pinned host memory, which is then copied as device memory is. */
bool gpu_holds(const Gpu *gpu, const void *pointer)
{
    unsigned type = 0;
    void *base;
    size_t bytes;
    const Gpu earlier = make_current(gpu);
    const int error = driver.is_cuda ? driver.cuda_attribute(&type, CUDA_MEMORY_TYPE, pointer)
                                     : driver.hip_range(&base, &bytes, pointer);
    return !restore(&earlier, error) && (!driver.is_cuda || type == CUDA_DEVICE_MEMORY);
}

bool gpu_wait(const Gpu *gpu, void *stream, Fault *fault)
{
    return check(call_on(gpu, driver.wait, stream), "waiting for a stream", fault);
}

bool gpu_copy(const Gpu *gpu, void *to, const void *from, size_t bytes, Fault *fault)
{
    const Gpu earlier = make_current(gpu);
    const int error = driver.is_cuda ? driver.cuda_copy(to, from, bytes, gpu->stream)
                                     : driver.hip_copy(to, from, bytes, HIP_COPY_ANY, gpu->stream);
    return check(restore(&earlier, error), "copying an array", fault);
}

bool gpu_allocate(const Gpu *gpu, size_t bytes, char **memory, Fault *fault)
{
    const Gpu earlier = make_current(gpu);
    int error = driver.allocate(memory, bytes);
    if (!error && ((error = driver.fill(*memory, 0, bytes, gpu->stream)) || (error = driver.wait(gpu->stream))))
        driver.release(*memory);
    return check(restore(&earlier, error), "allocating a buffer", fault);
}

void gpu_free(const Gpu *gpu, char *memory) { call_on(gpu, driver.release, memory); }

bool gpu_map(const Gpu *gpu, const DeviceGrant *grant, char **memory)
{
    IpcHandle handle;
    memcpy(&handle, grant->handle, sizeof handle);
    const Gpu earlier = make_current(gpu);
    return !restore(&earlier, driver.map(memory, handle, LAZY_PEER_ACCESS));
}

void gpu_unmap(const Gpu *gpu, char *memory) { call_on(gpu, driver.unmap, memory); }
