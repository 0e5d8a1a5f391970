/* How long-running work polls for the cancellation of its job. For one thread.
 *
 * From then until the job ends, every allocation from an arena fails, every loop that polls stops, and the next
 * team_agree fails. So a loop's partial results may be read only by code that polls too, or that allocates first. */
#ifndef KERNELS_CANCELLATION_H
#define KERNELS_CANCELLATION_H

#include <stdbool.h>
#include <stdint.h>

/* Sets the function that is_cancelled calls. Until then, nothing is cancelled. */
void cancellation_ask(bool (*whether_cancelled)(void));

bool is_cancelled(void);

/* For a loop's condition, with a step that counts from 0. Polls at every 128th step, the first included. */
static inline bool not_cancelled(int64_t step) { return step % 128 || !is_cancelled(); }

/* The same for steps that multiply or invert blocks; with large blocks it polls at every step. */
static inline bool blocks_not_cancelled(int block_size, int64_t step)
{
    return not_cancelled(block_size > 8 ? 0 : step);
}

#endif
