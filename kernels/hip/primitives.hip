/* The vendors' prefix sum, reduction and radix sort. Each is called twice: for the size of its workspace, and to run.
 */
#include "kernels/hip/gpu.h"
#include "kernels/primitives.h"

#ifdef __HIPCC__
#include <rocprim/rocprim.hpp>

template <class T>
using DoubleBuffer = rocprim::double_buffer<T>;

template <class T>
static T *current(DoubleBuffer<T> &buffer)
{
    return buffer.current();
}

static hipError_t vendor_scan(void *workspace, size_t &bytes, int32_t *numbers, int32_t count, hipStream_t stream)
{
    return rocprim::exclusive_scan(workspace, bytes, numbers, numbers, 0, count, rocprim::plus<int32_t>(), stream);
}

static hipError_t vendor_sum(void *workspace, size_t &bytes, const int32_t *numbers, int64_t *total, int32_t count,
                             hipStream_t stream)
{
    return rocprim::reduce(workspace, bytes, numbers, total, int64_t(0), count, rocprim::plus<int64_t>(), stream);
}

static hipError_t vendor_sort(void *workspace, size_t &bytes, DoubleBuffer<uint64_t> &keys,
                              DoubleBuffer<int32_t> &values, int32_t count, int bits, hipStream_t stream)
{
    return rocprim::radix_sort_pairs(workspace, bytes, keys, values, (unsigned)count, 0, bits, stream);
}
#else
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

using cub::DoubleBuffer;

template <class T>
static T *current(DoubleBuffer<T> &buffer)
{
    return buffer.Current();
}

static hipError_t vendor_scan(void *workspace, size_t &bytes, int32_t *numbers, int32_t count, hipStream_t stream)
{
    return cub::DeviceScan::ExclusiveSum(workspace, bytes, numbers, numbers, count, stream);
}

static hipError_t vendor_sum(void *workspace, size_t &bytes, const int32_t *numbers, int64_t *total, int32_t count,
                             hipStream_t stream)
{
    return cub::DeviceReduce::Sum(workspace, bytes, numbers, total, count, stream);
}

static hipError_t vendor_sort(void *workspace, size_t &bytes, DoubleBuffer<uint64_t> &keys,
                              DoubleBuffer<int32_t> &values, int32_t count, int bits, hipStream_t stream)
{
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, values, count, 0, bits, stream);
}
#endif

template <class Call>
static void with_workspace(Gpu *gpu, const char *doing, Call call)
{
    size_t bytes = 0;
    if (gpu->failure != BACKEND_OK || !gpu_ok(gpu, call(nullptr, bytes), doing))
        return;
    Arena scratch = arena_on(gpu);
    if (void *workspace = arena_device_uninit(&scratch, (int64_t)bytes, 1))
        gpu_ok(gpu, call(workspace, bytes), doing);
    arena_free(&scratch);
}

static void scan(Backend *backend, int32_t count, int32_t *numbers, int64_t *total)
{
    Gpu *gpu = gpu_of(backend);
    if (total)
        with_workspace(gpu, "a sum", [&](void *workspace, size_t &bytes) {
            return vendor_sum(workspace, bytes, numbers, total, count, gpu->stream);
        });
    with_workspace(gpu, "a prefix sum", [&](void *workspace, size_t &bytes) {
        return vendor_scan(workspace, bytes, numbers, count + 1, gpu->stream);
    });
}

static void sort_pairs(Backend *backend, int32_t count, int bits, uint64_t *keys, int32_t *values)
{
    Gpu *gpu = gpu_of(backend);
    if (count == 0 || bits == 0)
        return;
    Arena scratch = arena_on(gpu);
    DoubleBuffer<uint64_t> key_buffer(keys, DEVICE_UNINIT(&scratch, uint64_t, count));
    DoubleBuffer<int32_t> value_buffer(values, DEVICE_UNINIT(&scratch, int32_t, count));
    with_workspace(gpu, "a sort", [&](void *workspace, size_t &bytes) {
        return vendor_sort(workspace, bytes, key_buffer, value_buffer, count, bits, gpu->stream);
    });
    if (current(key_buffer) != keys)
        gpu->ops->copy(gpu, keys, current(key_buffer), count * sizeof *keys);
    if (current(value_buffer) != values)
        gpu->ops->copy(gpu, values, current(value_buffer), count * sizeof *values);
    arena_free(&scratch);
}

const PrimitiveOps *gpu_primitive_ops()
{
    static const PrimitiveOps ops = {scan, sort_pairs};
    return &ops;
}
