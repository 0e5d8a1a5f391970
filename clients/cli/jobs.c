/* submit, jobs, wait, fetch and cancel. */
#include "clients/cli/commands.h"
#include "clients/cli/formats/words.h"
#include "clients/cli/load.h"
#include "clients/cli/outcome.h"
#include "clients/cli/remote.h"
#include "clients/cli/result_file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

static bool read_number(const Arguments *arguments, int64_t *job)
{
    const char *word = arguments->operands.items[0];
    return (parse_integer(word, job) && *job > 0) || fail("a job is named by its number, not '%s'", word);
}

/* As the daemon will see it: the job's own options come last. */
static bool is_set_for_job(const kd_matrix_info *matrix, const OptionText *options, const char *key)
{
    OptionText defaults;
    snprintf(defaults.text, sizeof defaults.text, "%s", matrix->options);
    return options_is_true(options_find(options, key) ? options : &defaults, key);
}

/* b = A*1 needs the matrix itself, and the transposition that the solve will inherit from it. */
static bool prepare_ones(Arguments *arguments, kd_matrix *matrix, const kd_matrix_info *info, LinearSystem *system)
{
    if (is_set_for_job(info, &arguments->solver, "needs_rhs"))
        return fail("the file that %s was uploaded from holds a right-hand side, which is not kept; name that file or "
                    "another as RHS, or give --set needs_rhs=false for b = A*1",
                    info->name);
    return (!is_set_for_job(info, &arguments->solver, "transpose") ||
            options_append(&arguments->solver, "transpose=true")) &&
           remote_dump(matrix, system, &(bool){false});
}

static bool load_job(Arguments *arguments, kd_matrix *matrix, LinearSystem *system)
{
    kd_matrix_info *info = NULL;
    const bool ok = remote_check(kd_matrix_get_info(matrix, &info)) &&
                    (arguments->operands.count > 1 || prepare_ones(arguments, matrix, info, system)) &&
                    load_vectors(arguments, info->rows, is_complex_type(info->value_type), system);
    kd_matrix_info_free(&info);
    return ok;
}

bool command_submit(const Arguments *arguments, json_t *report)
{
    LinearSystem system = {0};
    kd_client *client = NULL;
    kd_matrix *matrix = NULL;
    Arguments inherited = *arguments;
    int64_t job = 0;
    bool ok = remote_join(arguments, &client) &&
              remote_check(kd_matrix_open(client, arguments->operands.items[0], &matrix)) &&
              load_job(&inherited, matrix, &system);
    const kd_solve_desc desc = {KD_SOLVE_DESC_INIT, .value_type = system.rhs.is_complex ? KD_COMPLEX_FP64 : KD_FP64,
                                .columns = system.rhs.count, .b = system.rhs.values, .guess = system.guess.values};
    ok = ok && remote_check(kd_job_submit(matrix, &desc, arguments->solver.text, &job));
    progress_clear();
    if (job) { /* also after a Ctrl-C that came too late */
        put_integer(report, "job", job);
        put_text(report, "rhs", system.rhs_origin);
        note_default_rhs(stderr, &inherited, &system);
    }
    if (job && !arguments->json)
        printf("%" PRId64 "\n", job);
    kd_disconnect(&client);
    linear_system_free(&system);
    return ok;
}

static void put_job(json_t *item, const kd_job_info *job)
{
    const bool is_done = strcmp(job->state, "done") == 0;
    put_integer(item, "job", job->id);
    put_text(item, "state", job->state);
    put_text(item, "matrix", job->matrix);
    put_text(item, "options", job->options);
    put_bool(item, "converged", is_done && job->status == KD_OK);
    put_text(item, "reason", !job->ended ? NULL : is_done ? job->reason : kd_status_name(job->status));
    put_integer(item, "iterations", job->iterations);
    put_real(item, "relative_residual", is_done || job->iterations ? job->relative_residual : NAN);
    put_real(item, "accepted_time", job->accepted_time);
    put_real(item, "ended_time", job->ended ? job->ended_time : NAN);
    if (*job->message)
        put_text(item, "error", job->message);
}

static void print_jobs(const kd_job_info *const *jobs, int64_t count)
{
    printf("%15s %-9s %-19s %10s %9s %-16s %s\n", "job", "state", "accepted", "iterations", "residual", "reason",
           "matrix");
    for (int64_t i = 0; i < count; i++) {
        const kd_job_info *job = jobs[i];
        const time_t accepted = (time_t)job->accepted_time;
        const char *reason = *job->message ? kd_status_name(job->status) : job->reason;
        if (!strcmp(reason, "rounding") && job->status != KD_OK)
            reason = "rounding, failed"; /* alone, it is a success */
        char when[32] = "", residual[16] = "-";
        struct tm parts;
        if (localtime_r(&accepted, &parts))
            strftime(when, sizeof when, "%Y-%m-%d %H:%M:%S", &parts);
        if (*job->reason || job->iterations)
            snprintf(residual, sizeof residual, "%.2e", job->relative_residual);
        print_line(stdout, "%15" PRId64 " %-9s %-19s %10" PRId64 " %9s %-16s %s", job->id, job->state, when,
                   job->iterations, residual, *reason ? reason : "-", job->matrix);
    }
}

bool command_jobs(const Arguments *arguments, json_t *report)
{
    kd_client *client = NULL;
    kd_job_list *list = NULL;
    const bool ok = remote_join(arguments, &client) && remote_check(kd_list_jobs(client, &list));
    progress_clear();
    if (ok) {
        json_t *items = put_array(report, "jobs");
        for (int64_t i = 0; i < list->count; i++)
            put_job(append_object(items), list->items[i]);
        if (!arguments->json)
            print_jobs(list->items, list->count);
        report_damaged_files(report, list->damaged_files);
    }
    kd_job_list_free(&list);
    kd_disconnect(&client);
    return ok;
}

static bool show_job(const Arguments *arguments, kd_client *client, int64_t job, double seconds, json_t *report,
                     kd_job_info **info)
{
    if (!remote_check(kd_job_wait(client, job, seconds, info)))
        return false;
    progress_clear();
    put_job(report, *info);
    if (!arguments->json)
        print_jobs((const kd_job_info *const *)info, 1);
    return true;
}

static bool check_ending(const kd_job_info *job)
{
    char message[128];
    if (*job->message)
        return remote_check(kd_set_last_error(job->status, job->message));
    if (job->ended)
        snprintf(message, sizeof message, "not converged: %.64s", job->reason);
    else
        snprintf(message, sizeof message, "job %" PRId64 " is still %s", job->id, job->state);
    return remote_check(kd_set_last_error(job->ended ? job->status : KD_ERR_TIMEOUT, message));
}

bool command_wait(const Arguments *arguments, json_t *report)
{
    kd_client *client = NULL;
    kd_job_info *info = NULL;
    int64_t job;
    const char *timeout = options_find(&arguments->connection, "timeout");
    const double seconds = timeout ? strtod(timeout, NULL) : -1; /* the connection checks it */
    const bool ok = read_number(arguments, &job) && remote_join(arguments, &client) &&
                    show_job(arguments, client, job, seconds, report, &info) && check_ending(info);
    kd_job_info_free(&info);
    kd_disconnect(&client);
    return ok;
}

bool command_cancel(const Arguments *arguments, json_t *report)
{
    kd_client *client = NULL;
    kd_job_info *info = NULL;
    int64_t job;
    const bool ok = read_number(arguments, &job) && remote_join(arguments, &client) &&
                    remote_check(kd_job_cancel(client, job)) && show_job(arguments, client, job, 0, report, &info);
    kd_job_info_free(&info);
    kd_disconnect(&client);
    return ok;
}

static bool fetch_solution(kd_client *client, const kd_job_info *job, Vectors *x, kd_report **outcome)
{
    const bool is_complex = is_complex_type(job->value_type);
    const bool is_fp32 = job->value_type == KD_FP32 || job->value_type == KD_COMPLEX_FP32;
    *x = (Vectors){
        .length = job->result_rows * (is_complex ? 2 : 1), .count = job->result_columns, .is_complex = is_complex};
    const int64_t numbers = x->length * x->count;
    if (strcmp(job->kind, "solve") != 0)
        return fail("job %" PRId64 " is no solve; the library can fetch its result", job->id);
    if (!RESIZE(x->values, numbers))
        return false;
    const size_t bytes = (size_t)numbers * (is_fp32 ? sizeof(float) : sizeof(double));
    const kd_status status = kd_job_peek(client, job->id, x->values, bytes, outcome);
    for (int64_t i = numbers - 1; is_fp32 && i >= 0; i--) {
        float narrow;
        memcpy(&narrow, (char *)x->values + i * sizeof narrow, sizeof narrow);
        x->values[i] = narrow;
    }
    return remote_check(status == KD_NOT_CONVERGED ? KD_OK : status);
}

bool command_fetch(const Arguments *arguments, json_t *report)
{
    kd_client *client = NULL;
    kd_job_info *info = NULL;
    kd_report *outcome = NULL;
    Vectors x = {0};
    int64_t job;
    if (arguments->remove && !arguments->output)
        return fail("--remove without -o would lose the solution; krylovctl remove --job does that");
    bool ok = read_number(arguments, &job) && result_file_check(arguments) && remote_join(arguments, &client) &&
              remote_check(kd_job_wait(client, job, 0, &info)) && fetch_solution(client, info, &x, &outcome);
    progress_clear();
    if (ok) {
        put_integer(report, "job", job);
        put_outcome(report, outcome);
        put_real(json_object_get(report, "seconds"), "total", info->ended_time - info->accepted_time);
    }
    if (ok && !arguments->json) {
        print_results(outcome_text(arguments), outcome);
        print_notes(outcome_text(arguments), outcome);
    }
    ok = ok && write_solution(arguments, &x, outcome);
    if (ok && !arguments->remove && solution_is_wanted(arguments, outcome))
        kd_job_acknowledge(client, job); /* x is saved, even if the daemon or the job has gone since */
    ok = ok &&
         (!arguments->remove || !solution_is_wanted(arguments, outcome) || remote_check(kd_job_remove(client, job))) &&
         check_solution(arguments, outcome);
    kd_report_free(&outcome);
    kd_job_info_free(&info);
    kd_disconnect(&client);
    free(x.values);
    return ok;
}
