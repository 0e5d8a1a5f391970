#include "src/server/shelf/errand.h"

#include <errno.h>
#include <poll.h>

static void *serve(void *argument)
{
    Errands *errands = argument;
    for (;;) {
        pthread_mutex_lock(&errands->lock);
        while (!errands->waiting.first && !errands->closing)
            pthread_cond_wait(&errands->filled, &errands->lock);
        Errand *errand = (Errand *)task_list_take_first(&errands->waiting);
        pthread_mutex_unlock(&errands->lock);
        if (!errand)
            return NULL;
        errand->run(errand);
        queue_hand_back(errands->back, &errand->task);
    }
}

Status errands_start(Errands *errands, Queue *back, Error *err)
{
    *errands = (Errands){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .back = back};
    errands->thread_runs = (errno = pthread_create(&errands->thread, NULL, serve, errands)) == 0;
    return errands->thread_runs ? STATUS_OK : fail(err, STATUS_INTERNAL, "cannot start a thread: %m");
}

static void finish(void *registry, Task *task)
{
    Errand *errand = (Errand *)task;
    errand->errands->under_way--;
    errand->finish(registry, errand);
}

void errands_send(Errands *errands, Errand *errand)
{
    errand->errands = errands;
    errand->task.finish = finish;
    errands->under_way++;
    pthread_mutex_lock(&errands->lock);
    task_list_append(&errands->waiting, &errand->task);
    pthread_mutex_unlock(&errands->lock);
    pthread_cond_signal(&errands->filled);
}

void errands_stop(Errands *errands, void *registry)
{
    if (!errands->thread_runs)
        return;
    while (errands->under_way > 0) {
        Task *task = queue_take_finished(errands->back);
        if (task)
            task->finish(registry, task);
        else
            poll(&(struct pollfd){.fd = errands->back->finished_signal, .events = POLLIN}, 1, -1);
    }
    pthread_mutex_lock(&errands->lock);
    errands->closing = true;
    pthread_mutex_unlock(&errands->lock);
    pthread_cond_signal(&errands->filled);
    pthread_join(errands->thread, NULL);
}
