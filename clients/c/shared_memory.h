/* The memory of shared buffers: sealed memory files, which every rank maps; or device memory from the daemon. */
#ifndef CLIENT_SHARED_MEMORY_H
#define CLIENT_SHARED_MEMORY_H

#include "clients/c/types.h"

struct kd_buffer {
    kd_client *client; /* NULL after kd_disconnect */
    uint64_t id;
    char *memory;
    size_t bytes;
    Gpu gpu;                    /* open if the memory is on it */
    bool is_granted;            /* that memory is the daemon's */
    TAILQ_HEAD(, Array) arrays; /* in the order of their requests */
    int connection_count;
    int connections[]; /* a rank keeps its mapping while its connection is open */
};

/* If the ranks have not mapped it within `seconds`, or before `*stop` (optional) is set, the buffer is ordinary memory.
 * NULL after a failure. `name` shows in /proc. It reads only the client's welcome, so any thread may call it. */
kd_buffer *buffer_new(kd_client *client, const char *name, size_t bytes, double seconds, const atomic_bool *stop,
                      Fault *fault);
/* If the daemon grants none, the buffer is ordinary device memory with `or_private`, and otherwise NULL. */
kd_buffer *buffer_new_on_gpu(kd_client *client, size_t bytes, bool or_private, Fault *fault);
void buffer_free(kd_buffer **buffer);

/* The caller's buffers. Adding fails only for lack of memory. */
bool buffers_add(kd_client *client, kd_buffer *buffer);
void buffers_remove(kd_client *client, const kd_buffer *buffer);

/* Ties a request's arrays to the buffers that they start in, from its submission to its end. */
void buffers_attach_arrays(kd_request *request);
void buffers_detach_arrays(kd_request *request);

/* Whether the array, or its copy, lies in a shared buffer. The second then says so in array->wire. */
bool array_is_shared(const Array *array);
bool buffers_place(Array *array);
/* Revokes the daemon's access to an array that buffers_place has placed; its buffer is then ordinary memory. That
 * is not possible on a GPU. */
void buffers_reclaim(const Array *array);
void buffers_detach(kd_client *client);

#endif
