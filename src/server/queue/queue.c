#include "src/server/queue/queue.h"

#include "src/server/queue/deadline.h"

#include <inttypes.h>
#include <math.h>
#include <sys/eventfd.h>
#include <unistd.h>

Status task_check_memory(Ledger *ledger, const Task *task, double more, bool count_held, Error *err)
{
    const MemoryNeed *need = &task->need;
    double bytes[MEMORY_KINDS] = {[MEMORY_HOST] = need->host_bytes + more};
    bytes[task->command->on_gpu ? MEMORY_GPU : MEMORY_HOST] += need->device_bytes;
    const Status rc = ledger_check(ledger, task->account, bytes, need_ranks(need, task->command), count_held, err);
    const MatrixShape *shape = &task->command->shape;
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

static bool task_list_remove(TaskList *list, const Task *task)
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

/* A release has priority, so that no job is refused memory that is about to be freed. But it must not overtake its own
 * user's tasks, which may need the matrix. */
static bool may_have_priority(const Queue *queue, const Task *task)
{
    if (task->command->kind != COMMAND_RELEASE && task->command->kind != COMMAND_EVICT)
        return false;
    for (const Task *earlier = queue->waiting.first; earlier; earlier = earlier->next)
        if (earlier->account == task->account && !earlier->has_priority)
            return false;
    return true;
}

static double priority_of(const Task *task)
{
    if (!task->account)
        return INFINITY;
    return task->has_priority ? -1 : task->account->served_seconds;
}

static Task *next_task(const Queue *queue)
{
    Task *best = queue->waiting.first;
    for (Task *task = best; task; task = task->next)
        if (priority_of(task) < priority_of(best))
            best = task;
    return best;
}

Status queue_init(Queue *queue, Error *err)
{
    *queue = (Queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                     .finished_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    return queue->finished_event < 0 ? fail(err, STATUS_INTERNAL, "cannot create the queue: %m") : STATUS_OK;
}

void queue_destroy(Queue *queue) { close(queue->finished_event); }

void queue_add(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    if (task->account)
        task->account->served_seconds = fmax(task->account->served_seconds, queue->served_seconds);
    task->has_priority = may_have_priority(queue, task);
    task_list_append(&queue->waiting, task);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
}

bool queue_withdraw(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    const bool found = task_list_remove(&queue->waiting, task);
    pthread_mutex_unlock(&queue->lock);
    return found;
}

Task *queue_take_finished(Queue *queue)
{
    eventfd_t count;
    pthread_mutex_lock(&queue->lock);
    Task *task = task_list_take_first(&queue->finished);
    if (!queue->finished.first)
        eventfd_read(queue->finished_event, &count);
    pthread_mutex_unlock(&queue->lock);
    return task;
}

static const char *activity_of(const Task *task)
{
    if (!task)
        return "idle";
    switch (task->command->kind) {
    case COMMAND_RUN: return job_kind_name(task->command->job);
    case COMMAND_RELEASE:
    case COMMAND_EVICT: return "release";
    case COMMAND_STOP: return "stop";
    default: return "transfer";
    }
}

int64_t queue_describe(Queue *queue, const char **activity)
{
    int64_t jobs = 0;
    pthread_mutex_lock(&queue->lock);
    for (const Task *task = queue->waiting.first; task; task = task->next)
        jobs += task->command->kind == COMMAND_PREPARE || task->command->kind == COMMAND_RUN;
    *activity = activity_of(queue->running ? queue->running : next_task(queue));
    pthread_mutex_unlock(&queue->lock);
    return jobs;
}

bool queue_waits_for(Queue *queue, int rank)
{
    pthread_mutex_lock(&queue->lock);
    const Command *command = queue->running ? queue->running->command : NULL;
    const bool waits = command && (rank < command->ranks || rank == command->chunk.rank);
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
    Task *task = queue->running = next_task(queue);
    if (task) {
        task_list_remove(&queue->waiting, task);
        task->started = clock_seconds();
        if (isfinite(priority_of(task)))
            queue->served_seconds = fmax(queue->served_seconds, priority_of(task));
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
        task->account->served_seconds += task->seconds;
    pthread_mutex_unlock(&queue->lock);
    queue_post_finished(queue, task);
}

void queue_post_finished(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    task_list_append(&queue->finished, task);
    pthread_mutex_unlock(&queue->lock);
    eventfd_write(queue->finished_event, 1);
}
