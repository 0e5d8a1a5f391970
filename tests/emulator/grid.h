/* Runs a grid of thread blocks on the CPU, with a fiber for each GPU thread. Only one fiber runs at a time. */
#ifndef TESTS_EMULATOR_GRID_H
#define TESTS_EMULATOR_GRID_H

#include <cstdint>
#include <functional>

struct GridIndex {
    unsigned x;
};
extern GridIndex threadIdx, blockIdx, blockDim, gridDim;

namespace emulator
{

constexpr unsigned MULTIPROCESSORS = 4, MAX_THREADS = 1024, MAX_WAVE = 64;

using Kernel = std::function<void()>;

/* The blocks of a cooperative grid, at most MULTIPROCESSORS, take turns. Those of another run one after the other. */
void run_grid(const Kernel &kernel, unsigned blocks, unsigned threads, unsigned wave, bool cooperative);

/* What the lanes of a wavefront brought to one operation. Lanes that have returned are not active. */
struct Exchange {
    uint64_t active, values[MAX_WAVE];
};

/* For kernels. */
unsigned lane();
void yield();
void block_barrier();
const Exchange &wave_barrier(uint64_t value);

} // namespace emulator

#endif
