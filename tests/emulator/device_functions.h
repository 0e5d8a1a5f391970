/* What HIP and AMD's compiler give to a kernel. As one fiber runs at a time, every access is atomic and in order. */
#ifndef TESTS_EMULATOR_DEVICE_FUNCTIONS_H
#define TESTS_EMULATOR_DEVICE_FUNCTIONS_H

#include "tests/emulator/grid.h"

#include <algorithm>
#include <math.h>
#include <type_traits>
#include <utility>

#define __device__
#define __forceinline__ inline
#define __global__
#define __host__
#define __launch_bounds__(...)
#define __shared__ static thread_local

inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline int __double2hiint(double value) { return (int)(__double_as_longlong(value) >> 32); }
inline int __ffs(unsigned bits) { return __builtin_ffs((int)bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

template <class A, class B, class T = std::common_type_t<A, B>>
constexpr T min(A a, B b)
{
    return std::min<T>(a, b);
}

template <class A, class B, class T = std::common_type_t<A, B>>
constexpr T max(A a, B b)
{
    return std::max<T>(a, b);
}

inline void __syncthreads() { emulator::block_barrier(); }
inline void __threadfence() {}
inline void __builtin_amdgcn_fence(int, const char *) {}
inline void __builtin_amdgcn_wave_barrier() { emulator::wave_barrier(0); }

inline int __any(int condition)
{
    const emulator::Exchange &exchange = emulator::wave_barrier(condition != 0);
    for (uint64_t lanes = exchange.active; lanes; lanes &= lanes - 1)
        if (exchange.values[__builtin_ctzll(lanes)])
            return 1;
    return 0;
}

/* A lane that is not active gives NaN, where a GPU gives anything. */
inline double __shfl_xor(double value, int mask)
{
    const emulator::Exchange &exchange = emulator::wave_barrier(__double_as_longlong(value));
    const unsigned from = emulator::lane() ^ mask;
    return from < emulator::MAX_WAVE && exchange.active >> from & 1 ? __longlong_as_double(exchange.values[from]) : NAN;
}

#define __builtin_nontemporal_load(at) (*(at))
#define __ldg(at) (*(at))

enum { __HIP_MEMORY_SCOPE_WORKGROUP, __HIP_MEMORY_SCOPE_AGENT };

/* A kernel polls with this, so the others get a turn. */
template <class T>
T __hip_atomic_load(const T *at, int, int)
{
    emulator::yield();
    return *at;
}

#define __hip_atomic_store(at, value, order, scope) (*(at) = (value))
#define __hip_atomic_fetch_add(at, value, order, scope) atomicAdd(at, value)

#define EMULATED_ATOMIC(name, result)                                                                                  \
    template <class T>                                                                                                 \
    T name(T *at, std::common_type_t<T> value)                                                                         \
    {                                                                                                                  \
        return std::exchange(*at, T(result));                                                                          \
    }
EMULATED_ATOMIC(atomicAdd, *at + value)
EMULATED_ATOMIC(atomicExch, value)
EMULATED_ATOMIC(atomicInc, *at >= value ? 0 : *at + 1)
EMULATED_ATOMIC(atomicMax, std::max(*at, value))
EMULATED_ATOMIC(atomicMin, std::min(*at, value))
EMULATED_ATOMIC(atomicOr, *at | value)

inline int atomicCAS(int *at, int expected, int value) { return std::exchange(*at, *at == expected ? value : *at); }

#endif
