/* What differs between the vendors inside a kernel: wavefronts, caches and the order of memory accesses. */
#ifndef KERNELS_HIP_WAVE_H
#define KERNELS_HIP_WAVE_H

#include "kernels/hip/gpu.h"

#ifdef __HIPCC__

/* The compiler's default for each family. Host code asks the device, and check_device_code compares the two. */
#if defined(__GFX8__) || defined(__GFX9__)
constexpr int WAVE = 64;
#else
constexpr int WAVE = 32;
#endif

DEVICE bool wave_any(bool condition) { return __any(condition); }
DEVICE double wave_exchange(double value, int mask) { return __shfl_xor(value, mask); }
DEVICE void wave_sync()
{
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
    __builtin_amdgcn_wave_barrier();
}

template <class T>
DEVICE T load_once(const T *at)
{
    return __builtin_nontemporal_load(at);
}

/* Without its address space, an access becomes a flat one, which waits on both global and shared memory. */
#define IN_GLOBAL_MEMORY __attribute__((address_space(1)))
#define IN_SHARED_MEMORY __attribute__((address_space(3)))

template <class T>
DEVICE T *computed_now(T *pointer)
{
    auto *global = (IN_GLOBAL_MEMORY T *)pointer;
    asm volatile("" : "+v"(global));
    return (T *)global;
}

DEVICE double computed_now(double value)
{
    asm volatile("" : "+v"(value));
    return value;
}

/* Keeps the addresses that follow from an index out of the registers until they are used, even in a loop. */
DEVICE int32_t not_hoisted(int32_t index)
{
    asm volatile("" : "+v"(index));
    return index;
}

DEVICE void prefetch(const void *) {}

template <class T>
DEVICE T load_relaxed(const T *at)
{
    return __hip_atomic_load(at, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
DEVICE void store_relaxed(double *at, double value)
{
    __hip_atomic_store(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
DEVICE void load_relaxed_if(bool wanted, const double *at, double &value)
{
    if (wanted)
        value = load_relaxed(at);
}
DEVICE int acquire(const int *at) { return __hip_atomic_load(at, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT); }
DEVICE void release(int *at, int value) { __hip_atomic_store(at, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT); }
DEVICE int acquire_shared(const int *at)
{
    return __hip_atomic_load(at, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP);
}
DEVICE void release_shared_increment(int *at)
{
    __hip_atomic_fetch_add(at, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
}

#else

constexpr int WAVE = 32;
#define IN_SHARED_MEMORY

DEVICE bool wave_any(bool condition) { return __any_sync(~0U, condition); }
DEVICE double wave_exchange(double value, int mask) { return __shfl_xor_sync(~0U, value, mask); }
DEVICE void wave_sync() { __syncwarp(); }

/* A streaming load, for data that this kernel does not read again. */
template <class T>
DEVICE T load_once(const T *at)
{
    return __ldcs(at);
}

/* Keeps the compiler from rematerialising a value later: in each of many addresses, or after a wait. */
template <class T>
DEVICE T *computed_now(T *pointer)
{
    asm volatile("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

DEVICE double computed_now(double value)
{
    asm volatile("" : "+d"(value));
    return value;
}

DEVICE int32_t not_hoisted(int32_t index) { return index; }

/* Into the second-level cache. */
DEVICE void prefetch(const void *at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

/* Relaxed accesses at the scope of the device. */
DEVICE double load_relaxed(const double *at)
{
    double value;
    asm volatile("ld.relaxed.gpu.global.f64 %0, [%1];" : "=d"(value) : "l"(at) : "memory");
    return value;
}

DEVICE int load_relaxed(const int *at)
{
    int value;
    asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
    return value;
}

/* Predicated, where the compiler would branch around the load. */
DEVICE void load_relaxed_if(bool wanted, const double *at, double &value)
{
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %2, 0; @p ld.relaxed.gpu.global.f64 %0, [%1]; }"
                 : "+d"(value)
                 : "l"(at), "r"((int)wanted)
                 : "memory");
}

DEVICE void store_relaxed(double *at, double value)
{
    asm volatile("st.relaxed.gpu.global.f64 [%0], %1;" ::"l"(at), "d"(value) : "memory");
}

DEVICE int acquire(const int *at)
{
    int value;
    asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
    return value;
}

DEVICE void release(int *at, int value)
{
    asm volatile("st.release.gpu.global.s32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

/* On shared memory, at the scope of the thread block. */
DEVICE int acquire_shared(const int *at)
{
    int value;
    asm volatile("ld.acquire.cta.shared.s32 %0, [%1];"
                 : "=r"(value)
                 : "r"((unsigned)__cvta_generic_to_shared(at))
                 : "memory");
    return value;
}

DEVICE void release_shared_increment(int *at)
{
    asm volatile("red.release.cta.shared.add.s32 [%0], 1;" ::"r"((unsigned)__cvta_generic_to_shared(at)) : "memory");
}

#endif

/* first[index * stride], in one multiply-add. */
template <class T>
DEVICE T *strided(T *first, unsigned index, unsigned stride)
{
    return first + (size_t)index * stride;
}

DEVICE int lane_id() { return (int)threadIdx.x % WAVE; }

/* The sum over each aligned group of `lanes`, a power of two, in all of them. The whole wavefront must call. */
DEVICE double lanes_sum(double value, int lanes)
{
    for (int mask = 1; mask < lanes; mask *= 2)
        value += wave_exchange(value, mask);
    return value;
}

/* Exclusive prefix sum over the thread block, all of which must call; `*total` gets the whole sum. `workspace` is
 * shared memory for THREADS numbers, and is free again on return. */
template <class T>
DEVICE T block_exclusive_scan(T own, T *workspace, T *total)
{
    T sum = workspace[threadIdx.x] = own;
    __syncthreads();
    for (unsigned distance = 1; distance < THREADS; distance *= 2) {
        sum += threadIdx.x >= distance ? workspace[threadIdx.x - distance] : 0;
        __syncthreads();
        workspace[threadIdx.x] = sum;
        __syncthreads();
    }
    *total = workspace[THREADS - 1];
    __syncthreads();
    return sum - own;
}

DEVICE void report_bad_position(KernelStatus *status, int64_t position)
{
    atomicMax(&status->first_complement, ~(unsigned long long)position);
}

/* The whole wavefront must call. */
DEVICE void report_maximum(KernelStatus *status, double size)
{
    for (int mask = 1; mask < WAVE; mask *= 2)
        size = fmax(size, wave_exchange(size, mask));
    if (lane_id() == 0)
        atomicMax(&status->largest_bits, (unsigned long long)__double_as_longlong(size));
}

#endif
