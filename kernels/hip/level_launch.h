/* Level scheduling with a kernel launch for each level, so that nothing waits. */
#ifndef KERNELS_HIP_LEVEL_LAUNCH_H
#define KERNELS_HIP_LEVEL_LAUNCH_H

#include "kernels/hip/ilu_plan.h"
#include "kernels/hip/wave.h"

extern "C" {
#include "kernels/cancellation.h"
}

/* Synchronises, and is false after a failure or a cancellation. */
static inline bool wait_and_continue(Gpu *gpu)
{
    gpu->ops->wait(gpu);
    if (is_cancelled())
        backend_fail(gpu, BACKEND_CANCELLED, "the job was cancelled");
    return gpu->failure == BACKEND_OK;
}

/* Runs task(item) for `runs` runs of `span` levels each, with a barrier after each run. A task takes Task::GROUP
 * threads, or a wavefront if that is 0. */
template <class Task>
static __global__ void __launch_bounds__(THREADS)
    run_levels(Task task, const int32_t *start, int32_t first, int32_t span, int32_t runs)
{
    constexpr int IN_BLOCK = Task::GROUP ? THREADS / Task::GROUP : THREADS / WAVE;
    /* Neighbouring items go to different multiprocessors, which matters where a level has few. */
    const int own = (int)(threadIdx.x / (THREADS / IN_BLOCK) * gridDim.x + blockIdx.x);
    for (int32_t level = first; level < first + runs * span; level += span) {
        const int32_t end = start[level + span];
        for (int64_t at = start[level] + own; at < end; at += gridDim.x * IN_BLOCK)
            task((int32_t)at);
        if (runs > 1)
            __syncthreads();
    }
}

template <class Task>
int tasks_in_block(const Gpu *gpu)
{
    return THREADS / (Task::GROUP ? Task::GROUP : gpu->wave);
}

/* A run of narrow levels goes to one thread block, in one launch. On a deep graph this synchronises now and then, to
 * poll for a cancellation. */
template <class Task>
void launch_levels(Gpu *gpu, const Task &task, const LevelList &list)
{
    constexpr int32_t BETWEEN_POLLS = 1 << 14;
    const int in_block = tasks_in_block<Task>(gpu);
    const auto width = [&](int32_t level) { return list.host_start[level + 1] - list.host_start[level]; };
    for (int32_t level = 0; level < list.levels && (level == 0 || wait_and_continue(gpu));) {
        const int32_t end = level + std::min(BETWEEN_POLLS, list.levels - level);
        for (int32_t runs; level < end; level += runs) {
            for (runs = 1; width(level) <= in_block && level + runs < end && width(level + runs) <= in_block;)
                runs++;
            launch(gpu, run_levels<Task>, divide_up(width(level), in_block), THREADS, task, list.start, level, 1, runs);
        }
    }
}

#endif
