#include "src/server/jobs/rendezvous.h"

#include "kernels/clock.h"
#include "src/server/jobs/group.h"
#include "src/server/jobs/lifecycle.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double DEFAULT_RENDEZVOUS_SECONDS = 60;

static const char *group_name(const Kd__Job *given)
{
    const JobKind *kind = job_kind(given->kind_case);
    const Kd__Member *member = kind_creates(kind) ? kind->extent(given).member : NULL;
    return member ? member->group : NULL;
}

static uint64_t group_key(const Account *account, const char *group) { return hash_text((uintptr_t)account, group); }

static Job *find_group(const Registry *registry, const Account *account, const char *group)
{
    HASH_FOREACH (job, &registry->groups, group_key(account, group), Job, by_group)
        if (job->task.account == account && strcmp(group, group_name(member_job(job, 0))) == 0)
            return job;
    return NULL;
}

static bool reserve_call(Job *job)
{
    if (job->call_count < job->call_capacity)
        return true;
    MemberRequest **calls = realloc(job->calls, sizeof(MemberRequest *) * (size_t)(2 * job->call_capacity + 1));
    if (!calls)
        return false;
    job->calls = calls;
    job->call_capacity = 2 * job->call_capacity + 1;
    return true;
}

static void add_call(Job *job, MemberRequest *call, Session *session, Inbound *inbound)
{
    const double asked = inbound->request->job->gather_seconds,
                 seconds = asked > 0 ? asked : DEFAULT_RENDEZVOUS_SECONDS;
    call->job = job;
    call->session = session;
    call->request = inbound->request;
    inbound->request = NULL;
    zmq_msg_init(&call->solution);
    zmq_msg_init(&call->payload);
    zmq_msg_move(&call->payload, &inbound->envelope.payload);
    session->call = job->calls[job->call_count++] = call;
    if (call->membership.count > job->expected_calls)
        job->expected_calls = call->membership.count;
    if (clock_seconds() + seconds < job->rendezvous_deadline) {
        job->rendezvous_seconds = seconds;
        job->rendezvous_deadline = clock_seconds() + seconds;
    }
}

static bool refuse_released(const MatrixRecord *record, Fault *fault)
{
    return refuse(fault, INPUT, "member %d has released the matrix or disconnected", record->first_to_leave);
}

static bool find_membership(Session *session, const Kd__Job *given, MatrixRecord **record, Membership *membership,
                            Fault *fault)
{
    *record = NULL;
    if (kind_creates(job_kind(given->kind_case)))
        return group_read_membership(given, membership, fault);
    MatrixHandle *handle = session_handle(session, given->matrix);
    if (!handle)
        return refuse(fault, INPUT, "this client holds no matrix %" PRIu64, given->matrix);
    *record = handle->record;
    *membership = handle->membership;
    if (handle->guest_release)
        return !job_kind(given->kind_case)->changes ||
               refuse(fault, INPUT, "a matrix that %s cannot be changed",
                      handle->record->kept_as ? "is kept under a name" : "another client has created");
    if (handle->jobs++ < handle->record->rendezvous_count) {
        *fault = handle->record->rendezvous_failure;
        return false;
    }
    return handle->record->first_to_leave < 0 || refuse_released(handle->record, fault);
}

bool job_submit(Registry *registry, Session *session, Inbound *inbound, Fault *fault)
{
    const Kd__Job *given = inbound->request->job;
    MatrixRecord *record;
    Membership membership;
    if (session->call && !session->call->job->task.cancelled)
        return refuse(fault, PROTOCOL, "a connection has one job at a time, and the last has not been answered");
    if (session->call) /* the client has stopped waiting for a job that it cancelled */
        call_detach(session->call);
    if (!job_kind(given->kind_case))
        return refuse(fault, PROTOCOL, "the job is empty, or of a kind that this daemon does not know");
    if (!session->local_reply && zmq_msg_size(&inbound->envelope.payload) > (size_t)inbound_chunk_bytes())
        return refuse(fault, PROTOCOL, "a job's payload has at most %d bytes", inbound_chunk_bytes());
    if (!find_membership(session, given, &record, &membership, fault))
        return false;

    const Task *guest = record ? session_handle(session, given->matrix)->guest_release : NULL;
    const char *group = group_name(given);
    Job *waiting = group ? find_group(registry, session->account, group) : NULL;
    if (record && !guest)
        waiting = record->awaiting_members;
    Job *job = waiting ? waiting : calloc(1, sizeof *job);
    MemberRequest *call = calloc(1, sizeof *call);
    if (!job || !call || !reserve_call(job)) {
        free(waiting ? NULL : job);
        free(call);
        return refuse(fault, MEMORY, "the daemon is out of host memory for a job");
    }
    if (!waiting) {
        job->kind = job_kind(given->kind_case);
        job->record = record;
        job->guest_stage = guest ? guest->command->matrix : 0;
        job->rendezvous_deadline = INFINITY;
        job->task.account = session->account;
        job->arrival = clock_seconds();
        job->detached_as = session->local_reply ? session->local_reply->detached_job : 0;
        LIST_INSERT_HEAD(&registry->jobs, job, in_registry);
        LIST_INSERT_HEAD(&registry->awaiting_members, job, awaiting);
        if (group)
            hash_insert(&registry->groups, &job->by_group, group_key(session->account, group));
        if (record && !guest)
            record->awaiting_members = job;
        ledger_count(registry->options.ledger, session->account, COUNT_REQUESTS, 1);
    }
    if (!session->local_reply) /* the header is held as a request and as a command */
        job_hold(registry, job,
                 (waiting ? 0 : sizeof *job) + sizeof *call + inbound->request_bytes +
                     zmq_msg_size(&inbound->envelope.header) + zmq_msg_size(&inbound->envelope.payload));
    call->membership = membership;
    add_call(job, call, session, inbound);
    if (job->call_count == job->expected_calls)
        job_start(registry, job);
    else if (session->account->counts[COUNT_REQUESTS] > 1 && !session_may_hold(registry, session, 1, fault))
        job_abort(registry, job, fault); /* its wait may be long */
    return true;
}

void jobs_release(Registry *registry, Session *session, MatrixHandle *handle)
{
    MatrixRecord *record = handle->record;
    Fault fault;
    if (handle->guest_release) {
        /* A queued job would allocate the staging areas again, and they would leak. */
        if (session->call && session->call->job->guest_stage == handle->guest_release->command->matrix)
            job_abort(registry, session->call->job, &(Fault){KD__STATUS__INPUT, "the matrix has been released"});
        handle_close(registry, session, handle);
        return;
    }
    if (record->first_to_leave < 0)
        record->first_to_leave = handle->membership.number;
    if (record->awaiting_members && !refuse_released(record, &fault))
        job_abort(registry, record->awaiting_members, &fault);
    handle_close(registry, session, handle);
}

void jobs_expire_rendezvous(Registry *registry)
{
    const double now = clock_seconds();
    for (Job *job = LIST_FIRST(&registry->awaiting_members), *next; job; job = next) {
        Fault fault;
        next = LIST_NEXT(job, awaiting);
        if (now > job->rendezvous_deadline && !group_check(job, &fault))
            job_abort(registry, job, &fault);
    }
}
