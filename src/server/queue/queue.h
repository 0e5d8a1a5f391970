/* Tasks go from the front-end thread to rank 0's main thread, and come back with their outcome. The user
 * who has had the least of the ranks' time goes next, and each user's tasks keep their order. */
#ifndef SERVER_QUEUE_QUEUE_H
#define SERVER_QUEUE_QUEUE_H

#include "src/server/queue/command.h"
#include "src/server/queue/ledger.h"
#include "src/system/system.h"

#include <pthread.h>
#include <stdatomic.h>

/* What came with a member's job, and what returns with its reply; or a chunk on its way in or out. */
typedef struct {
    char *in, *out;
} Payload;

/* The least memory that a job will take on each of the ranks from `first_rank` on, beside its arrays and what its
 * matrix already holds. The job is refused if that passes a limit; what it then takes from arenas is counted as it
 * goes. */
typedef struct {
    double host_bytes, device_bytes; /* on the CPU, the device's bytes are the host's too */
    int first_rank, ranks;           /* with 0 ranks: up to the order's last */
} MemoryNeed;

static inline RankSpan need_ranks(const MemoryNeed *need, const Command *command)
{
    return (RankSpan){need->first_rank, need->ranks ? need->first_rank + need->ranks : command->ranks};
}

typedef struct Task Task;
struct Task {
    Task *next;
    Command *command;
    Payload *payloads; /* one for each member */
    Account *account;  /* NULL only for the daemon's end, which comes last */
    MemoryNeed need;
    bool has_priority;

    /* Called on the front-end thread when the task is back. */
    void (*finish)(void *registry, Task *task);

    /* Shared while it runs. */
    atomic_bool cancelled, solving;
    _Atomic int64_t column, iteration;
    _Atomic double relative_residual;
    _Atomic double started; /* on clock_seconds; 0 unless it runs */

    Error outcome;
    double seconds;
    int64_t device_bytes;
    int64_t *vector_offsets, *block_offsets; /* room for those of a new matrix */
    SolveReport report;
    Measurement measurements[MAX_MEASUREMENTS];
    int measurement_count;
    Details result;
};

/* Whether the task's need, with `more` of host memory, lies within the limits; see ledger_check. */
Status task_check_memory(Ledger *ledger, const Task *task, double more, bool count_held, Error *err);

typedef struct {
    Task *first, *last;
} TaskList;

void task_list_append(TaskList *list, Task *task);
Task *task_list_take_first(TaskList *list);

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    TaskList waiting, finished;
    Task *running;
    double served_seconds; /* of the running task's account at its start; a user who was away begins from here */
    int finished_event;    /* a descriptor, readable while tasks are back */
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

/* For the main thread. NULL if nothing came in that time. */
Task *queue_start_next(Queue *queue, double seconds);
void queue_finish(Queue *queue, Task *task);

/* From any thread: the task goes to the front end, as a finished one does. */
void queue_post_finished(Queue *queue, Task *task);

#endif
