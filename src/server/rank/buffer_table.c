#include "src/server/rank/buffer_table.h"

#include "src/server/monitor/log.h"
#include "src/server/rank/device_memory.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* An owner's id is random, so sums rarely coincide. */
static uint64_t name_key(uint64_t owner, uint64_t buffer) { return owner + buffer; }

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

bool buffer_reserve(const Buffers *buffers, Buffer *buffer)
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

void buffer_index(Buffers *buffers, Buffer *buffer)
{
    hash_insert(&buffers->by_name, &buffer->by_name, name_key(buffer->name.owner, buffer->name.buffer));
    hash_insert(&buffers->by_owner, &buffer->by_owner, buffer->name.owner);
}

Buffer *buffer_by_name(const Buffers *buffers, uint64_t owner, uint64_t name)
{
    Buffer *buffer = NULL;
    HASH_FOREACH (each, &buffers->by_name, name_key(owner, name), Buffer, by_name)
        if (each->name.owner == owner)
            buffer = each;
    return buffer;
}

void buffer_free(const Buffers *buffers, Buffer *buffer)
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
void buffer_drop(Buffers *buffers, Buffer *buffer)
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
bool buffer_table_watch(const Buffers *buffers, int operation, int descriptor, void *tag)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLRDHUP | EPOLLONESHOT, .data.ptr = tag};
    return epoll_ctl(buffers->events, operation, descriptor, &event) == 0;
}

/* Freeing waits for the GPU, so that must not be this rank's. Nor can it wait for the end of this rank's job: the
 * clients of other ranks would meanwhile fill their GPUs. */
static bool is_for_other_ranks(const Buffer *buffer)
{
    return buffer->kind == BUFFER_ON_GPU && buffer->holder != 0 && !buffer->found;
}

void buffer_table_sweep(Buffers *buffers, bool is_between_jobs)
{
    if (is_between_jobs && !atomic_exchange(&buffers->has_dropped, false))
        return;
    for (;;) {
        Buffer *buffer;
        pthread_mutex_lock(&buffers->lock);
        LIST_FOREACH (buffer, &buffers->dropped, in_list)
            if (is_between_jobs || is_for_other_ranks(buffer))
                break;
        if (buffer)
            unlist(buffers, buffer);
        pthread_mutex_unlock(&buffers->lock);
        if (!buffer)
            return;
        if (!is_between_jobs)
            device_memory_select(&buffer->grant);
        buffer_free(buffers, buffer);
    }
}
