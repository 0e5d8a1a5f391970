#include "src/server/rank/device_buffers.h"

#include "src/server/monitor/log.h"
#include "src/server/rank/device_memory.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

static const double BORROWING_SECONDS = 10;

static bool send_grant(const Buffer *to, const DeviceGrant *grant)
{
    return send(to->connection, grant, sizeof *grant, MSG_NOSIGNAL) == sizeof *grant;
}

/* Releases the lock while it calls the GPU's driver, which may take long. */
bool device_buffer_grant(Buffers *buffers, Buffer *buffer, const DeviceRequest *request)
{
    const Platform *platform = buffers->store->platform;
    Error err;
    pthread_mutex_unlock(&buffers->lock);
    buffer->holder = device_memory_holder(platform, request->bus_id);
    pthread_mutex_lock(&buffers->lock);
    if (buffer->holder < 0 || request->bytes < 0 ||
        request->bytes > platform_device(platform, buffer->holder)->memory_bytes)
        return false;
    buffer->kind = BUFFER_ON_GPU;
    buffer->bytes = buffer->grant.bytes = device_memory_size(request->bytes);
    memcpy(buffer->grant.bus_id, platform_bus_id(platform, buffer->holder), sizeof buffer->grant.bus_id);
    if (!buffer_reserve(buffers, buffer))
        return false;
    buffer->refund_later = true;
    pthread_mutex_unlock(&buffers->lock);
    const Status rc = device_memory_allocate(&buffer->grant, &buffer->memory, &err);
    pthread_mutex_lock(&buffers->lock);
    if (rc != STATUS_OK)
        log_line("a buffer of %s is not shared: %s", buffer->account->user, err.message);
    BufferOwner *owner = HASH_FIND(&buffers->owners, buffer->name.owner, BufferOwner, by_id);
    if (rc != STATUS_OK || !owner)
        return false;
    owner->gpu_rank = buffer->holder;
    buffer_index(buffers, buffer);
    return send_grant(buffer, &buffer->grant);
}

static bool peer_is_own_user(int connection)
{
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

bool device_buffer_lend(const Buffers *buffers, Buffer *loan)
{
    Buffer *buffer = buffer_by_name(buffers, loan->name.owner, loan->name.buffer);
    if (!buffer || buffer->kind != BUFFER_ON_GPU || buffer->has_ended || !peer_is_own_user(loan->connection))
        return false;
    loan->kind = BUFFER_LOAN;
    loan->lent = buffer;
    LIST_INSERT_HEAD(&buffer->loans, loan, in_loans);
    return send_grant(loan, &buffer->grant);
}

Status device_buffer_borrow(Buffers *buffers, const Part *part, Buffer **out, Error *err)
{
    Status rc = STATUS_OK;
    const DeviceRequest request = {.name = {buffers->key, part->owner, part->buffer}};
    Buffer *buffer;
    if (NEW_ARRAY(buffer, 1, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    *buffer =
        (Buffer){.connection = handover_connect(buffers->instance, 0), .kind = BUFFER_BORROWED, .name = request.name};
    if (!peer_is_own_user(buffer->connection))
        TRY(fail(err, STATUS_DEVICE, "rank %d cannot connect to rank 0 for a device buffer", buffers->store->rank));
    if (!handover_ask(buffer->connection, &request, BORROWING_SECONDS, &buffer->grant))
        goto done;
    TRY(device_memory_open(buffers->store->platform, &buffer->grant, &buffer->memory, err));
    buffer->bytes = buffer->grant.bytes;
    pthread_mutex_lock(&buffers->lock);
    LIST_INSERT_HEAD(&buffers->connected, buffer, in_list);
    buffer_index(buffers, buffer);
    if (!buffer_table_watch(buffers, EPOLL_CTL_ADD, buffer->connection, buffer))
        buffer_drop(buffers, buffer);
    pthread_mutex_unlock(&buffers->lock);
    *out = buffer;
    return STATUS_OK;
done:
    buffer_free(buffers, buffer);
    return rc;
}
