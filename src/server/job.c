#include "src/server/job.h"

#include "src/base/clock.h"
#include "src/server/journal.h"
#include "src/server/kind.h"
#include "src/server/replies.h"
#include "src/server/shelf/shelf.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double DEFAULT_GATHER_SECONDS = 60;

static void detach(Call *call)
{
    if (call->session)
        call->session->call = NULL;
    call->session = NULL;
}

static void answer_with_failure(const Registry *registry, Job *job, const Fault *fault)
{
    for (int i = 0; i < job->call_count; i++) {
        Call *call = job->calls[i];
        if (call->session)
            reply_failure(registry, call->session, call->request->id, fault);
        detach(call);
    }
}

static void job_free(Registry *registry, Job *job)
{
    for (int i = 0; i < job->call_count; i++) {
        Call *call = job->calls[i];
        kd__request__free_unpacked(call->request, NULL);
        zmq_msg_close(&call->payload);
        zmq_msg_close(&call->solution);
        free(call->new_hold);
        free(call);
    }
    if (job->new_record)
        record_release(registry, job->new_record);
    Job **link = &registry->jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    ledger_count(registry->options.ledger, job->task.account, COUNT_REQUESTS, -1);
    report_clear(&job->task.report);
    free(job->task.order);
    free(job->task.payloads);
    free(job->calls);
    free(job);
}

void job_fail(Registry *registry, Job *job, const Fault *fault)
{
    journal_job(job, fault);
    answer_with_failure(registry, job, fault);
    job_free(registry, job);
}

static void enqueue(const Registry *registry, Job *job, JobState state)
{
    job->state = state;
    job->task.order->kind = state == JOB_PREPARING ? ORDER_PREPARE : ORDER_RUN;
    queue_add(registry->options.queue, &job->task);
}

/* ---- Finishing ---- */

static void count_traffic(Registry *registry, const Order *order)
{
    for (Kd__Role role = 0; role < ROLE_END; role++)
        for (int member = 0; order_has(order, role) && member < order->members; member++) {
            const Part *part = &order_parts(order, role)[member];
            const int64_t bytes = order_bytes(order, role, part->items);
            registry->streamed_bytes += part->place == KD__PLACE__STREAM ? bytes : 0;
            registry->shared_bytes += part->place == KD__PLACE__BUFFER ? bytes : 0;
        }
}

static void hand_over_matrix(Registry *registry, Job *job)
{
    for (int i = 0; i < job->call_count; i++) {
        Call *call = job->calls[i];
        *call->new_hold =
            (Hold){call->session->holds, job->new_record, call->membership, .handle = job->new_record->id};
        call->session->holds = call->new_hold;
        call->new_hold = NULL;
    }
    job->new_record->holders = job->call_count;
    job->new_record = NULL;
    registry->matrices++;
}

/* The matrix may have been released meanwhile. */
static void note_addition(const Registry *registry, uint64_t matrix)
{
    for (Record *record = registry->records; record; record = record->next)
        record->has_additions |= record->id == matrix;
}

void job_acknowledge(Registry *registry, Job *job, Kd__Done *done)
{
    journal_job(job, NULL);
    reply_with_done(registry, job->calls[0]->session, job->calls[0]->request->id, done, NULL);
    detach(job->calls[0]);
    job_free(registry, job);
}

static void succeed(Registry *registry, Job *job)
{
    /* An interrupted creation has been answered already, and job_free releases its matrix. */
    if (job->new_record && !job->task.cancelled)
        hand_over_matrix(registry, job);
    registry->finished_solves += job->kind->solves;
    if (job->kind->adds)
        note_addition(registry, job->task.order->matrix);
    count_traffic(registry, job->task.order);
    journal_job(job, job->task.cancelled && job->new_record ? &job->interruption : NULL);
    for (int member = 0; member < job->call_count; member++) {
        if (job->calls[member]->session)
            reply_done(registry, job, member);
        detach(job->calls[member]);
    }
    job_free(registry, job);
}

static void ask_for_streams(const Registry *registry, Job *job)
{
    job->state = JOB_RECEIVING;
    job->upload_start = clock_seconds();
    for (int member = 0; member < job->call_count; member++)
        if (job->calls[member]->owes_commit)
            reply_ready(registry, job, member);
}

/* All of its arrays are there. */
static void proceed(Registry *registry, Job *job)
{
    if (!job->item) {
        enqueue(registry, job, JOB_RUNNING);
        return;
    }
    job->state = JOB_STORING;
    intake_commit(registry, job);
}

static void finish_task(void *registry, Task *task)
{
    Job *job = (Job *)task;
    Fault fault;
    if (task->cancelled && (task->outcome.status != STATUS_OK || job->state == JOB_PREPARING)) {
        job_fail(registry, job, &job->interruption);
    } else if (task->outcome.status != STATUS_OK) {
        fault_from_error(&fault, &task->outcome);
        job_fail(registry, job, &fault);
    } else if (job->state == JOB_RUNNING) {
        succeed(registry, job);
    } else {
        ask_for_streams(registry, job);
    }
}

/* ---- Gathering and starting ---- */

static void stop_gathering(Registry *registry, Job *job, const Fault *failure)
{
    Job **link = &registry->gathering;
    while (*link != job)
        link = &(*link)->next_gathering;
    *link = job->next_gathering;
    if (!job->record || job->guest_stage)
        return;
    job->record->gatherings++;
    if (failure)
        job->record->gathering_failure = *failure;
}

static bool make_room_for_replies(Job *job)
{
    const Order *order = job->task.order;
    if (!(job->task.payloads = calloc((size_t)job->call_count, sizeof *job->task.payloads)))
        return false;
    for (int member = 0; member < job->call_count; member++) {
        Call *call = job->calls[member];
        if (job->new_record && !(call->new_hold = malloc(sizeof *call->new_hold)))
            return false;
        const Part *solution =
            order_has(order, KD__ROLE__SOLUTION) ? order_parts(order, KD__ROLE__SOLUTION) + member : NULL;
        if (solution && solution->place == KD__PLACE__INLINE &&
            zmq_msg_init_size(&call->solution, (size_t)order_bytes(order, KD__ROLE__SOLUTION, solution->items)) != 0) {
            zmq_msg_init(&call->solution);
            return false;
        }
        job->task.payloads[member] = (Payload){zmq_msg_data(&call->payload), zmq_msg_data(&call->solution)};
    }
    return true;
}

/* Asked once all members have come, so that they get one answer. The job itself has been counted already. */
static bool queue_has_room(Registry *registry, const Job *job, Fault *fault)
{
    Ledger *ledger = registry->options.ledger;
    if (job->calls[0]->session->mailbox) /* it was accepted long ago */
        return true;
    ledger_count(ledger, job->task.account, COUNT_REQUESTS, -1);
    const bool has_room = ledger_has_room(ledger, job->task.account, COUNT_REQUESTS, 1, fault);
    ledger_count(ledger, job->task.account, COUNT_REQUESTS, 1);
    return has_room;
}

static bool get_ready(Registry *registry, Job *job, Fault *fault)
{
    if (is_for_the_shelf(given_by(job, 0)))
        return intake_begin(registry, job, fault);
    return make_room_for_replies(job) || refuse(fault, MEMORY, "the daemon is out of host memory for a job");
}

static void start(Registry *registry, Job *job)
{
    Fault fault;
    stop_gathering(registry, job, NULL);
    if (!group_check(job, &fault) || !queue_has_room(registry, job, &fault) ||
        !declaration_to_order(registry, job, &fault) || !get_ready(registry, job, &fault)) {
        job_fail(registry, job, &fault);
        return;
    }
    for (int member = 0; member < job->call_count; member++)
        job->commits_owed += job->calls[member]->owes_commit;
    job->task.vector_offsets = job->new_record ? job->new_record->vector_offsets : NULL;
    job->task.block_offsets = job->new_record ? job->new_record->block_offsets : NULL;
    job->task.finish = finish_task;
    if (!job->commits_owed)
        proceed(registry, job);
    else if (job->item)
        ask_for_streams(registry, job);
    else
        enqueue(registry, job, JOB_PREPARING);
}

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
        detach(session->call);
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
        job->next = registry->jobs;
        job->next_gathering = registry->gathering;
        registry->jobs = registry->gathering = job;
        ledger_count(registry->options.ledger, session->account, COUNT_REQUESTS, 1);
    }
    call->membership = membership;
    add_call(job, call, session, inbound);
    if (job->call_count == job->expected_calls)
        start(registry, job);
    return true;
}

void job_commit(Registry *registry, Call *call)
{
    Job *job = call->job;
    if (job->state != JOB_RECEIVING || !call->owes_commit) {
        job_interrupt(registry, call,
                      &(Fault){KD__STATUS__PROTOCOL, "a commit came that the daemon had not asked for"});
        return;
    }
    call->owes_commit = false;
    if (--job->commits_owed > 0)
        return;
    job->upload_end = clock_seconds();
    proceed(registry, job);
}

/* ---- Ending early ---- */

/* A change to the matrix may yet take effect, and a solve may yet write to a shared buffer: their members must hear the
 * truth. */
static bool must_see_the_end(const Job *job)
{
    bool shares_solution = false;
    for (int member = 0; order_has(job->task.order, KD__ROLE__SOLUTION) && member < job->call_count; member++)
        shares_solution |= order_parts(job->task.order, KD__ROLE__SOLUTION)[member].place == KD__PLACE__BUFFER;
    return job->state == JOB_RUNNING && (job->kind->changes || shares_solution);
}

void job_abort(Registry *registry, Job *job, const Fault *fault)
{
    if (job->state == JOB_GATHERING)
        stop_gathering(registry, job, fault);
    if (job->item)
        intake_abandon(registry, job);
    if (job->state == JOB_GATHERING || job->state == JOB_RECEIVING || job->state == JOB_STORING ||
        queue_withdraw(registry->options.queue, &job->task)) {
        job_fail(registry, job, fault);
        return;
    }
    if (!job->task.cancelled)
        job->interruption = *fault;
    job->task.cancelled = true;
    if (!must_see_the_end(job) || fault->status == KD__STATUS__LOST)
        answer_with_failure(registry, job, fault);
}

bool job_is_awaited(const Job *job)
{
    bool awaited = false;
    for (int member = 0; member < job->call_count; member++)
        awaited |= job->calls[member]->session && !job->calls[member]->session->mailbox;
    return awaited && (job->state == JOB_PREPARING || job->state == JOB_RUNNING ||
                       (job->state == JOB_STORING && kind_creates(job->kind)));
}

void job_interrupt(Registry *registry, Call *call, const Fault *own)
{
    Fault fault;
    group_blame(&call->membership, own, &fault);
    job_abort(registry, call->job, &fault);
}

void job_leave(Registry *registry, Call *call)
{
    detach(call);
    job_interrupt(registry, call, &(Fault){KD__STATUS__CANCELLED, "the client has disconnected"});
}

void jobs_release(Registry *registry, Session *session, Hold *hold)
{
    Record *record = hold->record;
    Fault fault;
    if (!hold->guest_release && record->first_to_leave < 0)
        record->first_to_leave = hold->membership.number;
    Job *waiting = hold->guest_release ? NULL : find_gathering(registry, record->account, record, NULL);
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
