#include "src/krylov/attempt.h"

#include "src/base/clock.h"
#include "src/krylov/convergence.h"
#include "src/krylov/driver.h"
#include "src/krylov/error_estimate.h"
#include "src/krylov/null_check.h"
#include "src/krylov/rounding.h"
#include "src/precond/lu.h"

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
    Side *side = solve->side;
    Backend *backend = side->a->backend;
    const Distribution *rows = solve->system->rows;
    const int64_t version = side->source ? side->source->version : 0;
    const Status rc =
        matrix_mirror(solve->source->plain.a, backend, rows, solve->options.transpose, &side->source, err);
    if (rc == STATUS_OK && side->shifted && side->source->version != version)
        backend->ops->scale_diagonal(backend, &side->source->local.interior, rows->parts, 1 + SINGULAR_SHIFT);
    if (rc != STATUS_OK && side->source) /* it may have got the new values, but not their shift */
        side->source->version = 0;
    return rc;
}

static Status build_preconditioner(Solve *solve, Error *err)
{
    Status rc = STATUS_OK;
    Side *side = solve->side;
    SolveReport *report = solve->report;
    const double start = clock_seconds();
    side->built_version = 0;
    if (solve->source != solve->system || side->shifted)
        TRY(copy_source(solve, err));
    if (!side->pc) {
        TRY(precond_create(side->source ? side->source : side->a, &solve->options.pc, &side->pc, err));
        solve->system->analyses++;
        report->analysis_seconds += clock_seconds() - start;
    }
    side->pc->wells = solve->system->wells;
    side->pc->cpr_weights = solve->system->weights.values;
    TRY(precond_setup(side->pc, err));
    side->built_system_version = solve->system->version;
    side->built_version = solve->source->plain.a->version;
    side->fresh_iterations = side->last_iterations = 0;
    report->pc_reused = report->pc_stale = false;
done:
    /* After a singular pivot the analysis is still good. */
    if (rc != STATUS_OK && rc != STATUS_PRECONDITIONER)
        precond_destroy(&side->pc);
    return rc;
}

static Status ready_preconditioner(Solve *solve, Error *err)
{
    Side *side = solve->side;
    const bool other_source = side->source_id != solve->source->id || side->shifted != needs_shift(solve);
    if (other_source || (side->pc && !precond_matches(side->pc, &solve->options.pc)))
        precond_destroy(&side->pc);
    if (other_source)
        matrix_destroy(&side->source);
    side->source_id = solve->source->id;
    side->shifted = needs_shift(solve);

    const bool sees_more_than_values = solve->options.pc.kind == PRECOND_INDEX(precond_cpr);
    const bool stale = side->built_version != solve->source->plain.a->version ||
                       (sees_more_than_values && side->built_system_version != solve->system->version);
    const bool grown = 2 * side->last_iterations > 3 * side->fresh_iterations + 2;
    const PrecondUpdate update = solve->options.update;
    if (!side->pc || !side->built_version || (stale && (update == UPDATE_REBUILD || (update == UPDATE_AUTO && grown))))
        return build_preconditioner(solve, err);
    solve->report->pc_stale = stale;
    return STATUS_OK;
}

static Status reserve_workspace(Solve *solve, Needs needs, Error *err)
{
    solve->null_slot = FIRST_SCALAR + needs.scalars;
    for (int side = 0; side < 2; side++)
        needs.scalars += solve->system->null_spaces[side] ? 1 + solve->system->null_spaces[side]->basis.count : 0;
    return workspace_reserve(&solve->system->space, solve->side->a, needs, err);
}

Status attempt_prepare(Solve *solve, Step step, Error *err)
{
    Status rc = STATUS_OK;
    if (solve->ready && same_step(step, step_in_hand(solve)))
        return STATUS_OK;
    const double start = clock_seconds();
    solve->options = options_of_step(&solve->asked, step);
    /* Ranks whose overlaps span a singular part would each add another huge multiple of its null vector. */
    if (needs_shift(solve) && solve->options.pc.overlap == OVERLAP_AUTO)
        solve->options.pc.overlap = 0;
    /* One rank has no overlap, so a change of that option is no reason to lose its factors. */
    if (solve->side->a->team->size == 1)
        solve->options.pc.overlap = 0;
    if (step.pc == PRECOND_INDEX(precond_lu))
        TRY(lu_check_size(solve->side->a, platform_device(solve->system->platform, 0), err));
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
    Side *side = solve->side;
    const Workspace *space = &solve->system->space;
    if (!solve->ready)
        TRY(reserve_workspace(solve, (Needs){0}, err));
    *k = (Krylov){.a = side->a,
                  .wells = solve->system->wells,
                  .null_slot = solve->null_slot,
                  .pc = solve->ready ? side->pc : NULL,
                  .backend = side->a->backend,
                  .options = &solve->options,
                  .request = solve->request,
                  .report = solve->report,
                  .space = &solve->system->space,
                  .n = scalar_rows(side->a->rows),
                  .is_complex = side->a->rows->parts == 2,
                  .b = space->vectors + VECTOR_B * space->stride,
                  .x = space->vectors + VECTOR_X * space->stride,
                  .r = space->vectors + VECTOR_R * space->stride,
                  .scratch = space->vectors + VECTOR_SCRATCH * space->stride,
                  .row_norms = &side->row_norms,
                  .column = column,
                  .result = &solve->report->columns[column],
                  .limit = solve->options.max_iter};
    if (side->null_version != solve->system->version)
        TRY(null_check(k, solve->system->null_spaces, &side->null, err));
    side->null_version = solve->system->version;
    k->null = side->null;
    TRY(convergence_prepare(k, solve->system->version, err));
    TRY(driver_begin(k, err));
done:
    return rc;
}

void report_step(SolveReport *report, Step step, const AmgFigures *figures)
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
    report_step(report, step_in_hand(solve), &solve->side->pc->multigrid);
    report_note(report, "%s", solve->side->pc->note);
    if (solve->side->shifted)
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
    Side *side = solve->side;
    const Method *method = methods[solve->options.method].method;
    int64_t earlier = k->result->iterations;
    k->patience = patience;

    /* A preconditioner that the daemon chose to keep must never cost the answer. */
    const int64_t trial = earlier + 2 * side->fresh_iterations + 5;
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
    side->last_iterations = k->result->iterations - earlier;
    if (!solve->report->pc_stale && side->last_iterations > side->fresh_iterations)
        side->fresh_iterations = side->last_iterations;
    describe_step(solve);
done:
    return rc;
}
