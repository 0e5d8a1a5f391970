#include "src/server/rank/buffers.h"

#include "src/server/queue/host.h"
#include "src/server/rank/device_buffers.h"
#include "src/server/rank/inbound.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The file's size; or 0 if access could raise SIGBUS, because it can shrink or is on a disk or in huge pages. */
static int64_t safe_size(int memory)
{
    struct stat file;
    struct statfs system;
    const int seals = fcntl(memory, F_GET_SEALS);
    const bool safe = seals >= 0 && (seals & F_SEAL_SHRINK) && fstatfs(memory, &system) == 0 &&
                      system.f_type == TMPFS_MAGIC && fstat(memory, &file) == 0 &&
                      (double)file.st_size <= host_memory_bytes();
    return safe ? file.st_size : 0;
}

static bool map_buffer(Buffers *buffers, Buffer *buffer, int memory)
{
    buffer->kind = BUFFER_ON_HOST;
    buffer->bytes = memory >= 0 ? safe_size(memory) : 0;
    const bool accepted = buffer->bytes > 0 && (!buffers->ledger || buffer_reserve(buffers, buffer));
    void *mapping =
        accepted ? mmap(NULL, (size_t)buffer->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0) : MAP_FAILED;
    const char mapped = (char)(mapping != MAP_FAILED);
    buffer->memory = mapped ? mapping : NULL;
    if (mapped)
        buffer_index(buffers, buffer);
    return send(buffer->connection, &mapped, 1, MSG_NOSIGNAL) == 1 && mapped;
}

static bool serve_first_packet(Buffers *buffers, Buffer *buffer)
{
    DeviceRequest request;
    int memory;
    if (!handover_receive(buffer->connection, &request, &memory))
        return false;
    buffer->name = request.name;
    const bool is_admitted =
        buffer->name.key == buffers->key && unadmitted_admit(buffers->admission->unadmitted, buffer->connection);
    if (memory < 0)
        return is_admitted && buffers->ledger &&
               (request.bytes ? device_buffer_grant(buffers, buffer, &request) : device_buffer_lend(buffers, buffer));
    const bool mapped = map_buffer(buffers, buffer, is_admitted ? memory : -1);
    close(memory);
    return mapped;
}

static bool pin_once(Buffers *buffers, Buffer *buffer)
{
    return !atomic_exchange(&buffer->pin_tried, true) &&
           (buffer->pinned = platform_pin(buffers->store->platform, buffer->memory, (size_t)buffer->bytes));
}

static bool serve_chunk(Buffers *buffers, Buffer *buffer)
{
    if (pin_once(buffers, buffer))
        buffer->refund_later = true;
    return inbound_serve_shared_chunk(buffer->connection, buffers->store, buffer->memory, buffer->bytes);
}

/* A connection's first message carries the buffer, and later ones name chunks in it. Its end drops the buffer. */
static void serve_connection(Buffers *buffers, Buffer *buffer, bool has_ended)
{
    const bool is_new = buffer->kind == BUFFER_AWAITED;
    bool keeps = !has_ended && (is_new || (buffer->kind == BUFFER_ON_HOST && serve_chunk(buffers, buffer)));
    pthread_mutex_lock(&buffers->lock);
    keeps = keeps && (!is_new || serve_first_packet(buffers, buffer)) &&
            buffer_table_watch(buffers, EPOLL_CTL_MOD, buffer->connection, buffer);
    if (!keeps)
        buffer_drop(buffers, buffer);
    pthread_mutex_unlock(&buffers->lock);
    if (!keeps)
        buffer_table_sweep(buffers, false);
}

/* A client with a key may be any user of this host, so only the secret from the welcome identifies it. */
static bool may_connect(const Admission *admission, int connection)
{
    struct ucred peer;
    return !admission_is_local(admission) ||
           (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            admission_local_user(admission, peer.uid));
}

static void accept_connection(Buffers *buffers)
{
    const int connection = accept4(buffers->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection < 0) {
        usleep(10000); /* out of descriptors: the listener stays readable */
        return;
    }
    Buffer *buffer = may_connect(buffers->admission, connection) ? calloc(1, sizeof *buffer) : NULL;
    if (!buffer) {
        close(connection);
        return;
    }
    buffer->connection = connection;
    unadmitted_add(buffers->admission->unadmitted, buffers, connection);
    pthread_mutex_lock(&buffers->lock);
    LIST_INSERT_HEAD(&buffers->connected, buffer, in_list);
    if (!buffer_table_watch(buffers, EPOLL_CTL_ADD, connection, buffer))
        buffer_drop(buffers, buffer);
    pthread_mutex_unlock(&buffers->lock);
}

static void *serve(void *argument)
{
    Buffers *buffers = argument;
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(buffers->events, &event, 1, -1) != 1)
            continue;
        if (event.data.ptr == &buffers->stop_signal)
            return NULL;
        if (event.data.ptr == &buffers->listener) {
            accept_connection(buffers);
            buffer_table_watch(buffers, EPOLL_CTL_MOD, buffers->listener, &buffers->listener);
        } else {
            serve_connection(buffers, event.data.ptr, event.events != EPOLLIN);
        }
    }
}

Status buffers_start(Store *store, Ledger *ledger, const Admission *admission, uint64_t instance, uint64_t key,
                     Buffers **out, Error *err)
{
    if (NEW_ARRAY(*out, 1, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    Buffers *buffers = *out;
    *buffers = (Buffers){.store = store,
                         .ledger = ledger,
                         .admission = admission,
                         .instance = instance,
                         .key = key,
                         .listener = handover_listen(instance, store->rank),
                         .stop_signal = eventfd(0, EFD_CLOEXEC),
                         .events = epoll_create1(EPOLL_CLOEXEC),
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    struct epoll_event stop = {.events = EPOLLIN, .data.ptr = &buffers->stop_signal};
    bool ok = buffer_table_watch(buffers, EPOLL_CTL_ADD, buffers->listener, &buffers->listener) &&
              epoll_ctl(buffers->events, EPOLL_CTL_ADD, buffers->stop_signal, &stop) == 0;
    while (ok && buffers->started < BUFFER_THREADS) {
        ok = (errno = pthread_create(&buffers->threads[buffers->started], NULL, serve, buffers)) == 0;
        buffers->started += ok;
    }
    return ok ? STATUS_OK : fail(err, STATUS_INTERNAL, "cannot listen for shared buffers: %m");
}

void buffers_stop(Buffers **buffers)
{
    Buffers *self = *buffers;
    if (!self)
        return;
    eventfd_write(self->stop_signal, 1);
    while (self->started > 0)
        pthread_join(self->threads[--self->started], NULL);
    while (!LIST_EMPTY(&self->connected))
        buffer_drop(self, LIST_FIRST(&self->connected));
    buffers_sweep(self);
    close(self->listener);
    close(self->stop_signal);
    close(self->events);
    free(self);
    *buffers = NULL;
}

void buffers_add_owner(Buffers *buffers, BufferOwner *owner)
{
    owner->gpu_rank = -1;
    pthread_mutex_lock(&buffers->lock);
    hash_insert(&buffers->owners, &owner->by_id, owner->id);
    pthread_mutex_unlock(&buffers->lock);
}

void buffers_remove_owner(Buffers *buffers, BufferOwner *owner)
{
    pthread_mutex_lock(&buffers->lock);
    hash_remove(&buffers->owners, &owner->by_id);
    pthread_mutex_unlock(&buffers->lock);
}

/* The thread then sees the connections close, and drops the buffers. */
bool buffers_evict(Buffers *buffers, uint64_t owner)
{
    bool any = false;
    pthread_mutex_lock(&buffers->lock);
    HASH_FOREACH (buffer, &buffers->by_owner, owner, Buffer, by_owner) {
        shutdown(buffer->connection, SHUT_RDWR);
        any = true;
    }
    pthread_mutex_unlock(&buffers->lock);
    return any;
}

void buffers_sweep(Buffers *buffers) { buffer_table_sweep(buffers, true); }

Status buffers_find(Buffers *buffers, const Part *part, int64_t bytes, bool pin, PartMemory *found, Error *err)
{
    const bool on_gpu = part->place == KD__PLACE__DEVICE_BUFFER;
    pthread_mutex_lock(&buffers->lock);
    Buffer *buffer = buffer_by_name(buffers, part->owner, part->buffer);
    if (buffer)
        buffer->found = true;
    pthread_mutex_unlock(&buffers->lock);
    if (!buffer && on_gpu && !buffers->ledger && device_buffer_borrow(buffers, part, &buffer, err) != STATUS_OK)
        return err->status;
    if (!buffer || on_gpu == (buffer->kind == BUFFER_ON_HOST))
        return fail(err, STATUS_BAD_INPUT, "this client has no %s buffer %" PRIu64, on_gpu ? "device" : "shared",
                    part->buffer);
    if (part->offset > buffer->bytes - bytes)
        return fail(err, STATUS_BAD_INPUT,
                    "%" PRId64 " bytes at %" PRId64 " lie outside a shared buffer of %" PRId64 " bytes", bytes,
                    part->offset, buffer->bytes);
    if (pin && !on_gpu)
        pin_once(buffers, buffer);
    const char *own_gpu = platform_bus_id(buffers->store->platform, buffers->store->rank);
    *found = (PartMemory){buffer->memory + part->offset, on_gpu && strcmp(buffer->grant.bus_id, own_gpu) == 0};
    return STATUS_OK;
}
