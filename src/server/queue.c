#include "src/server/queue.h"

#include "src/server/deadline.h"

#include <sys/eventfd.h>
#include <unistd.h>

static void append(TaskList *list, Task *task)
{
    task->next = NULL;
    *(list->first ? &list->last->next : &list->first) = task;
    list->last = task;
}

static Task *take_first(TaskList *list)
{
    Task *task = list->first;
    if (task)
        list->first = task->next;
    return task;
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
    append(&queue->waiting, task);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
}

bool queue_withdraw(Queue *queue, Task *task)
{
    bool found = false;
    TaskList rest = {0};
    pthread_mutex_lock(&queue->lock);
    for (Task *waiting; (waiting = take_first(&queue->waiting));) {
        if (waiting == task)
            found = true;
        else
            append(&rest, waiting);
    }
    queue->waiting = rest;
    pthread_mutex_unlock(&queue->lock);
    return found;
}

Task *queue_take_finished(Queue *queue)
{
    eventfd_t count;
    pthread_mutex_lock(&queue->lock);
    Task *task = take_first(&queue->finished);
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
    case ORDER_RELEASE: return "release";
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
    *activity = activity_of(queue->running ? queue->running : queue->waiting.first);
    pthread_mutex_unlock(&queue->lock);
    return jobs;
}

Task *queue_start_next(Queue *queue, double seconds)
{
    const struct timespec deadline = deadline_after(seconds);
    pthread_mutex_lock(&queue->lock);
    while (!queue->waiting.first &&
           pthread_cond_clockwait(&queue->filled, &queue->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    Task *task = queue->running = take_first(&queue->waiting);
    pthread_mutex_unlock(&queue->lock);
    return task;
}

void queue_finish(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    queue->running = NULL;
    append(&queue->finished, task);
    pthread_mutex_unlock(&queue->lock);
    eventfd_write(queue->finished_signal, 1);
}
