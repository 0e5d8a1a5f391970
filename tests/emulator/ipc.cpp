/* Shared device memory is a memory file, which other processes open through /proc. A client sees the emulator through
 * the C names at the end, which libkrylovd looks up. */
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <malloc.h>
#include <map>
#include <mutex>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

namespace
{

struct Block {
    size_t bytes;
    int descriptor; /* -1 unless this process has exported it */
};

std::mutex lock;
std::map<char *, Block> blocks;

void add_block(void *memory, Block block)
{
    const std::lock_guard guard(lock);
    blocks[static_cast<char *>(memory)] = block;
}

Block take_block(void *memory)
{
    const std::lock_guard guard(lock);
    const auto node = blocks.extract(static_cast<char *>(memory));
    return node ? node.mapped() : Block{0, -1};
}

} // namespace

hipError_t hipDeviceGetByPCIBusId(int *device, const char *id)
{
    int count = 0;
    char own[32];
    hipGetDeviceCount(&count);
    for (*device = 0; *device < count; ++*device)
        if (hipDeviceGetPCIBusId(own, sizeof own, *device) == hipSuccess && strcmp(own, id) == 0)
            return hipSuccess;
    return hipErrorNoDevice;
}

hipError_t hipDeviceCanAccessPeer(int *can, int, int)
{
    *can = true;
    return hipSuccess;
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *memory)
{
    const size_t bytes = malloc_usable_size(memory) / (2 << 20) * (2 << 20);
    const int file = memfd_create("emulated-gpu", MFD_CLOEXEC);
    if (write(file, memory, bytes) != (ssize_t)bytes ||
        mmap(memory, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
        return hipErrorOutOfMemory;
    add_block(memory, {bytes, file});
    *handle = {getpid(), file, bytes, {}};
    return hipSuccess;
}

void emulator::end_export(void *memory)
{
    const Block block = take_block(memory);
    if (block.descriptor < 0)
        return;
    /* Whoever still uses it gets SIGBUS, since the vendors promise nothing. */
    mmap(memory, block.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (ftruncate(block.descriptor, 0) == 0)
        close(block.descriptor);
}

hipError_t hipIpcOpenMemHandle(void **memory, hipIpcMemHandle_t handle, unsigned)
{
    const std::string path = "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.descriptor);
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    void *mapping = mmap(nullptr, handle.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapping == MAP_FAILED)
        return hipErrorNoDevice;
    add_block(*memory = mapping, {handle.bytes, -1});
    return hipSuccess;
}

hipError_t hipIpcCloseMemHandle(void *memory)
{
    return munmap(memory, take_block(memory).bytes) == 0 ? hipSuccess : hipErrorNoDevice;
}

namespace client
{

enum { CARDS = 2 };

extern "C" {

int hipInit(unsigned) { return hipSuccess; }
int hipGetLastError() { return hipSuccess; }
const char *hipGetErrorString(hipError_t error) { return ::hipGetErrorString(error); }
int hipDeviceGet(int *device, int number) { return (*device = number) < CARDS ? hipSuccess : hipErrorNoDevice; }
int hipGetDevice(int *device) { return *device = 0; }
int hipSetDevice(int) { return hipSuccess; }
int hipDeviceGetPCIBusId(char *id, int size, int device) { return snprintf(id, size, "0000:%02x:00.0", device) < 0; }
int hipStreamCreateWithFlags(hipStream_t *stream, int flags) { return ::hipStreamCreateWithFlags(stream, flags); }
int hipStreamDestroy(hipStream_t) { return hipSuccess; }
int hipStreamSynchronize(hipStream_t) { return hipSuccess; }
int hipMemsetD8Async(void *to, unsigned char byte, size_t bytes, hipStream_t) { return !memset(to, byte, bytes); }
int hipMemcpyAsync(void *to, const void *from, size_t bytes, int, hipStream_t) { return !memcpy(to, from, bytes); }
int hipFree(void *memory) { return ::hipFree(memory); }
int hipIpcCloseMemHandle(void *memory) { return ::hipIpcCloseMemHandle(memory); }

int hipIpcOpenMemHandle(void **memory, hipIpcMemHandle_t handle, unsigned flags)
{
    return ::hipIpcOpenMemHandle(memory, handle, flags);
}

int hipMalloc(void **memory, size_t bytes)
{
    const hipError_t error = ::hipMalloc(memory, bytes);
    if (error == hipSuccess)
        add_block(*memory, {bytes, -1});
    return error;
}

int hipMemGetAddressRange(void **base, size_t *bytes, char *pointer)
{
    const std::lock_guard guard(lock);
    auto block = blocks.upper_bound(pointer);
    if (block == blocks.begin())
        return hipErrorNoDevice;
    *base = (--block)->first;
    *bytes = block->second.bytes;
    return pointer < block->first + *bytes ? hipSuccess : hipErrorNoDevice;
}
}

} // namespace client
