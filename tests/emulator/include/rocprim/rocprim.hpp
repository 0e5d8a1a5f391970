/* The part of rocPRIM that krylovd uses, on the host. A call without a workspace only asks for its size. */
#ifndef EMULATOR_ROCPRIM_HPP
#define EMULATOR_ROCPRIM_HPP

#include <hip/hip_runtime.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

namespace rocprim
{

using std::plus;

template <class T>
struct double_buffer {
    T *first, *second;
    double_buffer(T *current, T *alternate) : first(current), second(alternate) {}
    T *current() const { return first; }
};

template <class T, class Operation>
hipError_t exclusive_scan(void *workspace, size_t &bytes, T *in, T *out, T start, size_t count, Operation operation,
                          hipStream_t)
{
    bytes = 1;
    if (workspace)
        std::exclusive_scan(in, in + count, out, start, operation);
    return hipSuccess;
}

template <class T, class Sum, class Operation>
hipError_t reduce(void *workspace, size_t &bytes, const T *in, Sum *out, Sum start, size_t count, Operation operation,
                  hipStream_t)
{
    bytes = 1;
    if (workspace)
        *out = std::accumulate(in, in + count, start, operation);
    return hipSuccess;
}

/* The result is in the alternate arrays, and bits outside the range do not count, as in the real one. */
template <class Key, class Value>
hipError_t radix_sort_pairs(void *workspace, size_t &bytes, double_buffer<Key> &keys, double_buffer<Value> &values,
                            unsigned count, unsigned first_bit, unsigned end_bit, hipStream_t)
{
    bytes = 1;
    if (!workspace)
        return hipSuccess;
    const auto digits = [&](unsigned i) { return keys.first[i] << (64 - end_bit) >> (64 - end_bit + first_bit); };
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](unsigned a, unsigned b) { return digits(a) < digits(b); });
    for (unsigned i = 0; i < count; i++) {
        keys.second[i] = keys.first[order[i]];
        values.second[i] = values.first[order[i]];
    }
    std::swap(keys.first, keys.second);
    std::swap(values.first, values.second);
    return hipSuccess;
}

} // namespace rocprim

#endif
