/* The calls on shared buffers and device memory. */
#include "clients/c/shared_memory.h"
#include "clients/c/thread.h"
#include "clients/c/wait.h"

#include <sys/param.h>

static kd_status create(kd_client *client, size_t bytes, bool on_gpu, kd_buffer **buffer)
{
    Fault fault;
    if (!buffer)
        return refuse_null("place for the buffer");
    *buffer = NULL;
    if (!client_lock(client, &fault))
        return publish(&fault);
    const double seconds = MIN(client->settings.timeout, client->settings.silence_timeout);
    if (!on_gpu)
        *buffer = buffer_new(client, "krylovd-buffer", bytes, seconds, NULL, &fault);
    else if (client->gpu.is_open)
        *buffer = buffer_new_on_gpu(client, bytes, true, &fault);
    else
        fault_set(&fault, KD__STATUS__INPUT, "a buffer on a GPU needs kd_use_gpu first");
    if (*buffer && !buffers_add(client, *buffer)) {
        buffer_free(buffer);
        fault_set(&fault, KD__STATUS__MEMORY, "out of memory for a buffer");
    }
    client_unlock(client);
    return *buffer ? KD_OK : publish(&fault);
}

kd_status kd_buffer_create(kd_client *client, size_t bytes, kd_buffer **buffer)
{
    return create(client, bytes, false, buffer);
}

kd_status kd_buffer_create_on_gpu(kd_client *client, size_t bytes, kd_buffer **buffer)
{
    return create(client, bytes, true, buffer);
}

kd_status kd_use_gpu(kd_client *client, int device, void *stream)
{
    Fault fault;
    if (!client_lock(client, &fault))
        return publish(&fault);
    Gpu *gpu = &client->gpu;
    const bool ok = !gpu->is_open ? gpu_open(gpu, device, &fault)
                                  : gpu->number == device ||
                                        refuse(&fault, INPUT, "this client uses GPU %d: connect another one for GPU %d",
                                               gpu->number, device);
    if (ok)
        client->callers_stream = stream;
    client_unlock(client);
    return ok ? KD_OK : publish(&fault);
}

void *kd_buffer_data(const kd_buffer *buffer) { return buffer ? buffer->memory : NULL; }
int kd_buffer_is_shared(const kd_buffer *buffer) { return buffer && buffer->connection_count > 0; }

void kd_buffer_free(kd_buffer **buffer)
{
    kd_buffer *self = buffer ? *buffer : NULL;
    Fault fault;
    if (!self)
        return;
    *buffer = NULL;
    kd_client *client = self->client;
    if (client) {
        if (!client_lock(client, &fault))
            return;
        buffer_cancel_requests(self);
        buffers_remove(client, self);
        client_unlock(client);
    }
    buffer_free(&self);
}
