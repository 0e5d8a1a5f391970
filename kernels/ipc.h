/* Device memory that processes on one host share. For any thread, on the GPU that it has selected. These exist where
 * HAVE_GPU is defined, and those that return text give NULL or the cause of their failure. */
#ifndef KERNELS_IPC_H
#define KERNELS_IPC_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { GPU_IPC_HANDLE_BYTES = 64 };

/* The id of the visible GPU with this PCI bus id, or -1. */
int gpu_at_bus(const char *bus_id);
bool gpu_reaches_peer(int id, int peer);

/* Zeroed memory, and the handle by which other processes open it. Freeing it, which is due after a failure too, waits
 * for the device, so only the back end's thread may do that. */
const char *gpu_ipc_allocate(size_t bytes, void **memory, char handle[GPU_IPC_HANDLE_BYTES]);
void gpu_ipc_free(void *memory);

const char *gpu_ipc_open(const char handle[GPU_IPC_HANDLE_BYTES], void **memory);
void gpu_ipc_close(void *memory);

#ifdef __cplusplus
}
#endif

#endif
