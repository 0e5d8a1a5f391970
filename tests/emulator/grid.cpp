#include "tests/emulator/grid.h"

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <random>
#include <thread>
#include <ucontext.h>
#include <vector>

GridIndex threadIdx, blockIdx, blockDim, gridDim;

namespace emulator
{
namespace
{

/* swapcontext makes a system call, so it only starts a fiber. GCC's own setjmp and longjmp switch between them, and
 * must not share a function. Without noipa, a caller would expect some registers to survive the switch. */
using Context = void *[5];

[[gnu::noipa]] void jump(Context &to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void switch_context(Context &from, Context &to)
{
    if (!__builtin_setjmp(from))
        jump(to);
}

enum State { READY, AT_WAVE_BARRIER, AT_BLOCK_BARRIER, RETURNED, STATES };

struct Fiber {
    Context context;
    State state;
    uint64_t value;
    std::unique_ptr<char[]> stack;
};

/* Holds one block at a time. */
struct Multiprocessor {
    Context scheduler;
    Fiber fibers[MAX_THREADS];
    Exchange exchanges[MAX_THREADS / 32];
};

struct {
    const Kernel *kernel;
    unsigned wave;
    bool backwards;
} grid;

Multiprocessor multiprocessors[MULTIPROCESSORS], *current;

unsigned in_order(unsigned k, unsigned count) { return grid.backwards ? count - 1 - k : k; }

void suspend(State state)
{
    Fiber &fiber = current->fibers[threadIdx.x];
    fiber.state = state;
    switch_context(fiber.context, current->scheduler);
}

void fiber_main()
{
    for (;;) {
        (*grid.kernel)();
        suspend(RETURNED);
    }
}

[[gnu::noipa]] void start(Fiber &fiber)
{
    /* Not a power of two, or the tops of all stacks would compete for the same cache lines. */
    constexpr size_t STACK_BYTES = 65536 + 320;
    fiber.stack.reset(new char[STACK_BYTES]);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fiber.stack.get(), 0, STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    if (!__builtin_setjmp(current->scheduler))
        setcontext(&context);
}

void resume(unsigned thread)
{
    Fiber &fiber = current->fibers[thread];
    threadIdx.x = thread;
    if (fiber.stack)
        switch_context(current->scheduler, fiber.context);
    else
        start(fiber);
}

/* Runs a wavefront until it polls (READY), waits for its block, or has returned. */
State run_wave(unsigned wave)
{
    const unsigned first = wave * grid.wave, lanes = std::min(grid.wave, blockDim.x - first);
    Fiber *fibers = current->fibers + first;
    for (;;) {
        unsigned count[STATES] = {};
        for (unsigned k = 0; k < lanes; k++) {
            const unsigned lane = in_order(k, lanes);
            if (fibers[lane].state == READY)
                resume(first + lane);
            count[fibers[lane].state]++;
        }
        if (count[READY])
            return READY;
        if (!count[AT_WAVE_BARRIER])
            return count[AT_BLOCK_BARRIER] ? AT_BLOCK_BARRIER : RETURNED;
        if (count[AT_BLOCK_BARRIER]) {
            fputs("emulator: part of a wavefront is at __syncthreads, and part at a wavefront's operation\n", stderr);
            abort();
        }
        Exchange &exchange = current->exchanges[wave];
        exchange.active = 0;
        for (unsigned lane = 0; lane < lanes; lane++)
            if (fibers[lane].state == AT_WAVE_BARRIER) {
                exchange.active |= uint64_t{1} << lane;
                exchange.values[lane] = fibers[lane].value;
                fibers[lane].state = READY;
            }
    }
}

/* Calls `while_polling` after each round in which a wavefront polled. */
template <class Function>
void run_block(Multiprocessor &multiprocessor, unsigned block, Function while_polling)
{
    const unsigned waves = (blockDim.x + grid.wave - 1) / grid.wave;
    for (unsigned thread = 0; thread < blockDim.x; thread++)
        multiprocessor.fibers[thread].state = READY;
    for (;;) {
        current = &multiprocessor;
        blockIdx.x = block;
        unsigned count[STATES] = {};
        for (unsigned k = 0; k < waves; k++)
            count[run_wave(in_order(k, waves))]++;
        if (count[RETURNED] == waves)
            return;
        if (count[READY])
            while_polling();
        else
            for (unsigned thread = 0; thread < blockDim.x; thread++)
                if (multiprocessor.fibers[thread].state == AT_BLOCK_BARRIER)
                    multiprocessor.fibers[thread].state = READY;
    }
}

/* Shared memory is thread_local, so each resident block needs a thread. They run in turn, which keeps runs repeatable.
 */
void run_resident_blocks(unsigned blocks)
{
    constexpr unsigned ROUNDS_IN_TURN = 16;
    std::mutex mutex;
    std::condition_variable turn_comes[MULTIPROCESSORS];
    bool finished[MULTIPROCESSORS] = {};
    unsigned turn = 0;
    const auto pass_turn = [&] {
        for (unsigned k = 0; k < blocks && finished[turn = (turn + 1) % blocks];)
            k++;
        turn_comes[turn].notify_one();
    };
    const auto run = [&](unsigned own) {
        std::unique_lock lock(mutex);
        const auto wait_for_turn = [&] { turn_comes[own].wait(lock, [&] { return turn == own; }); };
        unsigned rounds = 0;
        wait_for_turn();
        run_block(multiprocessors[own], in_order(own, blocks), [&] {
            if (++rounds % ROUNDS_IN_TURN == 0) {
                pass_turn();
                wait_for_turn();
            }
        });
        finished[own] = true;
        pass_turn();
    };
    std::vector<std::thread> others;
    for (unsigned own = 1; own < blocks; own++)
        others.emplace_back(run, own);
    run(0);
    for (std::thread &other : others)
        other.join();
}

} // namespace

void run_grid(const Kernel &kernel, unsigned blocks, unsigned threads, unsigned wave, bool cooperative)
{
    /* Half of the grids run their blocks, wavefronts and lanes backwards, which shows most missing barriers. */
    static std::mt19937 seeded;
    grid = {&kernel, wave, seeded() % 2 == 0};
    gridDim.x = blocks;
    blockDim.x = threads;
    if (cooperative)
        return run_resident_blocks(blocks);
    for (unsigned k = 0; k < blocks; k++)
        run_block(multiprocessors[0], in_order(k, blocks), [] {});
}

unsigned lane() { return threadIdx.x & (grid.wave - 1); }

void yield() { suspend(READY); }

void block_barrier() { suspend(AT_BLOCK_BARRIER); }

const Exchange &wave_barrier(uint64_t value)
{
    current->fibers[threadIdx.x].value = value;
    const Exchange &exchange = current->exchanges[threadIdx.x / grid.wave];
    suspend(AT_WAVE_BARRIER);
    return exchange;
}

} // namespace emulator
