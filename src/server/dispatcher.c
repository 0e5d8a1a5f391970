#include "src/server/dispatcher.h"

#include "kernels/clock.h"
#include "src/server/access/unadmitted.h"
#include "src/server/rank/crash_notes.h"
#include "src/server/rank/link.h"
#include "src/server/rank/staging.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const double CANCEL_POLL_SECONDS = 0.01, IDLE_SECONDS = 3600;

/* ---- One task ---- */

static void move_inline(const Rank *rank, const Task *task, bool output)
{
    const Command *command = task->command;
    if (command->kind == COMMAND_RUN)
        staging_serve_inline(rank, task, output);
    else if (command->kind == COMMAND_PUT)
        link_send(rank, task->payloads->in, command->chunk.bytes, command->first, TAG_BYTES);
    else if (command->kind == COMMAND_GET && output)
        link_receive(rank, task->payloads->out, command->chunk.bytes, command->first, TAG_BYTES);
}

static void await_outcome(const Rank *rank, Task *task)
{
    const int leader = task->command->first;
    const double since = clock_seconds();
    bool has_cancelled = false;
    move_inline(rank, task, false);
    for (NoticeKind notice = NOTICE_PROGRESS; notice != NOTICE_OUTCOME;) {
        if (task->cancelled && !has_cancelled) {
            link_send_command(rank, NULL, leader);
            has_cancelled = true;
        }
        if (doorbell_wait(&rank->doorbell, leader, TAG_NOTICE, CANCEL_POLL_SECONDS, since) &&
            (notice = link_receive_notice(rank, task)) == NOTICE_OUTPUT)
            move_inline(rank, task, true);
    }
    link_receive_outcome(rank, task, rank->usages + command_reach(task->command).first);
}

/* Rank 0 is last, since it reads the command in place. */
static void send_commands(const Rank *rank, Queue *queue, Task *task)
{
    Command *command = task->command;
    const RankSpan reach = command_reach(command);
    for (int to = reach.end - 1; to >= reach.first; to--) {
        if (task->account)
            command->ceilings = ledger_ceilings(rank->ledger, task->account, to);
        if (to > 0)
            link_send_command(rank, command, to);
        else if (command->first > 0)
            queue_pass(queue, 0, task);
    }
}

static void run_and_charge(Rank *rank, Queue *queue, Task *task, void (*run)(Rank *, Task *))
{
    const Command *command = task->command;
    const RankSpan reach = command_reach(command);
    if (command->stored)
        crash_notes_running(command->first, command->stored);
    if (task->account)
        ledger_begin_command(rank->ledger, task->account);
    send_commands(rank, queue, task);
    if (run)
        run(rank, task);
    else
        await_outcome(rank, task);
    if (task->account)
        ledger_end_command(rank->ledger, task->account, rank->usages + reach.first, reach, task->is_kept);
    if (command->stored)
        crash_notes_running(command->first, 0);
}

/* The ranks agree on a failure as text, in which a refusal names the limit that it would pass. */
static Shortage classify_failure(const Task *task, const bool contended[MEMORY_KINDS])
{
    const Error *err = &task->outcome;
    if (err->status != STATUS_NO_MEMORY && err->status != STATUS_DEVICE)
        return SHORTAGE_NONE;
    const bool is_shared = err->status == STATUS_NO_MEMORY && task->ran_concurrently;
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        if (strstr(err->message, task->command->allowances[kind].limit))
            return contended[kind] ? SHORTAGE_CERTAIN : is_shared ? SHORTAGE_SHARED : SHORTAGE_NONE;
    const bool is_crowded_out =
        err->status == STATUS_NO_MEMORY && contended[task->command->on_gpu ? MEMORY_GPU : MEMORY_HOST];
    return is_crowded_out || descriptors_are_scarce() ? SHORTAGE_CERTAIN
           : is_shared                                ? SHORTAGE_SHARED
                                                      : SHORTAGE_POSSIBLE;
}

void dispatch_task(Rank *rank, Queue *queue, Task *task, void (*run)(Rank *, Task *))
{
    Command *command = task->command;
    bool contended[MEMORY_KINDS] = {0};
    const RankSpan ranks = need_ranks(&task->need, command);
    for (MemoryKind kind = 0; task->account && kind < MEMORY_KINDS; kind++) {
        command->allowances[kind] = ledger_allowance(rank->ledger, task->account, kind, ranks);
        contended[kind] = command->stored && ledger_is_contended(rank->ledger, task->account, kind, ranks);
    }
    if (!task->account || task_check_memory(rank->ledger, task, 0, true, &task->outcome) == STATUS_OK)
        run_and_charge(rank, queue, task, run);
    if (command->stored)
        task->shortage = classify_failure(task, contended);
    queue_finish(queue, task);
}

/* ---- The threads ---- */

typedef struct {
    Dispatchers *all;
    pthread_t thread;
} Dispatcher;

struct Dispatchers {
    Rank *rank;
    Queue *queue;
    int started;
    Dispatcher each[]; /* for ranks 1 and up */
};

static void *serve(void *argument)
{
    const Dispatcher *self = argument;
    const Dispatchers *all = self->all;
    while (!all->queue->is_closed) {
        Task *task = queue_take(all->queue, 1 + (int)(self - all->each), IDLE_SECONDS);
        if (!task)
            continue;
        platform_prepare_thread(all->rank->platform);
        dispatch_task(all->rank, all->queue, task, NULL);
    }
    return NULL;
}

Status dispatchers_start(Rank *rank, Queue *queue, Dispatchers **out, Error *err)
{
    const int count = rank->world.size - 1;
    Dispatchers *all = *out = array_new(1, sizeof *all + (size_t)count * sizeof(Dispatcher), err);
    if (!all)
        return STATUS_NO_MEMORY;
    for (*all = (Dispatchers){.rank = rank, .queue = queue}; all->started < count; all->started++) {
        Dispatcher *next = &all->each[all->started];
        next->all = all;
        if ((errno = pthread_create(&next->thread, NULL, serve, next)) != 0)
            return fail(err, STATUS_INTERNAL, "cannot start a thread: %m");
    }
    return STATUS_OK;
}

void dispatchers_stop(Dispatchers **dispatchers)
{
    Dispatchers *all = *dispatchers;
    if (!all)
        return;
    queue_close(all->queue);
    while (all->started > 0)
        pthread_join(all->each[--all->started].thread, NULL);
    free(all);
    *dispatchers = NULL;
}
