/* The caller's GPU, through CUDA's driver or HIP's runtime, which is loaded at the first use. Any thread may call
 * these, and finds its current device unchanged. */
#ifndef CLIENT_GPU_H
#define CLIENT_GPU_H

#include "proto/fault.h"
#include "proto/handover.h"

#include <stddef.h>

/* Zeroed, it is not open. A copy can still free and unmap after the original has been closed. */
typedef struct {
    bool is_open;
    int number;    /* among the visible ones */
    void *context; /* CUDA's primary one, which its runtime uses too; it is never released */
    void *stream;  /* the library's own */
    char bus_id[HANDOVER_BUS_ID_BYTES];
} Gpu;

bool gpu_open(Gpu *gpu, int number, Fault *fault);
void gpu_close(Gpu *gpu);

bool gpu_holds(const Gpu *gpu, const void *pointer);
bool gpu_wait(const Gpu *gpu, void *stream, Fault *fault);

/* Queues a copy on the library's stream, between any two of host and device. */
bool gpu_copy(const Gpu *gpu, void *to, const void *from, size_t bytes, Fault *fault);

/* Zeroed memory. */
bool gpu_allocate(const Gpu *gpu, size_t bytes, char **memory, Fault *fault);
void gpu_free(const Gpu *gpu, char *memory);

/* The daemon's memory. */
bool gpu_map(const Gpu *gpu, const DeviceGrant *grant, char **memory);
void gpu_unmap(const Gpu *gpu, char *memory);

#endif
