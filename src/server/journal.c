#include "src/server/journal.h"

#include "src/base/clock.h"
#include "src/server/log.h"
#include "src/server/metrics.h"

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

static Subject subject_of(const Kd__Request *request)
{
    if (job_of(request))
        return choice_of(&request->job->base, request->job->kind_case);
    return request ? choice_of(&request->base, request->kind_case) : (Subject){"unknown", NULL};
}

static const char *name_in(const ProtobufCMessage *message)
{
    const ProtobufCFieldDescriptor *field =
        message ? protobuf_c_message_descriptor_get_field_by_name(message->descriptor, "name") : NULL;
    const bool is_plain =
        field && field->label == PROTOBUF_C_LABEL_NONE && !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF);
    return is_plain && field->type == PROTOBUF_C_TYPE_STRING ? field_of(message, field) : NULL;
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

static json_t *begin(const char *user, const Kd__Request *request, const Fault *failure)
{
    const Subject subject = subject_of(request);
    const char *status = fault_status_name(failure ? failure->status : KD__STATUS__OK);
    metric_add(METRIC_REQUESTS, LABELS(subject.kind), 1);
    if (failure)
        metric_add(METRIC_FAILURES, LABELS(status), 1);
    if (!logs)
        return NULL;
    json_t *record = log_record();
    log_put_text(record, "request", subject.kind);
    log_put_text(record, "user", user);
    log_put_text(record, "status", status);
    log_put_text(record, "name", name_in(subject.message));
    if (job_of(request)) {
        log_put_text(record, "name", name_in(&request->job->base));
        log_put_text(record, "options", request->job->options);
    }
    log_put_text(record, "error", failure ? failure->message : NULL);
    return record;
}

static bool belongs_to_a_job(const Kd__Request *request)
{
    const Kd__Request__KindCase kind = request->kind_case;
    const ProtobufCMessage *subject = subject_of(request).message;
    if (subject && subject->descriptor == &kd__subject__descriptor)
        return ((const Kd__Subject *)subject)->again;
    return kind == KD__REQUEST__KIND_JOB || kind == KD__REQUEST__KIND_PING || kind == KD__REQUEST__KIND_PUT ||
           kind == KD__REQUEST__KIND_GET || kind == KD__REQUEST__KIND_COMMIT;
}

void journal_request(const char *user, const Kd__Request *request, const Fault *failure)
{
    if (failure || !belongs_to_a_job(request))
        log_write(begin(user, request, failure));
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
    json_t *record = begin(job->task.account->user, request, failure);
    if (matrix)
        put_integer(record, "matrix", (int64_t)matrix);
    if (job->call_count > 1)
        put_integer(record, "members", job->call_count);
    if (solved)
        note_solve(record, report);
    put_real(record, "seconds", seconds);
    metric_observe_duration(seconds);
    note_phase(record, kind, "queue", seconds - upload - job->task.seconds);
    note_phase(record, kind, "upload", upload);
    note_phase(record, kind, "analysis", report->analysis_seconds);
    note_phase(record, kind, "setup", report->setup_seconds - report->analysis_seconds);
    note_phase(record, kind, "solve", report->solve_seconds);
    note_phase(record, kind, "work", job->task.seconds - report->setup_seconds - report->solve_seconds);
    log_write(record);
}

void journal_unlisted_key(const char *peer_address, const char *key)
{
    metric_add(METRIC_UNLISTED_KEYS, NULL, 1);
    log_line("refused the unlisted key %s from %s", key, peer_address);
}
