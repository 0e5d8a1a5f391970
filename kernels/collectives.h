/* Sums and exchanges between GPUs, ordered on their streams: NCCL or RCCL. They exist where HAVE_GPU_COLLECTIVES is
 * defined. A call is queued even after a failure of the back end, since the other ranks wait for it. */
#ifndef KERNELS_COLLECTIVES_H
#define KERNELS_COLLECTIVES_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct GpuComm GpuComm;

/* One rank makes it, and all open the communicator with it. */
typedef struct {
    char bytes[128];
} GpuCommId;

/* Rank r gets the items send_start[r] up to send_start[r + 1] of `outgoing`, and fills those of `incoming` likewise. */
typedef struct {
    int64_t width; /* numbers in an item */
    const int64_t *send_start, *receive_start;
    const double *outgoing;
    double *incoming;
} GpuExchange;

/* The first three give NULL, or the cause of their failure. */
typedef struct {
    const char *(*load)(void);
    const char *(*new_id)(GpuCommId *);
    const char *(*open)(Backend *, const GpuCommId *, int rank, int size, GpuComm **out);
    void (*close)(GpuComm *); /* accepts NULL */

    void (*sum)(GpuComm *, double *numbers, int count);
    /* What is queued between these two overlaps the exchange. */
    void (*exchange_begin)(GpuComm *, const GpuExchange *);
    void (*exchange_end)(GpuComm *);
} CollectiveOps;

const CollectiveOps *gpu_collective_ops(void);

#ifdef __cplusplus
}
#endif

#endif
