#include "clients/cli/outcome.h"

#include <inttypes.h>
#include <string.h>

static void put_history(json_t *object, const kd_result *result)
{
    json_t *history = result->history_length ? put_array(object, "history") : NULL;
    for (int64_t i = 0; i < result->history_length; i++)
        json_array_append_new(history, json_from_real(result->history[i]));
    json_t *fallbacks = result->fallback_count ? put_array(object, "fallbacks") : NULL;
    for (int64_t i = 0; i < result->fallback_count; i++) {
        json_t *item = append_object(fallbacks);
        put_integer(item, "iteration", result->fallback_iterations[i]);
        put_text(item, "method", result->fallback_methods[i]);
        put_text(item, "pc", result->fallback_pcs[i]);
    }
}

static void put_ending(json_t *object, bool converged, const char *reason, int64_t iterations, double relative_residual)
{
    put_bool(object, "converged", converged);
    put_text(object, "reason", reason);
    put_integer(object, "iterations", iterations);
    put_real(object, "relative_residual", relative_residual);
}

void put_outcome(json_t *report, const kd_report *outcome)
{
    put_ending(report, outcome->converged, outcome->reason, outcome->iterations, outcome->relative_residual);
    put_text(report, "method", outcome->method);
    put_text(report, "pc", outcome->pc);
    put_integer(report, "ranks", outcome->ranks);
    put_text(report, "device", outcome->device);
    put_text(report, "kernels", outcome->kernels);
    put_integer(report, "device_bytes", outcome->device_bytes);
    put_integer(report, "synchronisations", outcome->synchronisations);
    put_integer(report, "halo_rows", outcome->halo_rows);
    put_integer(report, "halo_neighbours", outcome->halo_neighbours);
    if (outcome->amg_levels) {
        put_integer(report, "amg_levels", outcome->amg_levels);
        put_real(report, "amg_operator_complexity", outcome->amg_operator_complexity);
    }
    if (outcome->cpr_pressure_index >= 0)
        put_integer(report, "cpr_pressure_index", outcome->cpr_pressure_index);
    if (*outcome->view)
        put_text(report, "view", outcome->view);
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

FILE *outcome_text(const Arguments *arguments)
{
    return arguments->json || (arguments->output && !strcmp(arguments->output, "-")) ? stderr : stdout;
}

void describe_ending(char text[MAX_ENDING], bool converged, const char *reason, int64_t iterations,
                     double relative_residual)
{
    char failed[64];
    snprintf(failed, sizeof failed, "not converged (%.32s) after", reason);
    const char *success = strcmp(reason, "converged") ? "converged to rounding in" : "converged in";
    snprintf(text, MAX_ENDING, "%s %" PRId64 " iteration%s, relative residual %.2e", converged ? success : failed,
             iterations, iterations == 1 ? "" : "s", relative_residual);
}

void print_results(FILE *out, const kd_report *outcome)
{
    for (int64_t i = 0; i < outcome->result_count; i++) {
        const kd_result *result = outcome->results[i];
        if (outcome->result_count > 1)
            fprintf(out, "column %" PRId64 ": ", i + 1);
        char ending[MAX_ENDING];
        describe_ending(ending, result->converged, result->reason, result->iterations, result->relative_residual);
        fprintf(out, "%s\n", ending);
    }
}

void print_notes(FILE *out, const kd_report *outcome)
{
    for (int64_t i = 0; i < outcome->note_count; i++)
        fprintf(out, "note: %s\n", outcome->notes[i]);
}

void note_default_rhs(FILE *out, const Arguments *arguments, const LinearSystem *system)
{
    if (!strcmp(system->rhs_origin, "A*1"))
        fprintf(out, "no right-hand side was given, so b = A*1 (%s times a vector of ones)\n",
                options_transpose(&arguments->solver) ? "the transposed matrix" : "A");
}

bool outcome_converged(const kd_report *outcome)
{
    if (!outcome->converged)
        failure_set(EXIT_UNSOLVED, kd_status_name(KD_NOT_CONVERGED), "not converged: %s", outcome->reason);
    return outcome->converged;
}
