/* Passes tasks from the front-end thread to rank 0's main thread, and back with their outcome. Fair queueing: the user
 * who has used the least rank time goes next, and each user's tasks run first in, first out. */
#ifndef SERVER_QUEUE_QUEUE_H
#define SERVER_QUEUE_QUEUE_H

#include "src/server/queue/command.h"
#include "src/server/queue/ledger.h"
#include "src/system/system.h"

#include <pthread.h>
#include <stdatomic.h>

/* A member's inline input and output, or a relayed chunk. */
typedef struct {
    char *in, *out;
} Payload;

/* A lower bound on a job's memory on each of its ranks, besides its arrays and its matrix. The job is refused if that
 * exceeds a limit. Its actual allocations from arenas are metered as it runs. */
typedef struct {
    double host_bytes, device_bytes; /* on the CPU, device_bytes count as host memory */
    int first_rank, ranks;           /* 0 ranks means all of the command's */
} MemoryNeed;

static inline RankSpan need_ranks(const MemoryNeed *need, const Command *command)
{
    return (RankSpan){need->first_rank, need->ranks ? need->first_rank + need->ranks : command->ranks};
}

/* Whether a failure for want of memory or descriptors may pass. */
typedef enum {
    SHORTAGE_NONE,     /* it is another failure, or the job would not fit on its own either */
    SHORTAGE_POSSIBLE, /* the system or the GPU's driver has refused, within our limits */
    SHORTAGE_CERTAIN   /* connected clients hold what is missing */
} Shortage;

typedef struct Task Task;
struct Task {
    TAILQ_ENTRY(Task) in_list;
    TaskList *waits_in; /* NULL unless it is waiting */
    uint64_t arrival;   /* breaks ties between users */
    Command *command;
    Payload *payloads; /* one for each member */
    Account *account;  /* NULL only for COMMAND_STOP, which runs last */
    MemoryNeed need;
    bool is_kept; /* what it allocates or frees belongs to a kept matrix */

    /* Completion callback, on the front-end thread. */
    void (*finish)(void *registry, Task *task);

    /* Shared between the two threads while it runs. */
    atomic_bool cancelled, solving;
    _Atomic int64_t column, iteration;
    _Atomic double relative_residual;
    _Atomic double started; /* clock_seconds; 0 unless it is running */

    Error outcome;
    Shortage shortage; /* only for a stored job or matrix */
    double seconds;
    int64_t device_bytes;
    int64_t *vector_offsets, *block_offsets; /* output, for a new matrix */
    SolveReport *report; /* only for a job; too large for the task that each matrix holds for its release */
    Measurement measurements[MAX_MEASUREMENTS];
    int measurement_count;
    Details result;
};

/* Checks the task's need, plus `more` bytes of host memory, against the limits; see ledger_check. */
Status task_check_memory(Ledger *ledger, const Task *task, double more, bool count_held, Error *err);

Task *task_list_take_first(TaskList *list);

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    TaskList releases, stop, finished; /* other tasks wait in their account */
    LIST_HEAD(, Account) accounts;     /* that have any */
    uint64_t arrivals;
    int64_t waiting_jobs;
    Task *running;
    double served_seconds; /* virtual time: the running account's at its start; idle users resume from here */
    int finished_event;    /* an eventfd, readable while `finished` has tasks */
} Queue;

Status queue_init(Queue *queue, Error *err);
void queue_destroy(Queue *queue);

/* For the front end. */
void queue_add(Queue *queue, Task *task);
bool queue_withdraw(Queue *queue, Task *task); /* false if it has started */
Task *queue_take_finished(Queue *queue);

/* The number of waiting jobs, and "idle" or the kind of the running task. */
int64_t queue_describe(Queue *queue, const char **activity);

/* Whether the running task needs this rank. */
bool queue_waits_for(Queue *queue, int rank);

/* For the main thread. NULL on timeout. */
Task *queue_start_next(Queue *queue, double seconds);
void queue_finish(Queue *queue, Task *task);

/* Thread-safe. Adds a task to `finished`, for the front end to complete. */
void queue_post_finished(Queue *queue, Task *task);

#endif
