#include "src/server/queue/queue.h"

#include "src/server/queue/deadline.h"

#include <inttypes.h>
#include <math.h>
#include <sys/eventfd.h>
#include <unistd.h>

Status task_check_need(Ledger *ledger, const Task *task, double more, bool beside_held, Error *err)
{
    const Need *need = &task->need;
    double bytes[MEMORY_KINDS] = {[MEMORY_HOST] = need->host_bytes + more};
    bytes[task->order->on_gpu ? MEMORY_GPU : MEMORY_HOST] += need->device_bytes;
    const Status rc = ledger_check(ledger, task->account, bytes, need_ranks(need, task->order), beside_held, err);
    const MatrixShape *shape = &task->order->shape;
    if (rc == STATUS_OK || !shape->entries)
        return rc;
    const Error cause = *err;
    return fail(err, rc, "%s; the matrix has %" PRId64 " rows and %" PRId64 " entries", cause.message, shape->rows,
                shape->entries);
}

void task_list_append(TaskList *list, Task *task)
{
    task->next = NULL;
    *(list->first ? &list->last->next : &list->first) = task;
    list->last = task;
}

Task *task_list_take_first(TaskList *list)
{
    Task *task = list->first;
    if (task)
        list->first = task->next;
    return task;
}

static bool take_out(TaskList *list, const Task *task)
{
    Task *previous = NULL, **link = &list->first;
    while (*link && *link != task) {
        previous = *link;
        link = &previous->next;
    }
    if (!*link)
        return false;
    *link = task->next;
    if (list->last == task)
        list->last = previous;
    return true;
}

/* A release comes first, so that nobody is refused memory that is about to be free; but not before its own user's
 * earlier tasks, which may need the matrix. */
static bool may_go_first(const Queue *queue, const Task *task)
{
    if (task->order->kind != ORDER_RELEASE && task->order->kind != ORDER_EVICT)
        return false;
    for (const Task *earlier = queue->waiting.first; earlier; earlier = earlier->next)
        if (earlier->account == task->account && !earlier->goes_first)
            return false;
    return true;
}

static double place_in_line(const Task *task)
{
    if (!task->account)
        return INFINITY;
    return task->goes_first ? -1 : task->account->served;
}

static Task *next_in_line(const Queue *queue)
{
    Task *best = queue->waiting.first;
    for (Task *task = best; task; task = task->next)
        if (place_in_line(task) < place_in_line(best))
            best = task;
    return best;
}

Status queue_init(Queue *queue, Error *err)
{
    *queue = (Queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                     .finished_signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    return queue->finished_signal < 0 ? fail(err, STATUS_INTERNAL, "cannot create the queue: %m") : STATUS_OK;
}

void queue_destroy(Queue *queue) { close(queue->finished_signal); }

void queue_add(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    if (task->account)
        task->account->served = fmax(task->account->served, queue->served);
    task->goes_first = may_go_first(queue, task);
    task_list_append(&queue->waiting, task);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
}

bool queue_withdraw(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    const bool found = take_out(&queue->waiting, task);
    pthread_mutex_unlock(&queue->lock);
    return found;
}

Task *queue_take_finished(Queue *queue)
{
    eventfd_t count;
    pthread_mutex_lock(&queue->lock);
    Task *task = task_list_take_first(&queue->finished);
    if (!queue->finished.first)
        eventfd_read(queue->finished_signal, &count);
    pthread_mutex_unlock(&queue->lock);
    return task;
}

static const char *activity_of(const Task *task)
{
    if (!task)
        return "idle";
    switch (task->order->kind) {
    case ORDER_RUN: return job_kind_name(task->order->job);
    case ORDER_RELEASE:
    case ORDER_EVICT: return "release";
    case ORDER_STOP: return "stop";
    default: return "transfer";
    }
}

int64_t queue_describe(Queue *queue, const char **activity)
{
    int64_t jobs = 0;
    pthread_mutex_lock(&queue->lock);
    for (const Task *task = queue->waiting.first; task; task = task->next)
        jobs += task->order->kind == ORDER_PREPARE || task->order->kind == ORDER_RUN;
    *activity = activity_of(queue->running ? queue->running : next_in_line(queue));
    pthread_mutex_unlock(&queue->lock);
    return jobs;
}

bool queue_waits_for(Queue *queue, int rank)
{
    pthread_mutex_lock(&queue->lock);
    const Order *order = queue->running ? queue->running->order : NULL;
    const bool waits = order && (rank < order->ranks || rank == order->chunk.rank);
    pthread_mutex_unlock(&queue->lock);
    return waits;
}

Task *queue_start_next(Queue *queue, double seconds)
{
    const struct timespec deadline = deadline_after(seconds);
    pthread_mutex_lock(&queue->lock);
    while (!queue->waiting.first &&
           pthread_cond_clockwait(&queue->filled, &queue->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    Task *task = queue->running = next_in_line(queue);
    if (task) {
        take_out(&queue->waiting, task);
        task->started = clock_seconds();
        if (isfinite(place_in_line(task)))
            queue->served = fmax(queue->served, place_in_line(task));
    }
    pthread_mutex_unlock(&queue->lock);
    return task;
}

void queue_finish(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    queue->running = NULL;
    task->seconds = clock_seconds() - task->started;
    task->started = 0;
    if (task->account)
        task->account->served += task->seconds;
    pthread_mutex_unlock(&queue->lock);
    queue_hand_back(queue, task);
}

void queue_hand_back(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    task_list_append(&queue->finished, task);
    pthread_mutex_unlock(&queue->lock);
    eventfd_write(queue->finished_signal, 1);
}
