/* A thread for what waits on the disk, so that neither the front end nor the ranks do. */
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
    int pending; /* sent, and not yet finished */
} IoWorker;

typedef struct IoTask IoTask;
struct IoTask {
    Task task; /* first: it comes back among the ranks' tasks, but has no order */
    void (*run)(IoTask *io_task);
    void (*finish)(void *registry, IoTask *io_task); /* on the front-end thread */
    IoWorker *worker;
};

Status io_worker_start(IoWorker *worker, Queue *completions, Error *err);

/* They run in the order in which they are sent. */
void io_worker_submit(IoWorker *worker, IoTask *io_task);

/* After the front-end thread has ended: finishes those that are under way, and those that they lead to. */
void io_worker_stop(IoWorker *worker, void *registry);

#endif
