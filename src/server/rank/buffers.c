#include "src/server/rank/buffers.h"

#include "proto/handover.h"
#include "src/server/monitor/log.h"
#include "src/server/queue/host.h"
#include "src/server/rank/device_memory.h"
#include "src/server/rank/inbound.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { THREADS = 4 }; /* enough to keep a GPU's link busy */

static const double BORROWING_SECONDS = 10;

/* Another rank borrows a device buffer when a job first needs it, over a connection to rank 0. When the client's
 * connection ends, rank 0 shuts its half of each loan's, and frees the memory once the borrowers have closed theirs. */
typedef enum { BUFFER_AWAITED, BUFFER_ON_HOST, BUFFER_ON_GPU, BUFFER_LOAN, BUFFER_BORROWED } BufferKind;

typedef struct Buffer Buffer;
typedef LIST_HEAD(, Buffer) BufferList;

struct Buffer {
    LIST_ENTRY(Buffer) in_list;
    HashNode by_name, by_owner; /* while it is mapped; while it is also connected */
    int connection;             /* closed once it is dropped */
    BufferKind kind;
    Handover name;
    char *memory;
    int64_t bytes;
    Account *account; /* that it is charged to, or NULL */
    atomic_bool pin_tried;
    bool found, pinned;
    atomic_bool refund_later; /* a chunk has pinned it; a client could repeat that without end during another's job */

    DeviceGrant grant;
    int holder; /* the rank whose GPU it is charged to */
    bool has_ended;
    BufferList loans;
    LIST_ENTRY(Buffer) in_loans;
    Buffer *lent;
};

struct Buffers {
    Store *store;
    Ledger *ledger; /* or NULL */
    const Admission *admission;
    uint64_t instance, key;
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
    if (buffer->kind == BUFFER_ON_GPU)
        ledger_hold_on_gpu(buffers->ledger, buffer->account, bytes, buffer->holder);
    else
        ledger_hold(buffers->ledger, buffer->account, bytes, RANK_0, false);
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

static bool fits(const Buffers *buffers, const Account *account, const Buffer *buffer, Error *err)
{
    double need[MEMORY_KINDS] = {0};
    need[buffer->kind == BUFFER_ON_GPU ? MEMORY_GPU : MEMORY_HOST] = (double)buffer->bytes;
    return ledger_check(buffers->ledger, account, need, (RankSpan){buffer->holder, buffer->holder + 1}, true, err) ==
           STATUS_OK;
}

/* Charges the full size, even for untouched pages: a job may touch them all, and pinning does. */
static bool reserve(const Buffers *buffers, Buffer *buffer)
{
    const BufferOwner *owner = HASH_FIND(&buffers->owners, buffer->name.owner, BufferOwner, by_id);
    Error err;
    if (!owner)
        return false;
    if (!fits(buffers, owner->account, buffer, &err))
        refund_ended(buffers, owner->id);
    if (!fits(buffers, owner->account, buffer, &err)) {
        log_line("a buffer of %s is not shared: %s", owner->account->user, err.message);
        return false;
    }
    buffer->account = owner->account;
    charge(buffers, buffer, buffer->bytes);
    return true;
}

static void index_buffer(Buffers *buffers, Buffer *buffer)
{
    hash_insert(&buffers->by_name, &buffer->by_name, name_key(buffer->name.owner, buffer->name.buffer));
    hash_insert(&buffers->by_owner, &buffer->by_owner, buffer->name.owner);
}

static Buffer *find_by_name(const Buffers *buffers, uint64_t owner, uint64_t name)
{
    Buffer *buffer = NULL;
    HASH_FOREACH (each, &buffers->by_name, name_key(owner, name), Buffer, by_name)
        if (each->name.owner == owner)
            buffer = each;
    return buffer;
}

static bool map_buffer(Buffers *buffers, Buffer *buffer, int memory)
{
    buffer->kind = BUFFER_ON_HOST;
    buffer->bytes = memory >= 0 ? safe_size(memory) : 0;
    const bool accepted = buffer->bytes > 0 && (!buffers->ledger || reserve(buffers, buffer));
    void *mapping =
        accepted ? mmap(NULL, (size_t)buffer->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0) : MAP_FAILED;
    const char mapped = (char)(mapping != MAP_FAILED);
    buffer->memory = mapped ? mapping : NULL;
    if (mapped)
        index_buffer(buffers, buffer);
    return send(buffer->connection, &mapped, 1, MSG_NOSIGNAL) == 1 && mapped;
}

static bool send_grant(const Buffer *to, const DeviceGrant *grant)
{
    return send(to->connection, grant, sizeof *grant, MSG_NOSIGNAL) == sizeof *grant;
}

/* Releases the lock while it calls the GPU's driver, which may take long. */
static bool grant_buffer(Buffers *buffers, Buffer *buffer, const DeviceRequest *request)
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
    if (!reserve(buffers, buffer))
        return false;
    buffer->refund_later = true;
    pthread_mutex_unlock(&buffers->lock);
    const Status rc = device_memory_allocate(&buffer->grant, &buffer->memory, &err);
    pthread_mutex_lock(&buffers->lock);
    if (rc != STATUS_OK)
        log_line("a buffer of %s is not shared: %s", buffer->account->user, err.message);
    if (rc != STATUS_OK || !hash_find(&buffers->owners, buffer->name.owner))
        return false;
    index_buffer(buffers, buffer);
    return send_grant(buffer, &buffer->grant);
}

static bool peer_is_own_user(int connection)
{
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

static bool lend_buffer(const Buffers *buffers, Buffer *loan)
{
    Buffer *buffer = find_by_name(buffers, loan->name.owner, loan->name.buffer);
    if (!buffer || buffer->kind != BUFFER_ON_GPU || buffer->has_ended || !peer_is_own_user(loan->connection))
        return false;
    loan->kind = BUFFER_LOAN;
    loan->lent = buffer;
    LIST_INSERT_HEAD(&buffer->loans, loan, in_loans);
    return send_grant(loan, &buffer->grant);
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
               (request.bytes ? grant_buffer(buffers, buffer, &request) : lend_buffer(buffers, buffer));
    const bool mapped = map_buffer(buffers, buffer, is_admitted ? memory : -1);
    close(memory);
    return mapped;
}

static void buffer_free(const Buffers *buffers, Buffer *buffer)
{
    if (buffer->pinned)
        platform_unpin(buffers->store->platform, buffer->memory);
    if (buffer->memory && buffer->kind == BUFFER_ON_HOST)
        munmap(buffer->memory, (size_t)buffer->bytes);
    else if (buffer->memory && buffer->kind == BUFFER_ON_GPU)
        device_memory_free(buffer->memory);
    else if (buffer->memory)
        device_memory_close(buffer->memory);
    if (buffer->kind == BUFFER_BORROWED)
        close(buffer->connection);
    refund(buffers, buffer);
    free(buffer);
}

static void unlist(Buffers *buffers, Buffer *buffer)
{
    LIST_REMOVE(buffer, in_list);
    hash_remove(&buffers->by_name, &buffer->by_name);
}

static void leave_to_sweep(Buffers *buffers, Buffer *buffer)
{
    if (!buffer->has_ended || !LIST_EMPTY(&buffer->loans))
        return;
    LIST_INSERT_HEAD(&buffers->dropped, buffer, in_list);
    buffers->has_dropped = true;
}

/* Refunds host memory at once, so that a replacement fits. Unmaps a buffer that no job has used without waiting for a
 * sweep, or such buffers could pile up during a long job. */
static void drop(Buffers *buffers, Buffer *buffer)
{
    epoll_ctl(buffers->events, EPOLL_CTL_DEL, buffer->connection, NULL);
    unadmitted_forget(buffers->admission->unadmitted, buffers, buffer->connection);
    if (buffer->kind != BUFFER_BORROWED)
        close(buffer->connection);
    hash_remove(&buffers->by_owner, &buffer->by_owner);
    if (!buffer->refund_later)
        refund(buffers, buffer);
    if (buffer->lent) {
        LIST_REMOVE(buffer, in_loans);
        leave_to_sweep(buffers, buffer->lent);
    }
    if (!buffer->memory || (buffer->kind == BUFFER_ON_HOST && !buffer->found && !buffer->pinned)) {
        unlist(buffers, buffer);
        buffer_free(buffers, buffer);
        return;
    }
    const Buffer *loan;
    LIST_FOREACH (loan, &buffer->loans, in_loans)
        shutdown(loan->connection, SHUT_WR);
    buffer->has_ended = true;
    LIST_REMOVE(buffer, in_list);
    leave_to_sweep(buffers, buffer);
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
    const bool is_new = buffer->kind == BUFFER_AWAITED;
    bool keeps = !has_ended && (is_new || (buffer->kind == BUFFER_ON_HOST && serve_chunk(buffers, buffer)));
    pthread_mutex_lock(&buffers->lock);
    keeps = keeps && (!is_new || serve_first_packet(buffers, buffer));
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
                         .instance = instance,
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

/* Leaves `*out` NULL if rank 0 has no such buffer. */
static Status borrow_buffer(Buffers *buffers, const Part *part, Buffer **out, Error *err)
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
    hash_insert(&buffers->by_name, &buffer->by_name, name_key(part->owner, part->buffer));
    if (!watch(buffers, EPOLL_CTL_ADD, buffer->connection, buffer))
        drop(buffers, buffer);
    pthread_mutex_unlock(&buffers->lock);
    *out = buffer;
    return STATUS_OK;
done:
    buffer_free(buffers, buffer);
    return rc;
}

Status buffers_find(Buffers *buffers, const Part *part, int64_t bytes, bool pin, PartMemory *found, Error *err)
{
    const bool on_gpu = part->place == KD__PLACE__DEVICE_BUFFER;
    pthread_mutex_lock(&buffers->lock);
    Buffer *buffer = find_by_name(buffers, part->owner, part->buffer);
    if (buffer)
        buffer->found = true;
    pthread_mutex_unlock(&buffers->lock);
    if (!buffer && on_gpu && !buffers->ledger && borrow_buffer(buffers, part, &buffer, err) != STATUS_OK)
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
