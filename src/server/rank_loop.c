#include "src/server/rank_loop.h"

#include "kernels/clock.h"
#include "src/base/cancel_broadcast.h"
#include "src/server/dispatcher.h"
#include "src/server/jobs/kind.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/crash_notes.h"
#include "src/server/rank/link.h"

#include <stdlib.h>

static const double IDLE_POLL_SECONDS = 0.1, LOOK_SECONDS = 0.005, PROGRESS_SECONDS = 0.02;

static void idle_poll(Rank *rank)
{
    int unused;
    /* Drive MPI progress: a send may return while its last bytes are still buffered. */
    MPI_Iprobe(MPI_ANY_SOURCE, TAG_COMMAND, rank->world.comm, &unused, MPI_STATUS_IGNORE);
    buffers_sweep(rank->buffers);
    platform_trim(rank->platform);
}

static Status relay(Rank *rank, Task *task)
{
    const Chunk *chunk = &task->command->chunk;
    const bool puts = task->command->kind == COMMAND_PUT;
    if (puts)
        link_receive(rank, rank->chunk, chunk->bytes, 0, TAG_BYTES);
    const Status rc = store_copy(&rank->store, chunk, puts ? ACCESS_PUT : ACCESS_GET, rank->chunk, &task->outcome);
    if (!puts && rc == STATUS_OK) {
        link_send_notice(rank, task, NOTICE_OUTPUT);
        link_send(rank, rank->chunk, chunk->bytes, 0, TAG_BYTES);
    }
    return rc;
}

/* How a job's leader keeps in touch with the front end. */
typedef struct {
    const Work *work;
    double next_look, next_progress;
} Polling;

/* Rank 0 shares its task with the front end. Another leader sends its progress, and only a cancellation can come. */
static bool cancel_is_requested(void *context)
{
    Polling *polling = context;
    const Rank *rank = polling->work->rank;
    const Task *task = polling->work->task;
    if (rank->world.rank == 0)
        return task->cancelled;
    const double now = clock_seconds();
    if (now < polling->next_look)
        return false;
    polling->next_look = now + LOOK_SECONDS;
    if (task->solving && now > polling->next_progress) {
        polling->next_progress = now + PROGRESS_SECONDS;
        link_send_notice(rank, task, NOTICE_PROGRESS);
    }
    return doorbell_wait(&rank->doorbell, rank->world.rank, TAG_COMMAND, 0, now) && !link_receive_command(rank);
}

static Status run_until_cancelled(const JobKind *kind, Work *work)
{
    cancel_broadcast_begin(work->team->comm, cancel_is_requested,
                           &(Polling){work, .next_look = clock_seconds() + LOOK_SECONDS});
    Status rc = kind->run(work);
    if (!kind_creates(kind)) /* a cancellation may have skipped the last steps on some ranks */
        rc = team_agree(work->team, rc, work->err);
    cancel_broadcast_end();
    if (rc == STATUS_CANCELLED)
        platform_forget_failures(work->rank->platform);
    return rc;
}

static Status run_on_own_ranks(const JobKind *kind, Work *work, Status earlier)
{
    const Command *command = work->command;
    Rank *rank = work->rank;
    work->team = platform_span_team(rank->platform, command_span(command));
    work->first = command->first;
    Status rc = staging_collect(rank, work->task, earlier, &work->shares);
    if (rc != STATUS_OK)
        return rc;
    work->resident = store_find(&rank->store, command->matrix);
    rc = kind->changes ? kind->run(work) : run_until_cancelled(kind, work);
    staging_free_inputs(rank, command, &work->shares);
    if (rc == STATUS_OK && command_has(command, KD__ROLE__SOLUTION))
        rc = staging_deliver(rank, work->task, &work->shares);
    return rc;
}

static Status run_job(Rank *rank, Task *task)
{
    const Command *command = task->command;
    const JobKind *kind = job_kind(command->job);
    const RankSpan own = command_span(command), reach = command_reach(command);
    Work work = {rank,    platform_span_team(rank->platform, reach), reach.first,          task,
                 command, store_find(&rank->store, command->matrix), .err = &task->outcome};
    platform_set_first_rank(rank->platform, own.first);
    Status rc = spans_are_equal(own, reach) ? STATUS_OK : kind->fetch_operand(&work);
    if (span_has(own, rank->world.rank))
        rc = run_on_own_ranks(kind, &work, rc);
    if (work.borrowed.object)
        work.borrowed.destroy(work.borrowed.object);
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
    case COMMAND_PUT:
    case COMMAND_GET: return relay(rank, task);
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

static void set_limits(const Rank *rank, const Command *command)
{
    SharedLimits shared = {0};
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        meter_allow(kind, &command->allowances[kind]);
    for (int k = 0; rank->doorbell.counters && k < SHARED_LIMITS; k++) {
        shared.counters[k] = &rank->doorbell.counters[command->ceilings.counters[k]];
        shared.ceilings[k] = command->ceilings.ceilings[k];
    }
    meter_share(&shared);
}

/* The leader collects each rank's change in memory. So no reply goes out before every rank has written its share. */
static void run_command(Rank *rank, Task *task)
{
    const Command *command = task->command;
    const RankSpan reach = command_reach(command);
    const int me = rank->world.rank, leader = command->first;
    const Usage before = meter_read();
    if (!command_is_relay(command))
        set_limits(rank, command);
    const Status rc = dispatch_command(rank, task);
    if (rc == STATUS_DEVICE && command->on_gpu)
        end_if_gpu_is_lost(rank, &task->outcome);
    meter_share(&(SharedLimits){0});
    task->outcome.status = rc;
    RankUsage usage = {meter_read(), platform_bytes_in_use(rank->platform)};
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        usage.change.bytes[kind] -= before.bytes[kind];
    if (me != leader) {
        link_send(rank, &usage, sizeof usage, leader, TAG_USAGE);
        return;
    }
    rank->usages[me] = usage;
    for (int other = reach.first; other < reach.end; other++)
        if (other != me)
            link_receive(rank, &rank->usages[other], sizeof usage, other, TAG_USAGE);
}

/* With a task of its own, since the request's is in another process or thread. */
static void obey(Rank *rank, Command *command)
{
    SolveReport report = {0};
    Task task = {.command = command, .report = &report};
    const bool leads = command->first == rank->world.rank;
    if (leads) {
        task.vector_offsets = rank->offsets;
        task.block_offsets = rank->offsets + rank->world.size + 1;
        task.vector_offsets[command->ranks] = -1;
    }
    run_command(rank, &task);
    if (leads)
        link_send_outcome(rank, &task, rank->usages + command_reach(command).first);
    report_clear(&report);
}

void rank_serve_task(Rank *rank, Queue *queue, Task *task)
{
    crash_notes_suspect(task->command->stored);
    if (task->command->first == 0)
        dispatch_task(rank, queue, task, run_command);
    else if (queue->is_serial)
        dispatch_task(rank, queue, task, NULL);
    else /* its dispatcher has passed it here, for an operand */
        obey(rank, task->command);
    crash_notes_suspect(0);
}

void rank_serve_queue(Rank *rank, Queue *queue)
{
    while (!queue->is_closed) {
        Task *task = queue_take(queue, 0, IDLE_POLL_SECONDS);
        if (task)
            rank_serve_task(rank, queue, task);
        else
            idle_poll(rank);
    }
}

void rank_serve_commands(Rank *rank)
{
    do {
        const double since = clock_seconds();
        while (!doorbell_wait(&rank->doorbell, rank->world.rank, TAG_COMMAND, IDLE_POLL_SECONDS, since))
            idle_poll(rank);
        if (!link_receive_command(rank))
            continue;
        crash_notes_suspect(rank->inbox->stored);
        obey(rank, rank->inbox);
        crash_notes_suspect(0);
    } while (rank->inbox->kind != COMMAND_STOP);
}
