#ifndef SERVER_QUEUE_DEADLINE_H
#define SERVER_QUEUE_DEADLINE_H

#include "kernels/clock.h"

/* The absolute time `seconds` from now, on CLOCK_MONOTONIC. */
static inline struct timespec deadline_after(double seconds)
{
    const double then = clock_seconds() + seconds;
    const time_t whole = (time_t)then;
    return (struct timespec){whole, (long)(1e9 * (then - (double)whole))};
}

#endif
