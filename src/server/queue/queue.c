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

Task *task_list_take_first(TaskList *list)
{
    Task *task = TAILQ_FIRST(list);
    if (task)
        TAILQ_REMOVE(list, task, in_list);
    return task;
}

static bool is_job(const Task *task)
{
    return task->command->kind == COMMAND_PREPARE || task->command->kind == COMMAND_RUN;
}

/* A release has priority, so that no job is refused memory that is about to be freed. But it must not overtake its own
 * user's tasks, which may need the matrix. */
static TaskList *list_for(Queue *queue, const Task *task)
{
    if (!task->account)
        return &queue->stop;
    const bool frees = task->command->kind == COMMAND_RELEASE || task->command->kind == COMMAND_EVICT;
    return frees && TAILQ_EMPTY(&task->account->tasks) ? &queue->releases : &task->account->tasks;
}

static bool waits_in_account(const Task *task) { return task->account && task->waits_in == &task->account->tasks; }

static void remove_waiting(Queue *queue, Task *task)
{
    TAILQ_REMOVE(task->waits_in, task, in_list);
    if (waits_in_account(task) && TAILQ_EMPTY(task->waits_in))
        LIST_REMOVE(task->account, with_tasks);
    task->waits_in = NULL;
    queue->waiting_jobs -= is_job(task);
}

static bool precedes(const Task *a, const Task *b)
{
    const double lead = b->account->served_seconds - a->account->served_seconds;
    return lead != 0 ? lead > 0 : a->arrival < b->arrival;
}

static Task *next_task(const Queue *queue)
{
    Task *best = TAILQ_FIRST(&queue->releases);
    const Account *account;
    if (best)
        return best;
    LIST_FOREACH (account, &queue->accounts, with_tasks)
        if (!best || precedes(TAILQ_FIRST(&account->tasks), best))
            best = TAILQ_FIRST(&account->tasks);
    return best ? best : TAILQ_FIRST(&queue->stop);
}

Status queue_init(Queue *queue, Error *err)
{
    *queue = (Queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                     .finished_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    TAILQ_INIT(&queue->releases);
    TAILQ_INIT(&queue->stop);
    TAILQ_INIT(&queue->finished);
    return queue->finished_event < 0 ? fail(err, STATUS_INTERNAL, "cannot create the queue: %m") : STATUS_OK;
}

void queue_destroy(Queue *queue) { close(queue->finished_event); }

void queue_add(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    if (task->account)
        task->account->served_seconds = fmax(task->account->served_seconds, queue->served_seconds);
    task->arrival = ++queue->arrivals;
    task->waits_in = list_for(queue, task);
    if (waits_in_account(task) && TAILQ_EMPTY(task->waits_in))
        LIST_INSERT_HEAD(&queue->accounts, task->account, with_tasks);
    TAILQ_INSERT_TAIL(task->waits_in, task, in_list);
    queue->waiting_jobs += is_job(task);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
}

bool queue_withdraw(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    const bool found = task->waits_in;
    if (found)
        remove_waiting(queue, task);
    pthread_mutex_unlock(&queue->lock);
    return found;
}

Task *queue_take_finished(Queue *queue)
{
    eventfd_t count;
    pthread_mutex_lock(&queue->lock);
    Task *task = task_list_take_first(&queue->finished);
    if (TAILQ_EMPTY(&queue->finished))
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
    pthread_mutex_lock(&queue->lock);
    const int64_t jobs = queue->waiting_jobs;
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
    while (!next_task(queue) && pthread_cond_clockwait(&queue->filled, &queue->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    Task *task = queue->running = next_task(queue);
    if (task) {
        if (waits_in_account(task))
            queue->served_seconds = fmax(queue->served_seconds, task->account->served_seconds);
        remove_waiting(queue, task);
        task->started = clock_seconds();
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
    TAILQ_INSERT_TAIL(&queue->finished, task, in_list);
    pthread_mutex_unlock(&queue->lock);
    eventfd_write(queue->finished_event, 1);
}
