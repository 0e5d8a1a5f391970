#include "src/server/jobs/job_journal.h"

#include "kernels/clock.h"
#include "src/server/monitor/journal.h"
#include "src/server/monitor/metrics.h"

static void note_phase(json_t *record, const char *kind, const char *phase, double seconds)
{
    char key[32];
    if (!(seconds > 0))
        return;
    snprintf(key, sizeof key, "%s_seconds", phase);
    log_put_real(record, key, seconds);
    metric_add(METRIC_PHASES, LABELS(kind, phase), seconds);
}

/* The line reports the worst right-hand side. */
static void note_solve(json_t *record, const SolveReport *report)
{
    const ColumnResult *worst = report->columns;
    int64_t iterations = 0;
    for (const ColumnResult *column = worst; column < report->columns + report->column_count; column++) {
        iterations += column->iterations;
        metric_add(METRIC_SOLVES, LABELS(stop_reason_name(column->reason)), 1);
        if (worst->succeeded && (!column->succeeded || column->relative_residual > worst->relative_residual))
            worst = column;
    }
    metric_add(METRIC_ITERATIONS, LABELS(report->method, report->pc), (double)iterations);
    log_put_text(record, "method", report->method);
    log_put_text(record, "pc", report->pc);
    log_put_text(record, "reason", stop_reason_name(worst->reason));
    log_put_integer(record, "iterations", iterations);
    log_put_real(record, "relative_residual", worst->relative_residual);
}

void journal_job(const Job *job, const Fault *failure)
{
    const Kd__Request *request = job->calls[0]->request;
    const bool solved = !failure && job->report.column_count > 0;
    const SolveReport *report = solved ? &job->report : &(SolveReport){0};
    const char *kind = journal_kind(request);
    const uint64_t matrix = job->task.command ? job->task.command->matrix : request->job->matrix;
    const double now = clock_seconds(), seconds = now - job->arrival;
    const double upload = job->upload_start ? (job->upload_end ? job->upload_end : now) - job->upload_start : 0;
    json_t *record = journal_begin_request(job->task.account->user, request, failure);
    log_put_number(record, "job", job->detached_as);
    log_put_number(record, "matrix", matrix);
    if (job->call_count > 1)
        log_put_integer(record, "members", job->call_count);
    if (solved)
        note_solve(record, report);
    log_put_real(record, "seconds", seconds);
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
    json_t *record = journal_begin(stored->user, job_kind_name(stored->declaration->kind_case), failure);
    log_put_number(record, "job", stored->id);
    log_write(record);
}
