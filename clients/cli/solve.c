#include "clients/cli/commands.h"
#include "clients/cli/load.h"
#include "clients/cli/outcome.h"
#include "clients/cli/plot.h"
#include "clients/cli/remote.h"
#include "clients/cli/result_file.h"

#include <inttypes.h>

typedef struct {
    LinearSystem system;
    Vectors x;
    kd_report *outcome;
    double read_seconds, connect_seconds, total_seconds;
} SolveRun;

json_t *solve_report_new(void)
{
    return json_pack("{s:b, s:n, s:i, s:n, s:n, s:n, s:i, s:n, s:{s:f, s:f, s:f, s:f}}", "converged", false, "reason",
                     "iterations", 0, "relative_residual", "method", "pc", "ranks", 0, "device", "seconds", "upload",
                     0.0, "setup", 0.0, "solve", 0.0, "total", 0.0);
}

static bool solve_remotely(const Arguments *arguments, SolveRun *run)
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
    const kd_cpr_weights_desc weights = {KD_CPR_WEIGHTS_DESC_INIT, .count = system->cpr_weights.length,
                                         .weights = system->cpr_weights.values};
    ok = ok && (!weights.count || remote_check(kd_matrix_set_cpr_weights(matrix, &weights)));
    const kd_solve_desc desc = {KD_SOLVE_DESC_INIT,
                                .value_type = remote_value_type(system),
                                .columns = system->rhs.count,
                                .b = system->rhs.values,
                                .guess = system->guess.values,
                                .x = run->x.values,
                                .preconditioner_source = pc_source};
    ok = ok && remote_solve(matrix, &desc, arguments->plot ? "history=true" : NULL, &run->outcome);
    run->total_seconds = seconds_now() - start + run->read_seconds;
    kd_disconnect(&client);
    return ok;
}

static void put_run(json_t *report, const SolveRun *run)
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

static void print_outcome(FILE *out, const SolveRun *run)
{
    const kd_report *outcome = run->outcome;
    progress_clear();
    print_results(out, outcome);
    fprintf(out, "%" PRId64 "%s rows, block size %" PRId64 "; %s with %s on %d %s rank%s\n",
            block_matrix_rows(&run->system.matrix), run->x.is_complex ? " complex" : "", run->system.matrix.block_size,
            outcome->method, outcome->pc, outcome->ranks, outcome->device, outcome->ranks == 1 ? "" : "s");
    if (outcome->amg_levels)
        fprintf(out, "multigrid: %" PRId64 " level%s, operator complexity %.2f\n", outcome->amg_levels,
                outcome->amg_levels == 1 ? "" : "s", outcome->amg_operator_complexity);
    if (outcome->cpr_pressure_index >= 0)
        fprintf(out, "pressure: unknown %" PRId64 " of each block, counted from 0\n", outcome->cpr_pressure_index);
    fprintf(out, "seconds: read %.3f, connect %.3f, upload %.3f, set-up %.3f, solve %.3f, total %.3f\n",
            run->read_seconds, run->connect_seconds, outcome->upload_seconds, outcome->setup_seconds,
            outcome->solve_seconds, run->total_seconds);
    fputs(outcome->view, out);
    print_notes(out, outcome);
}

static bool finish(const Arguments *arguments, const SolveRun *run, FILE *text)
{
    if (!arguments->json)
        print_outcome(text, run);
    const ToolSeconds seconds = {run->read_seconds, run->connect_seconds, run->total_seconds};
    return write_solution(arguments, &run->x, run->outcome) &&
           (!arguments->plot || plot_write(arguments->plot, arguments->operands.items[0], run->outcome, seconds)) &&
           check_solution(arguments, run->outcome);
}

bool command_solve(const Arguments *arguments, json_t *report)
{
    FILE *text = outcome_text(arguments);
    SolveRun run = {0};
    const double start = seconds_now();
    bool ok = result_file_check(arguments) && load_files(arguments, &run.system);
    run.read_seconds = seconds_now() - start;
    if (ok) {
        progress_clear();
        note_default_rhs(text, arguments, &run.system);
        ok = solve_remotely(arguments, &run);
        put_run(report, &run);
    }
    ok = ok && finish(arguments, &run, text);
    kd_report_free(&run.outcome);
    free(run.x.values);
    linear_system_free(&run.system);
    return ok;
}
