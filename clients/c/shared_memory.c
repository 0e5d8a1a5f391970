#include "clients/c/shared_memory.h"

#include "clients/c/now.h"
#include "proto/handover.h"

#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

static void buffer_unshare(kd_buffer *buffer)
{
    while (buffer->connection_count > 0) {
        const int connection = buffer->connections[--buffer->connection_count];
        shutdown(connection, SHUT_RDWR); /* a forked child may hold a copy */
        close(connection);
    }
}

static bool is_accepted(int connection, double deadline, const atomic_bool *stop)
{
    struct pollfd readable = {connection, POLLIN, 0};
    char mapped = 0;
    while (poll(&readable, 1, milliseconds_until(deadline, 20)) != 1)
        if (now() > deadline || (stop && *stop))
            return false;
    return recv(connection, &mapped, 1, 0) == 1 && mapped;
}

/* Where a rank is on another host, any user of this one could listen under its name. */
static bool peer_is_daemon(const Kd__Welcome *welcome, int connection)
{
    struct ucred peer;
    return welcome->shared_case != KD__WELCOME__SHARED_DAEMON_UID ||
           (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.uid == welcome->daemon_uid);
}

static bool share_with_ranks(kd_buffer *buffer, int memory, double deadline, const atomic_bool *stop)
{
    const Kd__Welcome *welcome = buffer->client->greeting->welcome;
    for (int rank = 0; rank < welcome->ranks; rank++) {
        const int connection = handover_connect(welcome->instance, rank);
        if (connection < 0)
            return false;
        buffer->connections[buffer->connection_count++] = connection;
        if (!peer_is_daemon(welcome, connection) ||
            !handover_send(connection, (Handover){welcome->buffer_key, welcome->buffer_owner, buffer->id}, memory) ||
            !is_accepted(connection, deadline, stop))
            return false;
    }
    return true;
}

/* The seals assure the daemon that the file cannot shrink under its mapping. */
static bool buffer_map(kd_buffer *buffer, const char *name, double seconds, const atomic_bool *stop, Fault *fault)
{
    const double host_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if ((double)buffer->bytes > host_bytes)
        return refuse(fault, MEMORY, "a buffer of %zu bytes is larger than this host's memory", buffer->bytes);
    const int memory = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const bool mapped =
        memory >= 0 && ftruncate(memory, (off_t)buffer->bytes) == 0 &&
        fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        (buffer->memory = mmap(NULL, buffer->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)) != MAP_FAILED;
    if (!mapped)
        fault_set(fault, KD__STATUS__MEMORY, "cannot make a buffer of %zu bytes: %m", buffer->bytes);
    else if (!share_with_ranks(buffer, memory, now() + seconds, stop))
        buffer_unshare(buffer);
    if (memory >= 0)
        close(memory);
    return mapped;
}

static kd_buffer *new_record(kd_client *client, size_t bytes, Fault *fault)
{
    kd_buffer *buffer = malloc(sizeof *buffer + sizeof(int) * (size_t)client->greeting->welcome->ranks);
    if (!buffer) {
        fault_set(fault, KD__STATUS__MEMORY, "out of memory for a buffer");
        return NULL;
    }
    *buffer = (kd_buffer){client, .id = wire_secret(), .bytes = MAX(bytes, 1)};
    TAILQ_INIT(&buffer->arrays);
    return buffer;
}

kd_buffer *buffer_new(kd_client *client, const char *name, size_t bytes, double seconds, const atomic_bool *stop,
                      Fault *fault)
{
    kd_buffer *buffer = new_record(client, bytes, fault);
    if (buffer && buffer_map(buffer, name, seconds, stop, fault))
        return buffer;
    free(buffer);
    return NULL;
}

static bool map_grant(kd_buffer *buffer)
{
    const kd_client *client = buffer->client;
    const Kd__Welcome *welcome = client->greeting->welcome;
    const int connection = strcmp(welcome->boot_id, host_boot_id()) == 0 ? handover_connect(welcome->instance, 0) : -1;
    DeviceRequest request = {{welcome->buffer_key, welcome->buffer_owner, buffer->id}, (int64_t)buffer->bytes, ""};
    DeviceGrant grant;
    if (connection < 0)
        return false;
    buffer->connections[buffer->connection_count++] = connection;
    memcpy(request.bus_id, buffer->gpu.bus_id, sizeof request.bus_id);
    return peer_is_daemon(welcome, connection) &&
           handover_ask(connection, &request, MIN(client->settings.timeout, client->settings.silence_timeout),
                        &grant) &&
           gpu_map(&buffer->gpu, &grant, &buffer->memory);
}

kd_buffer *buffer_new_on_gpu(kd_client *client, size_t bytes, bool or_private, Fault *fault)
{
    kd_buffer *buffer = new_record(client, bytes, fault);
    if (!buffer)
        return NULL;
    buffer->gpu = client->gpu;
    if ((buffer->is_granted = map_grant(buffer)))
        return buffer;
    buffer_unshare(buffer);
    if (or_private && gpu_allocate(&buffer->gpu, buffer->bytes, &buffer->memory, fault))
        return buffer;
    free(buffer);
    return NULL;
}

/* The daemon frees its memory when the connection ends, so that comes last. */
void buffer_free(kd_buffer **buffer)
{
    kd_buffer *self = *buffer;
    if (!self)
        return;
    if (self->is_granted)
        gpu_unmap(&self->gpu, self->memory);
    else if (self->gpu.is_open)
        gpu_free(&self->gpu, self->memory);
    else
        munmap(self->memory, self->bytes);
    buffer_unshare(self);
    free(self);
    *buffer = NULL;
}

/* Buffers that overlap are equal. */
static int by_address(const void *left, const void *right)
{
    const kd_buffer *a = left, *b = right;
    return ((uintptr_t)a->memory >= (uintptr_t)b->memory + b->bytes) -
           ((uintptr_t)b->memory >= (uintptr_t)a->memory + a->bytes);
}

bool buffers_add(kd_client *client, kd_buffer *buffer) { return tsearch(buffer, &client->buffers, by_address); }

void buffers_remove(kd_client *client, const kd_buffer *buffer) { tdelete(buffer, &client->buffers, by_address); }

static kd_buffer *buffer_at(const kd_client *client, const Array *array)
{
    kd_buffer *const *found = tfind(&(kd_buffer){.memory = array->data, .bytes = 1}, &client->buffers, by_address);
    return found ? *found : NULL;
}

void buffers_attach_arrays(kd_request *request)
{
    for (Array *array = request->arrays; array < request->arrays + WIRE_ROLES; array++) {
        array->request = request;
        if (array->data && (array->buffer = buffer_at(request->client, array)))
            TAILQ_INSERT_TAIL(&array->buffer->arrays, array, in_buffer);
    }
}

void buffers_detach_arrays(kd_request *request)
{
    for (Array *array = request->arrays; array < request->arrays + WIRE_ROLES; array++) {
        if (array->buffer)
            TAILQ_REMOVE(&array->buffer->arrays, array, in_buffer);
        array->buffer = NULL;
    }
}

static const kd_buffer *holder_of(const Array *array) { return array->callers_data ? array->staged_in : array->buffer; }

bool array_is_shared(const Array *array)
{
    const kd_buffer *buffer = holder_of(array);
    return buffer && buffer->connection_count > 0 && array_is_plain(array) &&
           (size_t)array_bytes(array) <= buffer->bytes - (size_t)(array->data - buffer->memory);
}

bool buffers_place(Array *array)
{
    const kd_buffer *buffer = holder_of(array);
    if (!array_is_shared(array))
        return false;
    array->wire.place = buffer->gpu.is_open ? KD__PLACE__DEVICE_BUFFER : KD__PLACE__BUFFER;
    array->wire.buffer = buffer->id;
    array->wire.offset = array->data - buffer->memory;
    return true;
}

/* The ranks may keep their mappings until their job ends, so the array's pages are replaced by a private copy. */
void buffers_reclaim(const Array *array)
{
    kd_buffer *buffer = array->wire.place == KD__PLACE__BUFFER ? array->buffer : NULL;
    if (!buffer)
        return;
    const size_t skew = (size_t)(array->wire.offset % sysconf(_SC_PAGESIZE));
    const size_t bytes = roundup(skew + (size_t)array_bytes(array), (size_t)sysconf(_SC_PAGESIZE));
    char *pages = array->data - skew;
    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    buffer_unshare(buffer);
    if (copy != MAP_FAILED &&
        mremap(memcpy(copy, pages, bytes), bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages) == MAP_FAILED)
        munmap(copy, bytes);
}

static void detach(void *node)
{
    kd_buffer *buffer = node;
    buffer_unshare(buffer);
    buffer->client = NULL;
}

void buffers_detach(kd_client *client)
{
    tdestroy(client->buffers, detach);
    client->buffers = NULL;
}
