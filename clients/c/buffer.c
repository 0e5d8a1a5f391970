/* The calls on shared buffers. */
#include "clients/c/shared_memory.h"
#include "clients/c/thread.h"
#include "clients/c/wait.h"

#include <sys/param.h>

kd_status kd_buffer_create(kd_client *client, size_t bytes, kd_buffer **buffer)
{
    Fault fault;
    if (!buffer)
        return kd_set_last_error(KD_ERR_INPUT, "kd_buffer_create needs a place for the buffer");
    *buffer = NULL;
    if (!client_lock(client, &fault))
        return publish(&fault);
    const double seconds = MIN(client->settings.timeout, client->settings.silence_timeout);
    *buffer = buffer_new(client, "krylovd-buffer", bytes, seconds, NULL, &fault);
    if (*buffer && !buffers_add(client, *buffer)) {
        buffer_free(buffer);
        fault_set(&fault, KD__STATUS__MEMORY, "out of memory for a buffer");
    }
    client_unlock(client);
    return *buffer ? KD_OK : publish(&fault);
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
