/* Passes tasks from the front-end thread to the threads that start them, and back with their outcome. Tasks on disjoint
 * ranks run at once. Each rank is held for the best task that waits for it, so a wide task is not starved. The best is
 * that of the user who has used the fewest rank-seconds, and among one user's tasks the oldest. */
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
    int first_rank, ranks;           /* counted from the command's first; 0 ranks means all of the command's */
} MemoryNeed;

static inline RankSpan need_ranks(const MemoryNeed *need, const Command *command)
{
    const int first = command->first + need->first_rank;
    return (RankSpan){first, first + (need->ranks ? need->ranks : command->ranks)};
}

/* Whether a failure for want of memory or descriptors may pass. */
typedef enum {
    SHORTAGE_NONE,     /* it is another failure, or the job would not fit on its own either */
    SHORTAGE_POSSIBLE, /* the system or the GPU's driver has refused, within our limits */
    SHORTAGE_SHARED,   /* a job beside it may have taken what was missing */
    SHORTAGE_CERTAIN   /* connected clients hold what is missing */
} Shortage;

/* Identifies a task that has started, also after its end. Zeros are none. */
typedef struct {
    int leader;
    uint64_t arrival;
} TaskMark;

/* A release takes longer only on a rank that is frozen, or behind a long job. */
#define MAX_WAIT_FOR_RELEASE_SECONDS 1.0

typedef struct Task Task;
struct Task {
    /* The queue's own. Waiting tasks of one user, span and urgency form a ring, whose oldest is in the queue's list. */
    TAILQ_ENTRY(Task) in_list;
    Task *older, *newer; /* NULL unless it is waiting */
    uint64_t arrival;
    RankSpan claim; /* the ranks that no other task may use meanwhile */
    bool is_oldest, is_urgent;
    atomic_bool ran_concurrently; /* another task has run beside it */

    bool runs_alone;  /* it claims all ranks */
    TaskMark follows; /* a task that must end first, if it is still running */
    Command *command;
    Payload *payloads; /* one for each member */
    Account *account;  /* NULL only for COMMAND_STOP, which runs last */
    MemoryNeed need;
    bool is_kept; /* what it allocates or frees belongs to a kept matrix */

    /* Completion callback, on the front-end thread. */
    void (*finish)(void *registry, Task *task);

    /* Shared between threads while it runs. */
    atomic_bool cancelled, solving;
    _Atomic int64_t column, iteration;
    _Atomic double relative_residual;
    _Atomic double started; /* clock_seconds; 0 unless it is running */

    Error outcome;
    Shortage shortage; /* only for a stored job or matrix */
    double seconds;
    int64_t *vector_offsets, *block_offsets; /* output, for a new matrix */
    SolveReport *report; /* only for a job; too large for the task that each matrix holds for its release */
    Measurement measurements[MAX_MEASUREMENTS];
    int measurement_count;
    Details result;
};

/* Checks the task's need, plus `more` bytes of host memory, against the limits; see ledger_check. */
Status task_check_memory(Ledger *ledger, const Task *task, double more, bool count_held, Error *err);

Task *task_list_take_first(TaskList *list);

static inline TaskMark task_mark(const Task *task) { return (TaskMark){task->command->first, task->arrival}; }

typedef struct {
    pthread_cond_t filled;
    Task *next;    /* for the thread that serves this rank to take */
    Task *running; /* that claims it */
    Task *best;    /* of those that wait for it */
    double busy_seconds;
} RankSlot;

typedef struct {
    pthread_mutex_t lock;
    int ranks;
    bool is_serial;        /* only rank 0's main thread may call MPI, so it takes all tasks */
    atomic_bool is_closed; /* no task starts any more */
    RankSlot *slots;
    TaskList waiting, finished;
    uint64_t arrivals;
    int64_t waiting_jobs;
    double served_seconds; /* virtual time: the most of any account at a task's start; idle users resume from here */
    int finished_event;    /* an eventfd, readable while `finished` has tasks */
} Queue;

Status queue_init(Queue *queue, int ranks, bool is_serial, Error *err);
void queue_destroy(Queue *queue);

/* ---- For the front end ---- */

void queue_add(Queue *queue, Task *task);
bool queue_withdraw(Queue *queue, Task *task); /* false if it has started */
Task *queue_take_finished(Queue *queue);

/* Call several times a second: a job waits only so long for a release on other ranks. */
void queue_tick(Queue *queue);

/* The number of waiting jobs, and "idle" or the kind of one of the running tasks. */
int64_t queue_describe(Queue *queue, const char **activity);

typedef struct {
    const char *activity; /* "idle", or the kind of its task */
    bool has_job;         /* one is running, or is next */
    double busy_seconds;  /* since start-up */
} RankState;

RankState queue_rank_state(Queue *queue, int rank);

/* `blockers` has a number for each rank: its own if it is frozen, and otherwise -1. Replaces that by the frozen rank
 * that keeps tasks from ending or starting there, or -1. */
void queue_find_blocked(Queue *queue, int *blockers);

/* ---- For the threads that start tasks ---- */

/* The next task that this rank leads, or that was passed to it. NULL on timeout, and once the queue is closed. */
Task *queue_take(Queue *queue, int rank, double seconds);
void queue_pass(Queue *queue, int rank, Task *task);
void queue_finish(Queue *queue, Task *task);
void queue_close(Queue *queue);

/* Thread-safe. Adds a task to `finished`, for the front end to complete. */
void queue_post_finished(Queue *queue, Task *task);

#endif
