/* A thread for what waits on the disk, so that neither the front end nor the ranks do. */
#ifndef SERVER_SHELF_ERRAND_H
#define SERVER_SHELF_ERRAND_H

#include "src/server/queue/queue.h"

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    TaskList waiting;
    Queue *back;
    pthread_t thread;
    bool thread_runs, closing;
    int under_way; /* sent, and not yet finished */
} Errands;

typedef struct Errand Errand;
struct Errand {
    Task task; /* first: it comes back among the ranks' tasks, but has no order */
    void (*run)(Errand *errand);
    void (*finish)(void *registry, Errand *errand); /* on the front-end thread */
    Errands *errands;
};

Status errands_start(Errands *errands, Queue *back, Error *err);

/* They run in the order in which they are sent. */
void errands_send(Errands *errands, Errand *errand);

/* After the front-end thread has ended: finishes those that are under way, and those that they lead to. */
void errands_stop(Errands *errands, void *registry);

#endif
