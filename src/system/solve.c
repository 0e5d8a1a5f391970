/* One solve request: its options, each right-hand side, and the report. */
#include "kernels/clock.h"
#include "kernels/meter.h"
#include "src/system/columns.h"
#include "src/system/preonly.h"
#include "src/system/system.h"

#include <inttypes.h>

static Status check_source(const Distribution *own, const Distribution *other, Error *err)
{
    const int64_t rows = all_block_rows(own) * client_block_size(own);
    const int64_t other_rows = all_block_rows(other) * client_block_size(other);
    if (own->parts != other->parts)
        return fail(err, STATUS_BAD_INPUT,
                    "the system and its preconditioner's matrix must both be real, or both complex");
    if (rows != other_rows || own->block_size != other->block_size)
        return fail(err, STATUS_BAD_INPUT,
                    "the preconditioner's matrix has %" PRId64 " rows in blocks of %d, but the system has %" PRId64
                    " rows in blocks of %d",
                    other_rows, client_block_size(other), rows, client_block_size(own));
    if (own->team != other->team)
        return fail(err, STATUS_BAD_INPUT,
                    "the preconditioner's matrix is on %d ranks and the system on %d; create both with the same "
                    "option ranks=N",
                    other->team->size, own->team->size);
    return STATUS_OK;
}

static void describe(const Solve *solve)
{
    const System *system = solve->system;
    const Matrix *a = solve->state->a;
    SolveReport *report = solve->report;
    report->device = a->backend->is_gpu ? "gpu" : "cpu";
    report->kernels = solve->asked.solver.pc.kernels == KERNELS_VENDOR ? "vendor" : "native";
    report->ranks = a->team->size;
    report->analyses = system->analyses;
    report->synchronisations = (int64_t)team_max(a->team, (double)a->backend->synchronisations);
    report->device_bytes = (int64_t)team_max(a->team, (double)a->backend->peak_bytes);
    report->halo_rows = (int64_t)team_max(a->team, a->halo.ghosts) * client_block_size(a->rows);
    report->halo_neighbours = (int64_t)team_max(a->team, halo_neighbours(&a->halo));
}

static void note_placement(const System *system, SolveReport *report)
{
    if (system->rows->graph_declined)
        report_standing_note(
            report,
            "partition=graph acted as partition=rows, because the matrix is too small or too large for PT-Scotch");
    const char *fallback = platform_fallback(system->platform);
    if (fallback && system->options.device == DEVICE_AUTO)
        report_standing_note(report, "device=auto fell back to the CPU, because %s", fallback);
}

Status system_solve(System *system, const SolveRequest *request, SolveReport *report, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = system->rows->team;
    Backend *backend = system->plain.a->backend;
    Solve solve = {.system = system,
                   .source = request->preconditioner_source ? request->preconditioner_source : system,
                   .space = &system->space,
                   .request = request,
                   .report = report};
    *report = (SolveReport){.pc_reused = true};
    backend->peak_bytes = backend->bytes_in_use;
    backend->synchronisations = 0;
    TRY(options_for_solve(&system->options, request->options, &solve.asked, err));
    TRY(check_source(system->rows, solve.source->rows, err));
    TRY(team_agree(team, NEW_ARRAY(report->columns, request->columns, err), err));
    report->column_count = request->columns;

    const double start = clock_seconds();
    TRY(system_operator_state(system, &solve.asked, &solve.state, err));
    report->setup_seconds = clock_seconds() - start;
    TRY(solve.asked.preonly ? apply_preconditioner(&solve, err) : solve_columns(&solve, err));
    report->solve_seconds = clock_seconds() - start - report->setup_seconds;
    describe(&solve);
    note_placement(system, report);
    report_drop_repeated_notes(report, &system->last_notes);
done:
    for (int column = 0; column < report->column_count; column++)
        meter_give_back(MEMORY_HOST, report->columns[column].history_bytes);
    return rc;
}
