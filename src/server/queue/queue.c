#include "src/server/queue/queue.h"

#include "src/server/queue/deadline.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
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

static bool frees(const Task *task)
{
    return task->command->kind == COMMAND_RELEASE || task->command->kind == COMMAND_EVICT;
}

Status queue_init(Queue *queue, int ranks, bool is_serial, Error *err)
{
    *queue =
        (Queue){PTHREAD_MUTEX_INITIALIZER, ranks, is_serial, .finished_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    TAILQ_INIT(&queue->waiting);
    TAILQ_INIT(&queue->finished);
    if (queue->finished_event < 0 || NEW_ARRAY(queue->slots, ranks, err) != STATUS_OK)
        return fail(err, STATUS_INTERNAL, "cannot create the queue: %m");
    for (int rank = 0; rank < ranks; rank++)
        pthread_cond_init(&queue->slots[rank].filled, NULL);
    return STATUS_OK;
}

void queue_destroy(Queue *queue)
{
    close(queue->finished_event);
    free(queue->slots);
}

/* ---- Waiting tasks ---- */

static RankSpan claim_of(const Queue *queue, const Task *task)
{
    const Task *earlier = queue->slots[task->follows.leader].running;
    const RankSpan reach = command_reach(task->command);
    if (queue->is_serial || task->runs_alone)
        return (RankSpan){0, queue->ranks};
    return earlier && earlier->arrival == task->follows.arrival ? span_hull(reach, earlier->claim) : reach;
}

/* A release is urgent, so that no job is refused memory that is about to be freed. But it must not overtake its own
 * user's tasks on its ranks, which may need the matrix. */
static bool is_urgent(const Queue *queue, const Task *task)
{
    if (!frees(task))
        return false;
    const Task *other;
    TAILQ_FOREACH (other, &queue->waiting, in_list)
        if (other->account == task->account && !other->is_urgent && spans_overlap(other->claim, task->claim))
            return false;
    return true;
}

static void add_waiting(Queue *queue, Task *task)
{
    Task *oldest;
    TAILQ_FOREACH (oldest, &queue->waiting, in_list)
        if (oldest->account == task->account && oldest->is_urgent == task->is_urgent &&
            spans_are_equal(oldest->claim, task->claim))
            break;
    task->is_oldest = !oldest;
    task->newer = oldest ? oldest : task;
    task->older = oldest ? oldest->older : task;
    task->older->newer = task->newer->older = task;
    if (task->is_oldest)
        TAILQ_INSERT_TAIL(&queue->waiting, task, in_list);
    if (task->account && task->account->waiting_tasks++ == 0)
        task->account->served_seconds = fmax(task->account->served_seconds, queue->served_seconds);
    queue->waiting_jobs += is_job(task);
}

static void remove_waiting(Queue *queue, Task *task)
{
    if (task->is_oldest && task->newer != task) {
        task->newer->is_oldest = true;
        TAILQ_INSERT_TAIL(&queue->waiting, task->newer, in_list);
    }
    if (task->is_oldest)
        TAILQ_REMOVE(&queue->waiting, task, in_list);
    task->older->newer = task->newer;
    task->newer->older = task->older;
    task->older = task->newer = NULL;
    if (task->account)
        task->account->waiting_tasks--;
    queue->waiting_jobs -= is_job(task);
}

/* ---- Scheduling ---- */

static bool precedes(const Task *a, const Task *b)
{
    if (!a->account || !b->account)
        return a->account != NULL;
    if (a->is_urgent != b->is_urgent)
        return a->is_urgent;
    const double lead = b->account->served_seconds - a->account->served_seconds;
    return lead != 0 ? lead > 0 : a->arrival < b->arrival;
}

/* Such a release holds no rank, or it would keep all users from the idle ones. Later tasks cannot starve it. */
static bool is_behind_long_job(const Queue *queue, const Task *release)
{
    for (const RankSlot *slot = queue->slots + release->claim.first; slot < queue->slots + release->claim.end; slot++)
        if (slot->running && slot->running->arrival < release->arrival &&
            clock_seconds() > slot->running->started + MAX_WAIT_FOR_RELEASE_SECONDS)
            return true;
    return false;
}

static void find_best(Queue *queue)
{
    Task *task;
    for (int rank = 0; rank < queue->ranks; rank++)
        queue->slots[rank].best = NULL;
    TAILQ_FOREACH (task, &queue->waiting, in_list) {
        if (task->is_urgent && is_behind_long_job(queue, task))
            continue;
        for (RankSlot *slot = queue->slots + task->claim.first; slot < queue->slots + task->claim.end; slot++)
            if (!slot->best || precedes(task, slot->best))
                slot->best = task;
    }
}

static bool may_start(const Queue *queue, const Task *task)
{
    for (int rank = task->claim.first; rank < task->claim.end; rank++)
        if (queue->slots[rank].running || queue->slots[rank].best != task)
            return false;
    return true;
}

static void start(Queue *queue, Task *task)
{
    if (task->account && !task->is_urgent)
        queue->served_seconds = fmax(queue->served_seconds, task->account->served_seconds);
    remove_waiting(queue, task);
    task->started = clock_seconds();
    for (int rank = 0; rank < queue->ranks; rank++) {
        RankSlot *slot = &queue->slots[rank];
        if (span_has(task->claim, rank))
            slot->running = task;
        else if (slot->running)
            slot->running->ran_concurrently = task->ran_concurrently = true;
    }
    queue->slots[queue->is_serial ? 0 : task->command->first].next = task;
}

static void start_all(Queue *queue, bool releases)
{
    for (int rank = 0; rank < queue->ranks; rank++) {
        Task *best = queue->slots[rank].best;
        if (best && best->claim.first == rank && frees(best) == releases && may_start(queue, best))
            start(queue, best);
    }
}

static bool is_releasing(const Queue *queue)
{
    for (const RankSlot *slot = queue->slots; slot < queue->slots + queue->ranks; slot++)
        if (slot->running && frees(slot->running) &&
            clock_seconds() < slot->running->started + MAX_WAIT_FOR_RELEASE_SECONDS)
            return true;
    return false;
}

/* Jobs also wait for the releases on other ranks, whose host may be theirs. Signals after unlocking, so that the thread
 * does not wake only to wait for the lock. */
static void schedule_and_unlock(Queue *queue)
{
    find_best(queue);
    if (!queue->is_closed) {
        start_all(queue, true);
        if (!is_releasing(queue))
            start_all(queue, false);
        find_best(queue);
    }
    RankSlot *last = NULL;
    for (RankSlot *slot = queue->slots; slot < queue->slots + queue->ranks; slot++) {
        if (slot->next && last)
            pthread_cond_signal(&last->filled);
        last = slot->next ? slot : last;
    }
    pthread_mutex_unlock(&queue->lock);
    if (last)
        pthread_cond_signal(&last->filled);
}

void queue_add(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    task->arrival = ++queue->arrivals;
    task->claim = claim_of(queue, task);
    task->is_urgent = is_urgent(queue, task);
    add_waiting(queue, task);
    schedule_and_unlock(queue);
}

bool queue_withdraw(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    const bool found = task->newer;
    if (found)
        remove_waiting(queue, task);
    schedule_and_unlock(queue);
    return found;
}

void queue_tick(Queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    schedule_and_unlock(queue);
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

/* ---- What the ranks are doing ---- */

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
    const Task *oldest = NULL;
    pthread_mutex_lock(&queue->lock);
    for (const RankSlot *slot = queue->slots; slot < queue->slots + queue->ranks; slot++)
        if (slot->running && (!oldest || slot->running->started < oldest->started))
            oldest = slot->running;
    const int64_t jobs = queue->waiting_jobs;
    *activity = activity_of(oldest);
    pthread_mutex_unlock(&queue->lock);
    return jobs;
}

RankState queue_rank_state(Queue *queue, int rank)
{
    pthread_mutex_lock(&queue->lock);
    const RankSlot *slot = &queue->slots[rank];
    const Task *task = slot->running && span_has(command_reach(slot->running->command), rank) ? slot->running : NULL;
    const RankState state = {activity_of(task), (task && is_job(task)) || (slot->best && is_job(slot->best)),
                             slot->busy_seconds + (task ? clock_seconds() - task->started : 0)};
    pthread_mutex_unlock(&queue->lock);
    return state;
}

/* If a rank that the task needs is blocked, so are all that it claims. Returns whether that was news. */
static bool spread_blocker(const Task *task, RankSpan needed, int *blockers)
{
    int blocker = -1;
    bool spread = false;
    for (int rank = needed.first; rank < needed.end && blocker < 0; rank++)
        blocker = blockers[rank];
    for (int rank = task->claim.first; rank < task->claim.end && blocker >= 0; rank++)
        if (blockers[rank] < 0) {
            blockers[rank] = blocker;
            spread = true;
        }
    return spread;
}

void queue_find_blocked(Queue *queue, int *blockers)
{
    pthread_mutex_lock(&queue->lock);
    for (int rank = 0; rank < queue->ranks; rank++) {
        const Task *task = queue->slots[rank].running;
        if (blockers[rank] == rank && !(task && span_has(command_reach(task->command), rank)))
            blockers[rank] = -1;
    }
    for (bool spread = true; spread;) {
        spread = false;
        for (const RankSlot *slot = queue->slots; slot < queue->slots + queue->ranks; slot++) {
            if (slot->running)
                spread |= spread_blocker(slot->running, command_reach(slot->running->command), blockers);
            else if (slot->best)
                spread |= spread_blocker(slot->best, slot->best->claim, blockers);
        }
    }
    pthread_mutex_unlock(&queue->lock);
}

/* ---- Running tasks ---- */

Task *queue_take(Queue *queue, int rank, double seconds)
{
    const struct timespec deadline = deadline_after(seconds);
    RankSlot *slot = &queue->slots[rank];
    pthread_mutex_lock(&queue->lock);
    while (!slot->next && !queue->is_closed &&
           pthread_cond_clockwait(&slot->filled, &queue->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    Task *task = slot->next;
    slot->next = NULL;
    pthread_mutex_unlock(&queue->lock);
    return task;
}

void queue_pass(Queue *queue, int rank, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    queue->slots[rank].next = task;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->slots[rank].filled);
}

void queue_finish(Queue *queue, Task *task)
{
    const RankSpan reach = command_reach(task->command);
    pthread_mutex_lock(&queue->lock);
    task->seconds = clock_seconds() - task->started;
    task->started = 0;
    for (int rank = task->claim.first; rank < task->claim.end; rank++) {
        queue->slots[rank].running = NULL;
        queue->slots[rank].busy_seconds += span_has(reach, rank) ? task->seconds : 0;
    }
    if (task->account)
        task->account->served_seconds += task->seconds * span_ranks(task->claim);
    queue->is_closed |= task->command->kind == COMMAND_STOP;
    TAILQ_INSERT_TAIL(&queue->finished, task, in_list);
    schedule_and_unlock(queue);
    eventfd_write(queue->finished_event, 1);
}

void queue_close(Queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    for (int rank = 0; rank < queue->ranks; rank++)
        pthread_cond_signal(&queue->slots[rank].filled);
    pthread_mutex_unlock(&queue->lock);
}

void queue_post_finished(Queue *queue, Task *task)
{
    pthread_mutex_lock(&queue->lock);
    TAILQ_INSERT_TAIL(&queue->finished, task, in_list);
    pthread_mutex_unlock(&queue->lock);
    eventfd_write(queue->finished_event, 1);
}
