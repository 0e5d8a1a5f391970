/* How long work learns that its job has been cancelled. For one thread.
 *
 * From then until the job ends, every allocation from an arena fails, every loop that asks here stops, and the ranks'
 * next agreement fails. So what a loop has left half done may be read only by code that asks here too, or that first
 * needs an allocation. */
#ifndef KERNELS_CANCELLATION_H
#define KERNELS_CANCELLATION_H

#include <stdbool.h>
#include <stdint.h>

/* Until this is called, nothing is ever cancelled. */
void cancellation_ask(bool (*whether_cancelled)(void));

bool is_cancelled(void);

/* For a loop's condition, with a step that counts from 0. It asks at the first step, and then seldom. */
static inline bool not_cancelled(int64_t step) { return step % 128 || !is_cancelled(); }

/* The same where each step multiplies or inverts blocks of this side. */
static inline bool blocks_not_cancelled(int block_size, int64_t step)
{
    return not_cancelled(block_size > 8 ? 0 : step);
}

#endif
