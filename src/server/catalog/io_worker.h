/* A thread for disk I/O, so that neither the front end nor the ranks block on it. */
#ifndef SERVER_CATALOG_IO_WORKER_H
#define SERVER_CATALOG_IO_WORKER_H

#include "src/server/queue/queue.h"

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    TaskList waiting;
    Queue *completions;
    pthread_t thread;
    bool thread_started, closing;
    int pending; /* submitted and not yet finished */
} IoWorker;

typedef struct IoTask IoTask;
struct IoTask {
    Task task; /* first: it completes through the ranks' queue, with a NULL command */
    void (*run)(IoTask *io_task);
    void (*finish)(void *registry, IoTask *io_task); /* on the front-end thread */
    IoWorker *worker;
};

Status io_worker_start(IoWorker *worker, Queue *completions, Error *err);

/* Tasks run in the order of submission. */
void io_worker_submit(IoWorker *worker, IoTask *io_task);

/* Call after the front-end thread has ended. Completes the pending tasks, and any that they submit. */
void io_worker_stop(IoWorker *worker, void *registry);

#endif
