#include "src/server/monitor/journal.h"

#include "src/server/monitor/metrics.h"

static bool logs;

void journal_start(bool writes_lines)
{
    logs = writes_lines;
    for (Kd__Status status = KD__STATUS__PRECONDITIONER; status <= KD__STATUS__NOT_FINITE; status++)
        metric_add(METRIC_FAILURES, LABELS(fault_status_name(status)), 0);
}

/* ---- Requests are inspected by protobuf reflection, so a new kind needs no code here. ---- */

typedef struct {
    const char *kind;
    const ProtobufCMessage *message; /* or NULL */
} Subject;

static const void *field_of(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    return *(const void *const *)((const char *)message + field->offset);
}

static Subject choice_of(const ProtobufCMessage *message, unsigned kind_case)
{
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(message->descriptor, kind_case);
    if (!field)
        return (Subject){"unknown", NULL};
    return (Subject){field->name, field->type == PROTOBUF_C_TYPE_MESSAGE ? field_of(message, field) : NULL};
}

static const Kd__Job *job_of(const Kd__Request *request)
{
    return request && request->kind_case == KD__REQUEST__KIND_JOB ? request->job : NULL;
}

/* Storing a job is a request of its own, so that running it later is not counted twice. */
static Subject subject_of(const Kd__Request *request)
{
    const Kd__Job *job = job_of(request);
    if (job && (*job->name || job->detach))
        return (Subject){*job->name ? "keep" : "submit", NULL};
    if (job)
        return choice_of(&job->base, job->kind_case);
    return request ? choice_of(&request->base, request->kind_case) : (Subject){"unknown", NULL};
}

const char *journal_kind(const Kd__Request *request) { return subject_of(request).kind; }

static const Kd__Subject *as_query(Subject subject)
{
    const bool is_one = subject.message && subject.message->descriptor == &kd__subject__descriptor;
    return is_one ? (const Kd__Subject *)subject.message : NULL;
}

/* ---- Lines and metrics. With the request log off, records are NULL, which Jansson ignores. ---- */

json_t *journal_begin(const char *user, const char *kind, const Fault *failure)
{
    const char *status = fault_status_name(failure ? failure->status : KD__STATUS__OK);
    metric_add(METRIC_REQUESTS, LABELS(kind), 1);
    if (failure)
        metric_add(METRIC_FAILURES, LABELS(status), 1);
    if (!logs)
        return NULL;
    json_t *record = log_record();
    log_put_text(record, "request", kind);
    log_put_text(record, "user", user);
    log_put_text(record, "status", status);
    log_put_text(record, "error", failure ? failure->message : NULL);
    return record;
}

json_t *journal_begin_request(const char *user, const Kd__Request *request, const Fault *failure)
{
    const Subject subject = subject_of(request);
    const Kd__Subject *query = as_query(subject);
    json_t *record = journal_begin(user, subject.kind, failure);
    if (!record || !request)
        return record;
    if (query) {
        log_put_text(record, "name", query->name);
        log_put_number(record, "job", query->job);
    } else if (request->kind_case == KD__REQUEST__KIND_FETCH) {
        log_put_number(record, "job", request->fetch->job);
    } else if (job_of(request)) {
        log_put_text(record, "name", request->job->name);
        log_put_text(record, "options", request->job->options);
    }
    return record;
}

static bool belongs_to_a_job(const Kd__Request *request)
{
    const Kd__Request__KindCase kind = request->kind_case;
    const Kd__Subject *query = as_query(subject_of(request));
    if (query)
        return query->again;
    return kind == KD__REQUEST__KIND_JOB || kind == KD__REQUEST__KIND_PING || kind == KD__REQUEST__KIND_PUT ||
           kind == KD__REQUEST__KIND_GET || kind == KD__REQUEST__KIND_COMMIT;
}

void journal_request(const char *user, const Kd__Request *request, const Fault *failure)
{
    if (failure || !belongs_to_a_job(request))
        log_write(journal_begin_request(user, request, failure));
}
