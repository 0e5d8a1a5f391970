#include "src/system/attempt.h"

#include "src/base/clock.h"
#include "src/precond/lu.h"
#include "src/system/convergence.h"
#include "src/system/driver.h"
#include "src/system/error_estimate.h"
#include "src/system/null_check.h"
#include "src/system/rounding.h"

#include <inttypes.h>

#define METHOD_ENTRY(name, method) {name, &(method)},

/* In the order of METHOD_CHOICES. */
static const struct {
    const char *name;
    const Method *method;
} methods[] = {{"auto", NULL}, METHODS(METHOD_ENTRY)};

/* Exact elimination of a singular matrix ends in a pivot that is zero, or all rounding error. This share of the
 * diagonal lies well above that, and below most of the spectrum. */
static const double SINGULAR_SHIFT = 1e-9;

const char *method_name(int method) { return methods[method].name; }

static bool needs_shift(const Solve *solve)
{
    const int kind = solve->options.pc.kind;
    return (solve->system->null_spaces[0] || solve->system->null_spaces[1]) && kind != PRECOND_INDEX(precond_none) &&
           kind != PRECOND_INDEX(precond_jacobi) && kind != PRECOND_INDEX(precond_chebyshev);
}

static Status copy_source(const Solve *solve, Error *err)
{
    OperatorState *state = solve->state;
    Backend *backend = state->a->backend;
    const Distribution *rows = solve->system->rows;
    const int64_t version = state->source ? state->source->version : 0;
    const Status rc = matrix_copy(solve->source->plain.a, backend, rows, solve->options.transpose, &state->source, err);
    if (rc == STATUS_OK && state->shifted && state->source->version != version)
        backend->ops->scale_diagonal(backend, &state->source->local.interior, rows->parts, 1 + SINGULAR_SHIFT);
    if (rc != STATUS_OK && state->source) /* it may have got the new values, but not their shift */
        state->source->version = 0;
    return rc;
}

static Status build_preconditioner(Solve *solve, Error *err)
{
    Status rc = STATUS_OK;
    OperatorState *state = solve->state;
    SolveReport *report = solve->report;
    const double start = clock_seconds();
    state->built_version = 0;
    if (solve->source != solve->system || state->shifted)
        TRY(copy_source(solve, err));
    if (!state->pc) {
        TRY(precond_create(state->source ? state->source : state->a, &solve->options.pc, &state->pc, err));
        solve->system->analyses++;
        report->analysis_seconds += clock_seconds() - start;
    }
    state->pc->wells = solve->system->wells;
    state->pc->cpr_weights = solve->system->weights.values;
    TRY(precond_setup(state->pc, err));
    state->built_system_version = solve->system->version;
    state->built_version = solve->source->plain.a->version;
    state->fresh_iterations = state->last_iterations = 0;
    report->pc_reused = report->pc_stale = false;
done:
    /* After a singular pivot the analysis is still good. */
    if (rc != STATUS_OK && rc != STATUS_PRECONDITIONER)
        precond_destroy(&state->pc);
    return rc;
}

static Status ready_preconditioner(Solve *solve, Error *err)
{
    OperatorState *state = solve->state;
    const bool other_source = state->source_id != solve->source->id || state->shifted != needs_shift(solve);
    if (other_source || (state->pc && !precond_matches(state->pc, &solve->options.pc)))
        precond_destroy(&state->pc);
    if (other_source)
        matrix_destroy(&state->source);
    state->source_id = solve->source->id;
    state->shifted = needs_shift(solve);

    const bool sees_more_than_values = solve->options.pc.kind == PRECOND_INDEX(precond_cpr);
    const bool stale = state->built_version != solve->source->plain.a->version ||
                       (sees_more_than_values && state->built_system_version != solve->system->version);
    const bool grown = 2 * state->last_iterations > 3 * state->fresh_iterations + 2;
    const PrecondUpdate update = solve->options.update;
    if (!state->pc || !state->built_version ||
        (stale && (update == UPDATE_REBUILD || (update == UPDATE_AUTO && grown))))
        return build_preconditioner(solve, err);
    solve->report->pc_stale = stale;
    return STATUS_OK;
}

static Status reserve_workspace(Solve *solve, Needs needs, Error *err)
{
    solve->null_slot = FIRST_SCALAR + needs.scalars;
    for (int side = 0; side < 2; side++)
        needs.scalars += solve->system->null_spaces[side] ? 1 + solve->system->null_spaces[side]->basis.count : 0;
    return workspace_reserve(&solve->system->space, solve->state->a, needs, err);
}

Status attempt_prepare(Solve *solve, SolverChoice step, Error *err)
{
    Status rc = STATUS_OK;
    if (solve->ready && same_choice(step, current_choice(solve)))
        return STATUS_OK;
    const double start = clock_seconds();
    solve->options = options_of_choice(&solve->asked, step);
    /* Ranks whose overlaps span a singular part would each add another huge multiple of its null vector. */
    if (needs_shift(solve) && solve->options.pc.overlap == OVERLAP_AUTO)
        solve->options.pc.overlap = 0;
    /* One rank has no overlap, so a change of that option is no reason to lose its factors. */
    if (solve->state->a->team->size == 1)
        solve->options.pc.overlap = 0;
    if (step.pc == PRECOND_INDEX(precond_lu))
        TRY(lu_check_size(solve->state->a, platform_device(solve->system->platform, 0), err));
    TRY(ready_preconditioner(solve, err));
    TRY(reserve_workspace(solve, methods[step.method].method->needs(&solve->options), err));
done:
    solve->ready = rc == STATUS_OK;
    solve->report->setup_seconds += clock_seconds() - start;
    return rc;
}

Status attempt_begin(Solve *solve, int column, Krylov *k, Error *err)
{
    Status rc = STATUS_OK;
    OperatorState *state = solve->state;
    const Workspace *space = &solve->system->space;
    if (!solve->ready)
        TRY(reserve_workspace(solve, (Needs){0}, err));
    *k = (Krylov){.a = state->a,
                  .wells = solve->system->wells,
                  .null_slot = solve->null_slot,
                  .pc = solve->ready ? state->pc : NULL,
                  .backend = state->a->backend,
                  .options = &solve->options,
                  .request = solve->request,
                  .report = solve->report,
                  .space = &solve->system->space,
                  .n = scalar_rows(state->a->rows),
                  .is_complex = state->a->rows->parts == 2,
                  .b = space->vectors + VECTOR_B * space->stride,
                  .x = space->vectors + VECTOR_X * space->stride,
                  .r = space->vectors + VECTOR_R * space->stride,
                  .scratch = space->vectors + VECTOR_SCRATCH * space->stride,
                  .row_norms = &state->row_norms,
                  .column = column,
                  .result = &solve->report->columns[column],
                  .limit = solve->options.max_iter};
    if (state->null_version != solve->system->version)
        TRY(null_check(k, solve->system->null_spaces, &state->null, err));
    state->null_version = solve->system->version;
    k->null = state->null;
    TRY(convergence_prepare(k, solve->system->version, err));
    TRY(driver_begin(k, err));
done:
    return rc;
}

void report_choice(SolveReport *report, SolverChoice step, const AmgFigures *figures)
{
    report->method = method_name(step.method);
    report->pc = precond_name(step.pc);
    report->amg_levels = figures->levels;
    report->amg_operator_complexity = figures->operator_complexity;
    report->cpr_pressure_index = figures->pressure_index;
}

static void describe_step(const Solve *solve)
{
    SolveReport *report = solve->report;
    report_choice(report, current_choice(solve), &solve->state->pc->multigrid);
    report_note(report, "%s", solve->state->pc->note);
    if (solve->state->shifted)
        report_note(report,
                    "the matrix is singular, so the preconditioner is built from a copy whose diagonal is larger by %g "
                    "of itself",
                    SINGULAR_SHIFT);
}

static Status iterate(Krylov *k, const Method *method, Error *err)
{
    Status rc;
    TRY(driver_iterate(k, method, err));
    TRY(rounding_review(k, method, err));
    TRY(iterate_until_accurate(k, method, err));
done:
    return rc;
}

Status attempt_iterate(Solve *solve, Krylov *k, int64_t patience, Error *err)
{
    Status rc = STATUS_OK;
    OperatorState *state = solve->state;
    const Method *method = methods[solve->options.method].method;
    int64_t earlier = k->result->iterations;
    k->patience = patience;

    /* A preconditioner that the daemon chose to keep must never cost the answer. */
    const int64_t trial = earlier + 2 * state->fresh_iterations + 5;
    const bool on_trial = solve->report->pc_stale && solve->options.update == UPDATE_AUTO;
    if (on_trial && trial < k->limit)
        k->limit = trial;
    TRY(iterate(k, method, err));
    if (on_trial && !is_final(k->result->reason)) {
        earlier = k->result->iterations;
        report_note(solve->report, "the kept preconditioner was rebuilt after %" PRId64 " iterations", earlier);
        const double start = clock_seconds();
        rc = build_preconditioner(solve, err);
        solve->report->setup_seconds += clock_seconds() - start;
        solve->ready = rc == STATUS_OK;
        TRY(rc);
        k->limit = solve->options.max_iter;
        TRY(iterate(k, method, err));
    }
    state->last_iterations = k->result->iterations - earlier;
    if (!solve->report->pc_stale && state->last_iterations > state->fresh_iterations)
        state->fresh_iterations = state->last_iterations;
    describe_step(solve);
done:
    return rc;
}
