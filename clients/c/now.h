#ifndef CLIENT_NOW_H
#define CLIENT_NOW_H

#include <time.h>

static inline double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* For poll: the time until then, rounded up, but no more than `limit`. */
static inline int milliseconds_until(double then, int limit)
{
    const double left = 1e3 * (then - now());
    return left <= 0 ? 0 : left < limit ? (int)left + 1 : limit;
}

#endif
