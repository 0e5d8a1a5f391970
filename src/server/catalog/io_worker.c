#include "src/server/catalog/io_worker.h"

#include <errno.h>
#include <poll.h>

static void *serve(void *argument)
{
    IoWorker *worker = argument;
    for (;;) {
        pthread_mutex_lock(&worker->lock);
        while (TAILQ_EMPTY(&worker->waiting) && !worker->closing)
            pthread_cond_wait(&worker->filled, &worker->lock);
        IoTask *io_task = (IoTask *)task_list_take_first(&worker->waiting);
        pthread_mutex_unlock(&worker->lock);
        if (!io_task)
            return NULL;
        io_task->run(io_task);
        queue_post_finished(worker->completions, &io_task->task);
    }
}

Status io_worker_start(IoWorker *worker, Queue *completions, Error *err)
{
    *worker = (IoWorker){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .completions = completions};
    TAILQ_INIT(&worker->waiting);
    worker->thread_started = (errno = pthread_create(&worker->thread, NULL, serve, worker)) == 0;
    return worker->thread_started ? STATUS_OK : fail(err, STATUS_INTERNAL, "cannot start a thread: %m");
}

static void finish(void *registry, Task *task)
{
    IoTask *io_task = (IoTask *)task;
    io_task->worker->pending--;
    io_task->finish(registry, io_task);
}

void io_worker_submit(IoWorker *worker, IoTask *io_task)
{
    io_task->worker = worker;
    io_task->task.finish = finish;
    worker->pending++;
    pthread_mutex_lock(&worker->lock);
    TAILQ_INSERT_TAIL(&worker->waiting, &io_task->task, in_list);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->filled);
}

void io_worker_stop(IoWorker *worker, void *registry)
{
    if (!worker->thread_started)
        return;
    while (worker->pending > 0) {
        Task *task = queue_take_finished(worker->completions);
        if (task)
            task->finish(registry, task);
        else
            poll(&(struct pollfd){.fd = worker->completions->finished_event, .events = POLLIN}, 1, -1);
    }
    pthread_mutex_lock(&worker->lock);
    worker->closing = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->filled);
    pthread_join(worker->thread, NULL);
}
