#include "src/server/jobs/lifecycle.h"

#include "kernels/clock.h"
#include "src/server/jobs/declaration.h"
#include "src/server/jobs/group.h"
#include "src/server/jobs/job_journal.h"
#include "src/server/jobs/replies.h"

#include <stdlib.h>

void call_detach(MemberRequest *call)
{
    if (call->session)
        call->session->call = NULL;
    call->session = NULL;
}

void job_hold(const Registry *registry, Job *job, size_t bytes)
{
    job->held_bytes += (int64_t)bytes;
    ledger_hold(registry->options.ledger, job->task.account, (int64_t)bytes, RANK_0, false);
}

static void end_rendezvous(Registry *registry, Job *job, const Fault *failure)
{
    LIST_REMOVE(job, awaiting);
    hash_remove(&registry->groups, &job->by_group);
    if (!job->record || job->guest_stage)
        return;
    job->record->awaiting_members = NULL;
    job->record->rendezvous_count++;
    if (failure)
        job->record->rendezvous_failure = *failure;
}

static void reply_failure_to_all(Registry *registry, Job *job, const Fault *fault)
{
    for (int i = 0; i < job->call_count; i++) {
        MemberRequest *call = job->calls[i];
        if (call->session)
            reply_failure(registry, call->session, call->request->id, fault);
        call_detach(call);
    }
}

static void job_free(Registry *registry, Job *job)
{
    for (int i = 0; i < job->call_count; i++) {
        MemberRequest *call = job->calls[i];
        kd__request__free_unpacked(call->request, NULL);
        zmq_msg_close(&call->payload);
        zmq_msg_close(&call->solution);
        free(call->new_handle);
        free(call);
    }
    if (job->new_record)
        record_release(registry, job->new_record);
    if (job->stage_release)
        release_enqueue(registry, job->stage_release);
    LIST_REMOVE(job, in_registry);
    ledger_count(registry->options.ledger, job->task.account, COUNT_REQUESTS, -1);
    ledger_hold(registry->options.ledger, job->task.account, -job->held_bytes, RANK_0, false);
    report_clear(&job->report);
    free(job->task.command);
    free(job->task.payloads);
    free(job->calls);
    free(job);
}

void job_fail(Registry *registry, Job *job, const Fault *fault)
{
    journal_job(job, fault);
    reply_failure_to_all(registry, job, fault);
    job_free(registry, job);
}

static void enqueue(const Registry *registry, Job *job, JobState state)
{
    job->state = state;
    job->task.command->kind = state == JOB_PREPARING ? COMMAND_PREPARE : COMMAND_RUN;
    queue_add(registry->options.queue, &job->task);
}

/* ---- Finishing ---- */

static void count_traffic(Registry *registry, const Command *command)
{
    for (Kd__Role role = 0; role < ROLE_END; role++)
        for (int member = 0; command_has(command, role) && member < command->members; member++) {
            const Part *part = &command_parts(command, role)[member];
            const int64_t bytes = command_bytes(command, role, part->items);
            registry->streamed_bytes += part->place == KD__PLACE__STREAM ? bytes : 0;
            registry->shared_bytes += place_is_buffer(part->place) ? bytes : 0;
        }
}

static void create_handles(Registry *registry, Job *job)
{
    for (int i = 0; i < job->call_count; i++) {
        MemberRequest *call = job->calls[i];
        *call->new_handle =
            (MatrixHandle){.record = job->new_record, .membership = call->membership, .id = job->new_record->id};
        handle_add(call->session, call->new_handle);
        call->new_handle = NULL;
    }
    job->new_record->upload_seconds = job->deadline > 0 ? clock_seconds() - job->arrival : 0;
    job->new_record = NULL;
    registry->matrices++;
}

/* The matrix may have been released meanwhile. */
static void note_addition(const Registry *registry, uint64_t matrix)
{
    MatrixRecord *record = record_find(registry, matrix);
    if (record)
        record->has_additions = true;
}

void job_acknowledge(Registry *registry, Job *job, Kd__Done *done)
{
    journal_job(job, NULL);
    reply_with_done(registry, job->calls[0]->session, job->calls[0]->request->id, done, NULL);
    call_detach(job->calls[0]);
    job_free(registry, job);
}

static void finish_successfully(Registry *registry, Job *job)
{
    /* A cancelled creation has had its reply already, and job_free releases its matrix. */
    if (job->new_record && !job->task.cancelled)
        create_handles(registry, job);
    registry->finished_solves += job->kind->solves;
    if (job->kind->adds)
        note_addition(registry, job->task.command->matrix);
    count_traffic(registry, job->task.command);
    journal_job(job, job->task.cancelled && job->new_record ? &job->interruption : NULL);
    for (int member = 0; member < job->call_count; member++) {
        if (job->calls[member]->session)
            reply_done(registry, job, member);
        call_detach(job->calls[member]);
    }
    job_free(registry, job);
}

static void ask_for_streams(Registry *registry, Job *job)
{
    job->state = JOB_RECEIVING;
    job->upload_start = clock_seconds();
    for (int member = 0; member < job->call_count; member++)
        if (job->calls[member]->commit_pending)
            reply_ready(registry, job, member);
}

/* Called once all of the job's arrays have arrived. */
static void run_or_store(Registry *registry, Job *job)
{
    if (!job->entry) {
        enqueue(registry, job, JOB_RUNNING);
        return;
    }
    job->state = JOB_STORING;
    registry->submit_hooks->commit(registry, job);
}

static void note_shortage(const Job *job, Shortage shortage)
{
    const Session *session = job->calls[0]->session;
    if (session && session->local_reply)
        session->local_reply->shortage = shortage;
}

static void finish_task(void *registry, Task *task)
{
    Job *job = (Job *)task;
    Fault fault;
    if (task->cancelled && (task->outcome.status != STATUS_OK || job->state == JOB_PREPARING)) {
        job_fail(registry, job, &job->interruption);
    } else if (task->outcome.status != STATUS_OK) {
        fault_from_error(&fault, &task->outcome);
        note_shortage(job, task->shortage);
        job_fail(registry, job, &fault);
    } else if (job->state == JOB_RUNNING) {
        finish_successfully(registry, job);
    } else {
        ask_for_streams(registry, job);
    }
}

/* ---- Starting ---- */

static bool allocate_replies(const Registry *registry, Job *job)
{
    const Command *command = job->task.command;
    if (!(job->task.payloads = calloc((size_t)job->call_count, sizeof *job->task.payloads)))
        return false;
    for (int member = 0; member < job->call_count; member++) {
        MemberRequest *call = job->calls[member];
        if (job->new_record && !(call->new_handle = malloc(sizeof *call->new_handle)))
            return false;
        const Part *solution =
            command_has(command, KD__ROLE__SOLUTION) ? command_parts(command, KD__ROLE__SOLUTION) + member : NULL;
        if (solution && solution->place == KD__PLACE__INLINE &&
            zmq_msg_init_size(&call->solution, (size_t)command_bytes(command, KD__ROLE__SOLUTION, solution->items)) !=
                0) {
            zmq_msg_init(&call->solution);
            return false;
        }
        if (!call->session->local_reply)
            job_hold(registry, job, zmq_msg_size(&call->solution));
        job->task.payloads[member] = (Payload){zmq_msg_data(&call->payload), zmq_msg_data(&call->solution)};
    }
    return true;
}

/* Checked once all members have arrived, so that they get the same reply. The job itself is already counted. A user's
 * only job may pass the limit of memory by its request, so that it can use what the user already holds. */
static bool check_limits(Registry *registry, const Job *job, Fault *fault)
{
    Ledger *ledger = registry->options.ledger;
    const Session *session = job->calls[0]->session;
    if (session->local_reply) /* a replay, checked at submission */
        return true;
    ledger_count(ledger, job->task.account, COUNT_REQUESTS, -1);
    ledger_hold(ledger, job->task.account, -job->held_bytes, RANK_0, false);
    const bool has_room =
        inbound_check_backlog(job->calls[0]->request, registry->options.store, session->backlog, fault) &&
        ledger_check_count(ledger, job->task.account, COUNT_REQUESTS, 1, fault) &&
        (job->task.account->counts[COUNT_REQUESTS] == 0 || session_may_hold(registry, session, job->held_bytes, fault));
    ledger_hold(ledger, job->task.account, job->held_bytes, RANK_0, false);
    ledger_count(ledger, job->task.account, COUNT_REQUESTS, 1);
    return has_room;
}

static bool prepare_job(Registry *registry, Job *job, Fault *fault)
{
    if (is_persistent(member_job(job, 0)))
        return registry->submit_hooks->begin(registry, job, fault);
    if (allocate_replies(registry, job))
        return true;
    note_shortage(job, SHORTAGE_POSSIBLE);
    return refuse(fault, MEMORY, "the daemon is out of host memory for a job");
}

void job_start(Registry *registry, Job *job)
{
    Fault fault;
    end_rendezvous(registry, job, NULL);
    if (!group_check(job, &fault) || !check_limits(registry, job, &fault) ||
        !declaration_to_command(registry, job, &fault) || !prepare_job(registry, job, &fault)) {
        job_fail(registry, job, &fault);
        return;
    }
    for (int member = 0; member < job->call_count; member++)
        job->commits_pending += job->calls[member]->commit_pending;
    job->task.vector_offsets = job->new_record ? job->new_record->vector_offsets : NULL;
    job->task.block_offsets = job->new_record ? job->new_record->block_offsets : NULL;
    job->task.report = &job->report;
    job->task.finish = finish_task;
    if (!job->commits_pending)
        run_or_store(registry, job);
    else if (job->entry)
        ask_for_streams(registry, job);
    else
        enqueue(registry, job, JOB_PREPARING);
}

void job_commit(Registry *registry, MemberRequest *call)
{
    Job *job = call->job;
    if (job->state != JOB_RECEIVING || !call->commit_pending) {
        job_interrupt(
            registry, call,
            &(Fault){KD__STATUS__PROTOCOL, "unexpected commit: the job is not waiting for this member's streams"});
        return;
    }
    call->commit_pending = false;
    if (--job->commits_pending > 0)
        return;
    job->upload_end = clock_seconds();
    run_or_store(registry, job);
}

/* ---- Cancellation ---- */

/* A running change to the matrix may still take effect, and a running solve may still write to a shared buffer. So
 * their members must wait for the real outcome. */
static bool must_await_outcome(const Job *job)
{
    bool shares_solution = false;
    for (int member = 0; command_has(job->task.command, KD__ROLE__SOLUTION) && member < job->call_count; member++)
        shares_solution |= place_is_buffer(command_parts(job->task.command, KD__ROLE__SOLUTION)[member].place);
    return job->state == JOB_RUNNING && (job->kind->changes || shares_solution);
}

void job_abort(Registry *registry, Job *job, const Fault *fault)
{
    if (job->state == JOB_AWAITING_MEMBERS)
        end_rendezvous(registry, job, fault);
    if (job->entry)
        registry->submit_hooks->abandon(registry, job);
    if (job->state == JOB_AWAITING_MEMBERS || job->state == JOB_RECEIVING || job->state == JOB_STORING ||
        queue_withdraw(registry->options.queue, &job->task)) {
        job_fail(registry, job, fault);
        return;
    }
    if (!job->task.cancelled)
        job->interruption = *fault;
    job->task.cancelled = true;
    for (int member = 0; member < job->call_count; member++)
        if (job->calls[member]->session)
            job->calls[member]->session->cancelled = task_mark(&job->task);
    if (!must_await_outcome(job) || fault->status == KD__STATUS__LOST)
        reply_failure_to_all(registry, job, fault);
}

bool job_is_awaited(const Job *job)
{
    bool awaited = false;
    for (int member = 0; member < job->call_count; member++)
        awaited |= job->calls[member]->session && !job->calls[member]->session->local_reply;
    return awaited && (job->state == JOB_PREPARING || job->state == JOB_RUNNING ||
                       (job->state == JOB_STORING && kind_creates(job->kind)));
}

void job_interrupt(Registry *registry, MemberRequest *call, const Fault *own)
{
    Fault fault;
    group_member_fault(&call->membership, own, &fault);
    job_abort(registry, call->job, &fault);
}

void job_leave(Registry *registry, MemberRequest *call)
{
    call_detach(call);
    job_interrupt(registry, call, &(Fault){KD__STATUS__CANCELLED, "the client has disconnected"});
}
