#include "clients/cli/commands.h"
#include "clients/cli/load.h"
#include "clients/cli/output.h"
#include "clients/cli/remote.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    LinearSystem system;
    Vectors x;
    kd_report *outcome;
    double read_seconds, connect_seconds, total_seconds;
} Run;

json_t *solve_report_new(void)
{
    return json_pack("{s:b, s:n, s:i, s:n, s:n, s:n, s:i, s:n, s:{s:f, s:f, s:f, s:f}}", "converged", false, "reason",
                     "iterations", 0, "relative_residual", "method", "pc", "ranks", 0, "device", "seconds", "upload",
                     0.0, "setup", 0.0, "solve", 0.0, "total", 0.0);
}

static bool solve_remotely(const Arguments *arguments, Run *run)
{
    const LinearSystem *system = &run->system;
    run->x = (Vectors){.length = system->rhs.length, .count = system->rhs.count, .is_complex = system->rhs.is_complex};
    kd_client *client = NULL;
    kd_matrix *matrix = NULL, *pc_source = NULL;
    const double start = seconds_now();
    bool ok = RESIZE(run->x.values, run->x.length * run->x.count) && remote_connect(arguments, &client);
    run->connect_seconds = seconds_now() - start;
    ok = ok && remote_upload(client, system, &system->matrix, &arguments->solver, &matrix) &&
         (!arguments->pc_matrix || remote_upload(client, system, &system->pc_matrix, &arguments->solver, &pc_source));
    const kd_solve_desc desc = {KD_SOLVE_DESC_INIT,
                                .value_type = remote_value_type(system),
                                .columns = system->rhs.count,
                                .b = system->rhs.values,
                                .guess = system->guess.values,
                                .x = run->x.values,
                                .preconditioner_source = pc_source};
    ok = ok && remote_solve(matrix, &desc, NULL, &run->outcome);
    run->total_seconds = seconds_now() - start + run->read_seconds;
    kd_disconnect(&client);
    return ok;
}

static void put_history(json_t *object, const kd_result *result)
{
    json_t *history = result->history_length ? put_array(object, "history") : NULL;
    for (int64_t i = 0; i < result->history_length; i++)
        json_array_append_new(history, json_from_real(result->history[i]));
}

static void put_ending(json_t *object, bool converged, const char *reason, int64_t iterations, double relative_residual)
{
    put_bool(object, "converged", converged);
    put_text(object, "reason", reason);
    put_integer(object, "iterations", iterations);
    put_real(object, "relative_residual", relative_residual);
}

static void put_outcome(json_t *report, const kd_report *outcome)
{
    put_ending(report, outcome->converged, outcome->reason, outcome->iterations, outcome->relative_residual);
    put_text(report, "method", outcome->method);
    put_text(report, "pc", outcome->pc);
    put_integer(report, "ranks", outcome->ranks);
    put_text(report, "device", outcome->device);
    put_text(report, "kernels", outcome->kernels);
    put_integer(report, "device_bytes", outcome->device_bytes);
    put_integer(report, "halo_rows", outcome->halo_rows);
    put_integer(report, "halo_neighbours", outcome->halo_neighbours);
    put_texts(report, "notes", outcome->notes, outcome->note_count);
    if (outcome->result_count == 1)
        put_history(report, outcome->results[0]);
    json_t *results = put_array(report, "results"), *seconds = json_object_get(report, "seconds");
    for (int64_t i = 0; i < outcome->result_count; i++) {
        const kd_result *result = outcome->results[i];
        json_t *item = append_object(results);
        put_ending(item, result->converged, result->reason, result->iterations, result->relative_residual);
        put_real(item, "residual_norm", result->residual_norm);
        put_history(item, result);
    }
    put_real(seconds, "upload", outcome->upload_seconds);
    put_real(seconds, "setup", outcome->setup_seconds);
    put_real(seconds, "solve", outcome->solve_seconds);
    put_real(seconds, "assembly", outcome->assembly_seconds);
    put_real(seconds, "analysis", outcome->analysis_seconds);
}

static void put_run(json_t *report, const Run *run)
{
    put_integer(report, "rows", block_matrix_rows(&run->system.matrix));
    put_integer(report, "block_size", run->system.matrix.block_size);
    put_bool(report, "complex", run->system.rhs.is_complex);
    put_text(report, "rhs", run->system.rhs_origin);
    json_t *seconds = json_object_get(report, "seconds");
    put_real(seconds, "total", run->total_seconds);
    put_real(seconds, "read", run->read_seconds);
    put_real(seconds, "connect", run->connect_seconds);
    if (run->outcome)
        put_outcome(report, run->outcome);
}

static void print_outcome(FILE *out, const Run *run)
{
    const kd_report *outcome = run->outcome;
    progress_clear();
    for (int64_t i = 0; i < outcome->result_count; i++) {
        const kd_result *result = outcome->results[i];
        if (outcome->result_count > 1)
            fprintf(out, "column %" PRId64 ": ", i + 1);
        if (result->converged)
            fputs("converged in", out);
        else
            fprintf(out, "not converged (%s) after", result->reason);
        fprintf(out, " %" PRId64 " iteration%s, relative residual %.2e\n", result->iterations,
                result->iterations == 1 ? "" : "s", result->relative_residual);
    }
    fprintf(out, "%" PRId64 "%s rows, block size %" PRId64 "; %s with %s on %d %s rank%s\n",
            block_matrix_rows(&run->system.matrix), run->x.is_complex ? " complex" : "", run->system.matrix.block_size,
            outcome->method, outcome->pc, outcome->ranks, outcome->device, outcome->ranks == 1 ? "" : "s");
    fprintf(out, "seconds: read %.3f, connect %.3f, upload %.3f, set-up %.3f, solve %.3f, total %.3f\n",
            run->read_seconds, run->connect_seconds, outcome->upload_seconds, outcome->setup_seconds,
            outcome->solve_seconds, run->total_seconds);
    for (int64_t i = 0; i < outcome->note_count; i++)
        fprintf(out, "note: %s\n", outcome->notes[i]);
}

static bool finish(const Arguments *arguments, const Run *run, FILE *text)
{
    if (!arguments->json)
        print_outcome(text, run);
    if (arguments->output && !write_vectors(arguments->output, &run->x))
        return false;
    if (!run->outcome->converged)
        failure_set(EXIT_UNSOLVED, kd_status_name(KD_NOT_CONVERGED), "not converged: %s", run->outcome->reason);
    return run->outcome->converged;
}

bool command_solve(const Arguments *arguments, json_t *report)
{
    FILE *text = arguments->json || (arguments->output && !strcmp(arguments->output, "-")) ? stderr : stdout;
    Run run = {0};
    const double start = seconds_now();
    bool ok = check_output(arguments) && load_files(arguments, &run.system);
    run.read_seconds = seconds_now() - start;
    if (ok) {
        progress_clear();
        if (!strcmp(run.system.rhs_origin, "A*1"))
            fprintf(text, "no right-hand side was given, so b = A*1 (%s times a vector of ones)\n",
                    options_transpose(&arguments->solver) ? "the transposed matrix" : "A");
        ok = solve_remotely(arguments, &run);
        put_run(report, &run);
    }
    ok = ok && finish(arguments, &run, text);
    kd_report_free(&run.outcome);
    free(run.x.values);
    linear_system_free(&run.system);
    return ok;
}
