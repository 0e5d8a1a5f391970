#include "src/server/jobs/gathering.h"

#include "src/base/clock.h"
#include "src/server/jobs/course.h"
#include "src/server/jobs/group.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double DEFAULT_GATHER_SECONDS = 60;

static const char *group_name(const Kd__Job *given)
{
    const JobKind *kind = job_kind(given->kind_case);
    const Kd__Member *member = kind_creates(kind) ? kind->extent(given).member : NULL;
    return member ? member->group : NULL;
}

static Job *find_gathering(const Registry *registry, const Account *account, const Record *record, const char *group)
{
    for (Job *job = registry->gathering; job; job = job->next_gathering) {
        const char *name = group_name(job->calls[0]->request->job);
        if (job->task.account == account &&
            (record ? job->record == record : group && name && strcmp(group, name) == 0))
            return job;
    }
    return NULL;
}

static bool make_room_for_call(Job *job)
{
    if (job->call_count < job->call_room)
        return true;
    Call **calls = realloc(job->calls, sizeof(Call *) * (size_t)(2 * job->call_room + 1));
    if (!calls)
        return false;
    job->calls = calls;
    job->call_room = 2 * job->call_room + 1;
    return true;
}

static void add_call(Job *job, Call *call, Session *session, Inbound *inbound)
{
    const double asked = inbound->request->job->gather_seconds, seconds = asked > 0 ? asked : DEFAULT_GATHER_SECONDS;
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
    if (clock_seconds() + seconds < job->gather_deadline) {
        job->gather_seconds = seconds;
        job->gather_deadline = clock_seconds() + seconds;
    }
}

static bool describe_departure(const Record *record, Fault *fault)
{
    return refuse(fault, INPUT, "member %d has released the matrix or disconnected", record->first_to_leave);
}

static bool find_place(Session *session, const Kd__Job *given, Record **record, Membership *membership, Fault *fault)
{
    *record = NULL;
    if (kind_creates(job_kind(given->kind_case)))
        return group_read_membership(given, membership, fault);
    Hold *hold = session_hold(session, given->matrix);
    if (!hold)
        return refuse(fault, INPUT, "this client holds no matrix %" PRIu64, given->matrix);
    *record = hold->record;
    *membership = hold->membership;
    if (hold->guest_release)
        return !job_kind(given->kind_case)->changes ||
               refuse(fault, INPUT, "a matrix that %s cannot be changed",
                      hold->record->kept_as ? "is kept under a name" : "another client has created");
    if (hold->jobs++ < hold->record->gatherings) {
        *fault = hold->record->gathering_failure;
        return false;
    }
    return hold->record->first_to_leave < 0 || describe_departure(hold->record, fault);
}

bool job_submit(Registry *registry, Session *session, Inbound *inbound, Fault *fault)
{
    const Kd__Job *given = inbound->request->job;
    Record *record;
    Membership membership;
    if (session->call && !session->call->job->task.cancelled)
        return refuse(fault, PROTOCOL, "a connection has one job at a time, and the last has not been answered");
    if (session->call) /* the client has given up waiting for the end of a job that it cancelled */
        call_detach(session->call);
    if (!job_kind(given->kind_case))
        return refuse(fault, PROTOCOL, "the job is empty, or of a kind that this daemon does not know");
    if (!session->mailbox && zmq_msg_size(&inbound->envelope.payload) > (size_t)inbound_chunk_bytes())
        return refuse(fault, PROTOCOL, "a job's payload has at most %d bytes", inbound_chunk_bytes());
    if (!find_place(session, given, &record, &membership, fault))
        return false;

    const Task *guest = record ? session_hold(session, given->matrix)->guest_release : NULL;
    Job *gathering = guest ? NULL : find_gathering(registry, session->account, record, group_name(given));
    Job *job = gathering ? gathering : calloc(1, sizeof *job);
    Call *call = calloc(1, sizeof *call);
    if (!job || !call || !make_room_for_call(job)) {
        free(gathering ? NULL : job);
        free(call);
        return refuse(fault, MEMORY, "the daemon is out of host memory for a job");
    }
    if (!gathering) {
        job->kind = job_kind(given->kind_case);
        job->record = record;
        job->guest_stage = guest ? guest->order->matrix : 0;
        job->gather_deadline = INFINITY;
        job->task.account = session->account;
        job->arrival = clock_seconds();
        job->detached_as = session->mailbox ? session->mailbox->detached_job : 0;
        job->next = registry->jobs;
        job->next_gathering = registry->gathering;
        registry->jobs = registry->gathering = job;
        ledger_count(registry->options.ledger, session->account, COUNT_REQUESTS, 1);
    }
    call->membership = membership;
    add_call(job, call, session, inbound);
    if (job->call_count == job->expected_calls)
        job_start(registry, job);
    return true;
}

void jobs_release(Registry *registry, Session *session, Hold *hold)
{
    Record *record = hold->record;
    Fault fault;
    if (hold->guest_release) {
        /* Its job would make the staging areas anew, and nothing would free them. */
        if (session->call && session->call->job->guest_stage == hold->guest_release->order->matrix)
            job_abort(registry, session->call->job, &(Fault){KD__STATUS__INPUT, "the matrix has been released"});
        hold_drop(registry, session, hold);
        return;
    }
    if (record->first_to_leave < 0)
        record->first_to_leave = hold->membership.number;
    Job *waiting = find_gathering(registry, record->account, record, NULL);
    if (waiting && !describe_departure(record, &fault))
        job_abort(registry, waiting, &fault);
    hold_drop(registry, session, hold);
}

void jobs_expire(Registry *registry)
{
    const double now = clock_seconds();
    for (Job *job = registry->gathering, *next; job; job = next) {
        Fault fault;
        next = job->next_gathering;
        if (now > job->gather_deadline && !group_check(job, &fault))
            job_abort(registry, job, &fault);
    }
}
