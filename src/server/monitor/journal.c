#include "src/server/monitor/journal.h"

#include "src/base/clock.h"
#include "src/server/monitor/log.h"
#include "src/server/monitor/metrics.h"

#include <math.h>
#include <string.h>

static bool logs;

void journal_start(bool writes_lines)
{
    logs = writes_lines;
    for (Kd__Status status = KD__STATUS__PRECONDITIONER; status <= KD__STATUS__INTERNAL; status++)
        metric_add(METRIC_FAILURES, LABELS(fault_status_name(status)), 0);
}

/* ---- What a request asks for is read through the schema, so that a new kind needs nothing here. ---- */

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

static const Kd__Subject *as_question(Subject subject)
{
    const bool is_one = subject.message && subject.message->descriptor == &kd__subject__descriptor;
    return is_one ? (const Kd__Subject *)subject.message : NULL;
}

/* ---- Lines and counts. With the log of requests off, a record is NULL, which Jansson lets pass. ---- */

static void put_integer(json_t *record, const char *key, int64_t value)
{
    json_object_set_new(record, key, json_integer(value));
}

static void put_real(json_t *record, const char *key, double value)
{
    json_object_set_new(record, key, isfinite(value) ? json_real(value) : json_null());
}

static void put_number(json_t *record, const char *key, uint64_t number)
{
    if (number)
        put_integer(record, key, (int64_t)number);
}

static json_t *begin(const char *user, const char *kind, const Fault *failure)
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

static json_t *begin_request(const char *user, const Kd__Request *request, const Fault *failure)
{
    const Subject subject = subject_of(request);
    const Kd__Subject *question = as_question(subject);
    json_t *record = begin(user, subject.kind, failure);
    if (!record || !request)
        return record;
    if (question) {
        log_put_text(record, "name", question->name);
        put_number(record, "job", question->job);
    } else if (request->kind_case == KD__REQUEST__KIND_FETCH) {
        put_number(record, "job", request->fetch->job);
    } else if (job_of(request)) {
        log_put_text(record, "name", request->job->name);
        log_put_text(record, "options", request->job->options);
    }
    return record;
}

static bool belongs_to_a_job(const Kd__Request *request)
{
    const Kd__Request__KindCase kind = request->kind_case;
    const Kd__Subject *question = as_question(subject_of(request));
    if (question)
        return question->again;
    return kind == KD__REQUEST__KIND_JOB || kind == KD__REQUEST__KIND_PING || kind == KD__REQUEST__KIND_PUT ||
           kind == KD__REQUEST__KIND_GET || kind == KD__REQUEST__KIND_COMMIT;
}

void journal_request(const char *user, const Kd__Request *request, const Fault *failure)
{
    if (failure || !belongs_to_a_job(request))
        log_write(begin_request(user, request, failure));
}

static void note_phase(json_t *record, const char *kind, const char *phase, double seconds)
{
    char key[32];
    if (!(seconds > 0))
        return;
    snprintf(key, sizeof key, "%s_seconds", phase);
    put_real(record, key, seconds);
    metric_add(METRIC_PHASES, LABELS(kind, phase), seconds);
}

/* The line has the worst of the right-hand sides. */
static void note_solve(json_t *record, const SolveReport *report)
{
    const ColumnResult *worst = report->columns;
    int64_t iterations = 0;
    for (const ColumnResult *column = worst; column < report->columns + report->column_count; column++) {
        iterations += column->iterations;
        metric_add(METRIC_SOLVES, LABELS(stop_reason_name(column->reason)), 1);
        if (worst->reason == REASON_CONVERGED &&
            (column->reason != REASON_CONVERGED || column->relative_residual > worst->relative_residual))
            worst = column;
    }
    metric_add(METRIC_ITERATIONS, LABELS(report->method, report->pc), (double)iterations);
    log_put_text(record, "method", report->method);
    log_put_text(record, "pc", report->pc);
    log_put_text(record, "reason", stop_reason_name(worst->reason));
    put_integer(record, "iterations", iterations);
    put_real(record, "relative_residual", worst->relative_residual);
}

void journal_job(const Job *job, const Fault *failure)
{
    const Kd__Request *request = job->calls[0]->request;
    const bool solved = !failure && job->task.report.column_count > 0;
    const SolveReport *report = solved ? &job->task.report : &(SolveReport){0};
    const char *kind = subject_of(request).kind;
    const uint64_t matrix = job->task.order ? job->task.order->matrix : request->job->matrix;
    const double now = clock_seconds(), seconds = now - job->arrival;
    const double upload = job->upload_start ? (job->upload_end ? job->upload_end : now) - job->upload_start : 0;
    json_t *record = begin_request(job->task.account->user, request, failure);
    put_number(record, "job", job->detached_as);
    put_number(record, "matrix", matrix);
    if (job->call_count > 1)
        put_integer(record, "members", job->call_count);
    if (solved)
        note_solve(record, report);
    put_real(record, "seconds", seconds);
    if (!*request->job->name && !request->job->detach)
        metric_observe_duration(seconds);
    note_phase(record, kind, "queue", seconds - upload - job->task.seconds);
    note_phase(record, kind, "upload", upload);
    note_phase(record, kind, "analysis", report->analysis_seconds);
    note_phase(record, kind, "setup", report->setup_seconds - report->analysis_seconds);
    note_phase(record, kind, "solve", report->solve_seconds);
    note_phase(record, kind, "work", job->task.seconds - report->setup_seconds - report->solve_seconds);
    log_write(record);
}

void journal_unstarted_job(const Kd__Stored *stored, const Fault *failure)
{
    json_t *record = begin(stored->user, job_kind_name(stored->declaration->kind_case), failure);
    put_number(record, "job", stored->id);
    log_write(record);
}

void journal_unlisted_key(const char *peer_address, const char *key)
{
    metric_add(METRIC_UNLISTED_KEYS, NULL, 1);
    log_line("refused the unlisted key %s from %s", key, peer_address);
}
