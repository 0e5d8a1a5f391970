#include "src/server/rank_loop.h"

#include "src/base/cancel_broadcast.h"
#include "src/server/access/unadmitted.h"
#include "src/server/jobs/kind.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/crash_notes.h"

#include <stdlib.h>
#include <string.h>

static const double IDLE_POLL_SECONDS = 0.1;

static void idle_poll(Rank *rank)
{
    int unused;
    /* Drive MPI progress: a send may return while its last bytes are still buffered. */
    MPI_Iprobe(MPI_ANY_SOURCE, TAG_COMMAND, rank->world.comm, &unused, MPI_STATUS_IGNORE);
    buffers_sweep(rank->buffers);
    platform_trim(rank->platform);
}

static void send_command(Rank *rank, const Command *command, int to)
{
    doorbell_ring(&rank->doorbell, to);
    MPI_Send(command, (int)command->size, MPI_BYTE, to, TAG_COMMAND, rank->world.comm);
}

static Status lead_relay(Rank *rank, Task *task)
{
    const Command *command = task->command;
    const int to = command->chunk.rank, bytes = (int)command->chunk.bytes;
    MPI_Comm comm = rank->world.comm;
    send_command(rank, command, to);
    if (command->kind == COMMAND_PUT)
        MPI_Send(task->payloads->in, bytes, MPI_BYTE, to, TAG_BYTES, comm);
    MPI_Recv(&task->outcome, sizeof task->outcome, MPI_BYTE, to, TAG_OUTCOME, comm, MPI_STATUS_IGNORE);
    if (command->kind == COMMAND_GET && task->outcome.status == STATUS_OK)
        MPI_Recv(task->payloads->out, bytes, MPI_BYTE, to, TAG_BYTES, comm, MPI_STATUS_IGNORE);
    return task->outcome.status;
}

static void follow_relay(Rank *rank, const Command *command)
{
    const int bytes = (int)command->chunk.bytes;
    MPI_Comm comm = rank->world.comm;
    Error outcome = {0};
    if (command->kind == COMMAND_PUT)
        MPI_Recv(rank->chunk, bytes, MPI_BYTE, 0, TAG_BYTES, comm, MPI_STATUS_IGNORE);
    store_copy(&rank->store, &command->chunk, command->kind == COMMAND_PUT ? ACCESS_PUT : ACCESS_GET, rank->chunk,
               &outcome);
    MPI_Send(&outcome, sizeof outcome, MPI_BYTE, 0, TAG_OUTCOME, comm);
    if (command->kind == COMMAND_GET && outcome.status == STATUS_OK)
        MPI_Send(rank->chunk, bytes, MPI_BYTE, 0, TAG_BYTES, comm);
}

static bool is_relay(const Command *command) { return command->kind == COMMAND_PUT || command->kind == COMMAND_GET; }

static Status run_until_cancelled(const JobKind *kind, Work *work)
{
    cancel_broadcast_begin(work->team->comm, &work->task->cancelled);
    Status rc = kind->run(work);
    if (!kind_creates(kind)) /* a cancellation may have skipped the last steps on some ranks */
        rc = team_agree(work->team, rc, work->err);
    cancel_broadcast_end();
    if (rc == STATUS_CANCELLED)
        platform_forget_failures(work->rank->platform);
    return rc;
}

static Status run_job(Rank *rank, Task *task)
{
    const Command *command = task->command;
    const JobKind *kind = job_kind(command->job);
    Work work = {rank, platform_team(rank->platform, command->ranks), task, command, .err = &task->outcome};
    Status rc = staging_collect(rank, task, &work.shares);
    if (rc != STATUS_OK)
        return rc;
    work.resident = store_find(&rank->store, command->matrix);
    rc = kind->changes ? kind->run(&work) : run_until_cancelled(kind, &work);
    staging_free_inputs(rank, command, &work.shares);
    if (rc == STATUS_OK && command_has(command, KD__ROLE__SOLUTION))
        rc = staging_deliver(rank, task, &work.shares);
    return rc;
}

static Status dispatch_command(Rank *rank, Task *task)
{
    const Command *command = task->command;
    ResidentMatrix *resident;
    buffers_sweep(rank->buffers);
    switch (command->kind) {
    case COMMAND_PREPARE: return staging_prepare(rank, command, &resident, &task->outcome);
    case COMMAND_RUN: return run_job(rank, task);
    case COMMAND_RELEASE: store_remove(&rank->store, command->matrix); return STATUS_OK;
    case COMMAND_EVICT: buffers_evict(rank->buffers, command->owner); return STATUS_OK;
    default: return STATUS_OK;
    }
}

/* After some faults a GPU fails every call, and only a new process can use it again. So the rank ends, as in a crash,
 * and the stored jobs run after the restart. */
static void end_if_gpu_is_lost(Rank *rank, const Error *cause)
{
    Backend *gpu;
    Error err;
    if (platform_backend(rank->platform, true, &gpu, &err) != STATUS_OK)
        return;
    platform_forget_failures(rank->platform);
    if (backend_status(gpu, &err) != STATUS_DEVICE)
        return;
    log_line("rank %d ends, since its GPU has failed for good: %s", rank->world.rank, cause->message);
    log_stop();
    exit(EXIT_FAILURE);
}

/* Runs the command, and charges the ranks' change in memory to the task's user. */
static Status run_command(Rank *rank, Task *task)
{
    const Command *command = task->command;
    const Usage before = meter_read();
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        meter_allow(kind, &command->allowances[kind]);
    const Status rc = dispatch_command(rank, task);
    if (rc == STATUS_DEVICE && command->on_gpu)
        end_if_gpu_is_lost(rank, &task->outcome);
    Usage change = meter_read();
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        change.bytes[kind] -= before.bytes[kind];
    MPI_Gather(&change, MEMORY_KINDS, MPI_INT64_T, rank->changes, MEMORY_KINDS, MPI_INT64_T, 0,
               platform_team(rank->platform, command->ranks)->comm);
    if (task->account)
        ledger_charge_command(rank->ledger, task->account, rank->changes, command->ranks, task->is_kept);
    return rc;
}

/* The ranks agree on a failure as text, in which a refusal names the limit that it would pass. */
static Shortage classify_failure(const Task *task, const bool contended[MEMORY_KINDS])
{
    const Error *err = &task->outcome;
    if (err->status != STATUS_NO_MEMORY && err->status != STATUS_DEVICE)
        return SHORTAGE_NONE;
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        if (strstr(err->message, task->command->allowances[kind].limit))
            return contended[kind] ? SHORTAGE_CERTAIN : SHORTAGE_NONE;
    const bool is_crowded_out =
        err->status == STATUS_NO_MEMORY && contended[task->command->on_gpu ? MEMORY_GPU : MEMORY_HOST];
    return is_crowded_out || descriptors_are_scarce() ? SHORTAGE_CERTAIN : SHORTAGE_POSSIBLE;
}

static Status check_and_run(Rank *rank, Task *task)
{
    if (task->account && task_check_memory(rank->ledger, task, 0, true, &task->outcome) != STATUS_OK)
        return task->outcome.status;
    for (int to = 1; to < task->command->ranks; to++)
        send_command(rank, task->command, to);
    return run_command(rank, task);
}

static Status lead(Rank *rank, Task *task)
{
    Command *command = task->command;
    bool contended[MEMORY_KINDS] = {0};
    if (is_relay(command))
        return lead_relay(rank, task);
    const RankSpan ranks = need_ranks(&task->need, command);
    for (MemoryKind kind = 0; task->account && kind < MEMORY_KINDS; kind++) {
        command->allowances[kind] = ledger_allowance(rank->ledger, task->account, kind, ranks);
        contended[kind] = command->stored && ledger_is_contended(rank->ledger, task->account, kind, ranks);
    }
    task->outcome.status = check_and_run(rank, task);
    if (command->stored)
        task->shortage = classify_failure(task, contended);
    return task->outcome.status;
}

void rank_lead_task(Rank *rank, Queue *queue, Task *task)
{
    crash_notes_suspect(task->command->stored);
    task->outcome.status = lead(rank, task);
    crash_notes_suspect(0);
    task->device_bytes = platform_bytes_in_use(rank->platform);
    queue_finish(queue, task);
}

void rank_lead(Rank *rank, Queue *queue)
{
    for (bool stopped = false; !stopped;) {
        Task *task = queue_start_next(queue, IDLE_POLL_SECONDS);
        if (!task) {
            idle_poll(rank);
            continue;
        }
        stopped = task->command->kind == COMMAND_STOP;
        rank_lead_task(rank, queue, task);
    }
}

void rank_follow(Rank *rank)
{
    SolveReport report = {0};
    const int capacity = (int)command_max_size(rank->world.size);
    do {
        while (!doorbell_wait(&rank->doorbell, TAG_COMMAND, IDLE_POLL_SECONDS))
            idle_poll(rank);
        MPI_Recv(rank->inbox, capacity, MPI_BYTE, 0, TAG_COMMAND, rank->world.comm, MPI_STATUS_IGNORE);
        Task task = {.command = rank->inbox, .report = &report};
        crash_notes_suspect(task.command->stored);
        if (is_relay(task.command))
            follow_relay(rank, task.command);
        else
            run_command(rank, &task);
        crash_notes_suspect(0);
        report_clear(&report);
    } while (rank->inbox->kind != COMMAND_STOP);
}
