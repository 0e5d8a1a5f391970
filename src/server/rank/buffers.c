#include "src/server/rank/buffers.h"

#include "proto/handover.h"
#include "src/server/monitor/log.h"
#include "src/server/queue/host.h"
#include "src/server/rank/inbound.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { THREADS = 4 }; /* enough to keep a GPU's link busy */

typedef struct Buffer Buffer;
struct Buffer {
    LIST_ENTRY(Buffer) in_list;
    HashNode by_name, by_owner; /* while it is mapped; while it is also connected */
    int connection;             /* closed once it is dropped */
    Handover name;
    char *memory; /* NULL until the client has sent it */
    int64_t bytes;
    Account *account; /* that it is charged to, or NULL */
    atomic_bool pin_tried;
    bool found, pinned;
    atomic_bool refund_later; /* a chunk has pinned it; a client could repeat that without end during another's job */
};

typedef LIST_HEAD(, Buffer) BufferList;

struct Buffers {
    Store *store;
    Ledger *ledger; /* or NULL */
    const Admission *admission;
    uint64_t key;
    int listener, stop_signal, events;
    pthread_t threads[THREADS];
    int started;
    pthread_mutex_t lock;
    BufferList connected, dropped;
    HashIndex by_name, by_owner, owners;
    atomic_bool has_dropped;
};

/* An owner's id is random, so sums rarely coincide. */
static uint64_t name_key(uint64_t owner, uint64_t buffer) { return owner + buffer; }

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

static void charge(const Buffers *buffers, const Buffer *buffer, int64_t bytes)
{
    ledger_charge(buffers->ledger, buffer->account, &(Usage){.bytes[MEMORY_HOST] = bytes}, 1);
}

static void refund(const Buffers *buffers, Buffer *buffer)
{
    if (buffer->account)
        charge(buffers, buffer, -buffer->bytes);
    buffer->account = NULL;
}

/* A client may replace a buffer before another thread has seen the old one's connection end. */
static void refund_ended(const Buffers *buffers, uint64_t owner)
{
    HASH_FOREACH (buffer, &buffers->by_owner, owner, Buffer, by_owner)
        if (!buffer->refund_later && poll(&(struct pollfd){buffer->connection, POLLRDHUP, 0}, 1, 0) == 1)
            refund(buffers, buffer);
}

static bool fits(const Buffers *buffers, const Account *account, int64_t bytes, Error *err)
{
    const double need[MEMORY_KINDS] = {[MEMORY_HOST] = (double)bytes};
    return ledger_check(buffers->ledger, account, need, (RankSpan){0, 1}, true, err) == STATUS_OK;
}

/* Charges the full size, even for untouched pages: a job may touch them all, and pinning does. */
static bool reserve(const Buffers *buffers, Buffer *buffer)
{
    const BufferOwner *owner = HASH_FIND(&buffers->owners, buffer->name.owner, BufferOwner, by_id);
    Error err;
    if (!owner)
        return false;
    if (!fits(buffers, owner->account, buffer->bytes, &err))
        refund_ended(buffers, owner->id);
    if (!fits(buffers, owner->account, buffer->bytes, &err)) {
        log_line("a buffer of %s is not shared: %s", owner->account->user, err.message);
        return false;
    }
    buffer->account = owner->account;
    charge(buffers, buffer, buffer->bytes);
    return true;
}

static bool map_buffer(Buffers *buffers, Buffer *buffer)
{
    const int memory = handover_receive(buffer->connection, &buffer->name);
    if (memory < 0)
        return false;
    const bool is_admitted =
        buffer->name.key == buffers->key && unadmitted_admit(buffers->admission->unadmitted, buffer->connection);
    buffer->bytes = is_admitted ? safe_size(memory) : 0;
    const bool accepted = buffer->bytes > 0 && (!buffers->ledger || reserve(buffers, buffer));
    void *mapping =
        accepted ? mmap(NULL, (size_t)buffer->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0) : MAP_FAILED;
    close(memory);
    const char mapped = (char)(mapping != MAP_FAILED);
    buffer->memory = mapped ? mapping : NULL;
    if (mapped) {
        hash_insert(&buffers->by_name, &buffer->by_name, name_key(buffer->name.owner, buffer->name.buffer));
        hash_insert(&buffers->by_owner, &buffer->by_owner, buffer->name.owner);
    }
    return send(buffer->connection, &mapped, 1, MSG_NOSIGNAL) == 1 && mapped;
}

static void buffer_free(const Buffers *buffers, Buffer *buffer)
{
    if (buffer->pinned)
        platform_unpin(buffers->store->platform, buffer->memory);
    if (buffer->memory)
        munmap(buffer->memory, (size_t)buffer->bytes);
    refund(buffers, buffer);
    free(buffer);
}

static void unlist(Buffers *buffers, Buffer *buffer)
{
    LIST_REMOVE(buffer, in_list);
    hash_remove(&buffers->by_name, &buffer->by_name);
}

/* Refunds the memory at once, so that a replacement fits. Unmaps a buffer that no job has used without waiting for a
 * sweep, or such buffers could pile up during a long job. */
static void drop(Buffers *buffers, Buffer *buffer)
{
    epoll_ctl(buffers->events, EPOLL_CTL_DEL, buffer->connection, NULL);
    unadmitted_forget(buffers->admission->unadmitted, buffers, buffer->connection);
    close(buffer->connection);
    hash_remove(&buffers->by_owner, &buffer->by_owner);
    if (!buffer->refund_later)
        refund(buffers, buffer);
    if (!buffer->found && !buffer->pinned) {
        unlist(buffers, buffer);
        buffer_free(buffers, buffer);
        return;
    }
    LIST_REMOVE(buffer, in_list);
    LIST_INSERT_HEAD(&buffers->dropped, buffer, in_list);
    buffers->has_dropped = true;
}

/* An event disarms its descriptor, so one thread at a time serves each. */
static bool watch(const Buffers *buffers, int operation, int descriptor, void *tag)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLRDHUP | EPOLLONESHOT, .data.ptr = tag};
    return epoll_ctl(buffers->events, operation, descriptor, &event) == 0;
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
    const bool is_new = !buffer->memory;
    bool keeps = !has_ended && (is_new || serve_chunk(buffers, buffer));
    pthread_mutex_lock(&buffers->lock);
    keeps = keeps && (!is_new || map_buffer(buffers, buffer));
    if (!keeps || !watch(buffers, EPOLL_CTL_MOD, buffer->connection, buffer))
        drop(buffers, buffer);
    pthread_mutex_unlock(&buffers->lock);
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
    if (!watch(buffers, EPOLL_CTL_ADD, connection, buffer))
        drop(buffers, buffer);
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
            watch(buffers, EPOLL_CTL_MOD, buffers->listener, &buffers->listener);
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
                         .key = key,
                         .listener = handover_listen(instance, store->rank),
                         .stop_signal = eventfd(0, EFD_CLOEXEC),
                         .events = epoll_create1(EPOLL_CLOEXEC),
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    struct epoll_event stop = {.events = EPOLLIN, .data.ptr = &buffers->stop_signal};
    bool ok = watch(buffers, EPOLL_CTL_ADD, buffers->listener, &buffers->listener) &&
              epoll_ctl(buffers->events, EPOLL_CTL_ADD, buffers->stop_signal, &stop) == 0;
    while (ok && buffers->started < THREADS) {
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
        drop(self, LIST_FIRST(&self->connected));
    buffers_sweep(self);
    close(self->listener);
    close(self->stop_signal);
    close(self->events);
    free(self);
    *buffers = NULL;
}

void buffers_add_owner(Buffers *buffers, BufferOwner *owner)
{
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

void buffers_sweep(Buffers *buffers)
{
    if (!atomic_exchange(&buffers->has_dropped, false))
        return;
    for (;;) {
        pthread_mutex_lock(&buffers->lock);
        Buffer *buffer = LIST_FIRST(&buffers->dropped);
        if (buffer)
            unlist(buffers, buffer);
        pthread_mutex_unlock(&buffers->lock);
        if (!buffer)
            return;
        buffer_free(buffers, buffer);
    }
}

Status buffers_find(Buffers *buffers, const Part *part, int64_t bytes, bool pin, char **memory, Error *err)
{
    pthread_mutex_lock(&buffers->lock);
    Buffer *buffer = NULL;
    HASH_FOREACH (each, &buffers->by_name, name_key(part->owner, part->buffer), Buffer, by_name)
        if (each->name.owner == part->owner)
            buffer = each;
    if (buffer)
        buffer->found = true;
    pthread_mutex_unlock(&buffers->lock);
    if (!buffer)
        return fail(err, STATUS_BAD_INPUT, "this client has no shared buffer %" PRIu64, part->buffer);
    if (part->offset > buffer->bytes - bytes)
        return fail(err, STATUS_BAD_INPUT,
                    "%" PRId64 " bytes at %" PRId64 " lie outside a shared buffer of %" PRId64 " bytes", bytes,
                    part->offset, buffer->bytes);
    if (pin)
        pin_once(buffers, buffer);
    *memory = buffer->memory + part->offset;
    return STATUS_OK;
}
