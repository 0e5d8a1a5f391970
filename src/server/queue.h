/* Tasks go from the front-end thread to rank 0's main thread, in order, and come back with their outcome. */
#ifndef SERVER_QUEUE_H
#define SERVER_QUEUE_H

#include "src/krylov/system.h"
#include "src/server/order.h"

#include <pthread.h>
#include <stdatomic.h>

/* What came with a member's job, and what returns with its reply; or a chunk on its way in or out. */
typedef struct {
    char *in, *out;
} Payload;

typedef struct Task Task;
struct Task {
    Task *next;
    Order *order;
    Payload *payloads; /* one for each member */

    /* Called on the front-end thread when the task is back. */
    void (*finish)(void *registry, Task *task);

    /* Shared while it runs. */
    atomic_bool cancelled, solving;
    _Atomic int64_t column, iteration;
    _Atomic double relative_residual;

    Error outcome;
    double seconds;
    int64_t device_bytes;
    int64_t *vector_offsets; /* room for those of a new matrix */
    SolveReport report;
    Measurement measurements[MOST_MEASUREMENTS];
    int measurement_count;
    Details result;
};

typedef struct {
    Task *first, *last;
} TaskList;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    TaskList waiting, finished;
    Task *running;
    int finished_signal; /* a descriptor, readable while tasks are back */
} Queue;

Status queue_init(Queue *queue, Error *err);
void queue_destroy(Queue *queue);

/* For the front end. */
void queue_add(Queue *queue, Task *task);
bool queue_withdraw(Queue *queue, Task *task); /* false if it has started */
Task *queue_take_finished(Queue *queue);

/* The number of waiting jobs, and "idle" or the kind of the running task. */
int64_t queue_describe(Queue *queue, const char **activity);

/* For the main thread. NULL if nothing came in that time. */
Task *queue_start_next(Queue *queue, double seconds);
void queue_finish(Queue *queue, Task *task);

#endif
