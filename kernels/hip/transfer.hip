/* Copies for the threads that receive and send chunks. Each has its own stream, so they overlap each other and the back
 * end's work. */
#include "kernels/hip/gpu.h"

const char *gpu_transfer(void *to, const void *from, size_t bytes)
{
    hipError_t error = hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, hipStreamPerThread);
    if (error == hipSuccess)
        error = hipStreamSynchronize(hipStreamPerThread);
    (void)hipGetLastError();
    return error == hipSuccess ? nullptr : hipGetErrorString(error);
}

bool gpu_select(int id) { return hipSetDevice(id) == hipSuccess; }
