#include "src/system/attempt.h"

#include "kernels/clock.h"
#include "src/base/stream_comm.h"
#include "src/precond/lu.h"
#include "src/system/convergence.h"
#include "src/system/driver.h"
#include "src/system/error_estimate.h"
#include "src/system/nested_options.h"
#include "src/system/null_check.h"
#include "src/system/rounding.h"
#include "src/system/view.h"

#include <inttypes.h>
#include <sys/param.h>

/* A singular matrix's last pivot is zero or rounding error, so its preconditioner is built from
 * A + SINGULAR_SHIFT diag(A). The shift is well above rounding, and below most of the spectrum. */
static const double SINGULAR_SHIFT = 1e-9;

static bool needs_shift(const Solve *solve)
{
    return (solve->system->null_spaces[0] || solve->system->null_spaces[1]) &&
           !precond_kind_has(solve->options.solver.pc.kind, PC_NO_SHIFT);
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

static bool is_direct(const Precond *pc) { return pc && pc->ops == &precond_direct; }

Status attempt_predict_direct(Solve *solve, DirectCost *cost, Error *err)
{
    Status rc = STATUS_OK;
    const double start = clock_seconds();
    OperatorState *state = solve->state;
    const Matrix *a = solve->source == solve->system ? state->a : solve->source->plain.a;
    Precond *pc = state->pc;
    /* An analysis of other values may discard the factors, so it leaves alone those that may be reused. */
    const bool is_stale = state->built_version != solve->source->plain.a->version;
    if (!is_direct(pc) || pc->a != a || (is_stale && solve->asked.update != UPDATE_REBUILD)) {
        const Options options = options_of_choice(&solve->asked, (SolverChoice){.pc = PRECOND_INDEX(precond_direct)});
        const SolverTree tree = options_tree(&options);
        if (!solve->spare) {
            solve->spare_is_counted = false;
            TRY(precond_create(a, &tree, &solve->spare, err));
        }
        pc = solve->spare;
    } else if (is_stale) {
        state->built_version = 0;
    }
    TRY(direct_predict(pc, cost, err));
done:
    if (rc != STATUS_OK)
        precond_destroy(&solve->spare);
    solve->report->analysis_seconds += clock_seconds() - start;
    solve->report->setup_seconds += clock_seconds() - start;
    return rc;
}

static Status create_preconditioner(Solve *solve, Error *err)
{
    OperatorState *state = solve->state;
    const Matrix *a = state->source ? state->source : state->a;
    const bool takes_spare =
        solve->spare && solve->spare->a == a && options_same_preconditioner(&solve->options, solve->spare->tree);
    state->built_with = options_tree(&solve->options);
    if (takes_spare) {
        state->pc = solve->spare;
        solve->spare = NULL;
    } else if (precond_create(a, &state->built_with, &state->pc, err) != STATUS_OK) {
        return err->status;
    }
    solve->system->analyses += !(takes_spare && solve->spare_is_counted);
    return STATUS_OK;
}

typedef enum { BUILD_WHOLE, BUILD_REFRESH } BuildExtent;

static Status build_preconditioner(Solve *solve, BuildExtent extent, Error *err)
{
    Status rc = STATUS_OK;
    OperatorState *state = solve->state;
    SolveReport *report = solve->report;
    const double start = clock_seconds();
    const int64_t built_version = state->built_version;
    state->built_version = 0;
    if (solve->source != solve->system || state->shifted)
        TRY(copy_source(solve, err));
    if (!state->pc) {
        TRY(create_preconditioner(solve, err));
        report->analysis_seconds += clock_seconds() - start;
    }
    state->pc->auxiliary =
        (AuxiliaryData){solve->system->wells, solve->system->weights.values, .fields = solve->system->fields,
                        .near_null_space = solve->system->near_null_space, .has_slowed = solve->has_slowed};
    TRY(extent == BUILD_REFRESH ? precond_refresh(state->pc, err) : precond_setup(state->pc, err));
    state->refreshed_version = solve->source->plain.a->version;
    report->pc_reused = false;
    report->pc_stale = extent == BUILD_REFRESH;
    if (extent == BUILD_REFRESH) {
        state->built_version = built_version;
        goto done;
    }
    state->built_system_version = solve->system->version;
    state->built_version = solve->source->plain.a->version;
    state->fresh_iterations = state->last_iterations = 0;
done:
    /* After a singular pivot the analysis is still good. */
    if (rc != STATUS_OK && rc != STATUS_PRECONDITIONER)
        precond_destroy(&state->pc);
    return rc;
}

/* `auto` may come back to a factorisation after it has tried an iteration. */
static void put_aside(Solve *solve)
{
    OperatorState *state = solve->state;
    if (solve->asked.solver.pc.kind == PRECOND_AUTO && !solve->spare && is_direct(state->pc) &&
        state->pc->a == state->a) {
        solve->spare = state->pc;
        solve->spare_is_counted = true;
        state->pc = NULL;
    }
    precond_destroy(&state->pc);
}

static Status ready_preconditioner(Solve *solve, Error *err)
{
    OperatorState *state = solve->state;
    const bool other_source = state->source_id != solve->source->id || state->shifted != needs_shift(solve);
    if (other_source || (state->pc && !options_same_preconditioner(&solve->options, &state->built_with)))
        put_aside(solve);
    if (other_source)
        matrix_destroy(&state->source);
    state->source_id = solve->source->id;
    state->shifted = needs_shift(solve);

    const bool uses_auxiliary = state->pc && precond_tree_has(state->pc, PC_USES_AUXILIARY);
    const bool stale = state->built_version != solve->source->plain.a->version ||
                       (uses_auxiliary && state->built_system_version != solve->system->version);
    const bool grown = state->pc && state->pc->ops->refresh
                           ? state->refreshes.pause > 0
                           : 2 * state->last_iterations > 3 * state->fresh_iterations + 2;
    const bool renews_levels = solve->has_slowed && state->pc && state->pc->multigrid.levels &&
                               solve->options.solver.pc.amg.structure == AMG_STRUCTURE_AUTO;
    const bool has_new_modes = state->pc && precond_tree_has(state->pc, PC_USES_NEAR_NULL_SPACE) &&
                               state->pc->auxiliary.near_null_space.version != solve->system->near_null_space.version;
    const PrecondUpdate update = solve->options.update;
    if (!state->pc || !state->built_version || renews_levels || has_new_modes ||
        (stale && (update == UPDATE_REBUILD || (update == UPDATE_AUTO && grown))))
        return build_preconditioner(solve, BUILD_WHOLE, err);
    if (update == UPDATE_AUTO && state->pc->ops->refresh && state->refreshed_version != solve->source->plain.a->version)
        return build_preconditioner(solve, BUILD_REFRESH, err);
    solve->report->pc_stale = stale;
    return STATUS_OK;
}

static Status reserve_workspace(Solve *solve, WorkspaceSize size, Error *err)
{
    const Matrix *a = solve->state->a;
    solve->null_slot = FIRST_SCALAR + size.scalars;
    size.vectors += ITERATION_VECTORS;
    for (int side = 0; side < 2; side++)
        size.scalars += solve->system->null_spaces[side] ? 1 + solve->system->null_spaces[side]->basis.count : 0;
    solve->workspace_size = size;
    return workspace_reserve(solve->space, a->rows, a->backend, size, err);
}

static void ready_communication(Solve *solve)
{
    enum { STREAM_CHECK_INTERVAL = 16 };
    const Matrix *a = solve->state->a;
    const char *failure = stream_comm_open(a->team, a->backend);
    if (failure)
        report_standing_note(solve->report, "sums and halos go through MPI, since NCCL or RCCL did not start: %.150s",
                             failure);
    int *interval = &solve->options.solver.krylov.check_interval;
    if (*interval == CHECK_INTERVAL_AUTO && has_stream_comm(a->team, a->backend) &&
        !team_total(a->team, !precond_is_capturable(solve->state->pc)))
        *interval = STREAM_CHECK_INTERVAL;
}

/* With convection, a Schur split leaves outlying eigenvalues, which each restart must find again. A basis of 3 vectors
 * for each entry of a row takes twice the matrix's memory. */
static int restart_for_field_split(const Matrix *a)
{
    enum { VECTORS_PER_ENTRY = 3, MAX_RESTART = 120 };
    const int64_t entries = team_total(a->team, a->local.blocks) * a->rows->block_size;
    return (int)MAX(DEFAULT_RESTART, MIN(MAX_RESTART, VECTORS_PER_ENTRY * entries / MAX(1, all_block_rows(a->rows))));
}

Status attempt_prepare(Solve *solve, SolverChoice choice, Error *err)
{
    Status rc = STATUS_OK;
    if (solve->ready && !solve->has_slowed && same_choice(choice, current_choice(solve)))
        return STATUS_OK;
    const double start = clock_seconds();
    solve->options = options_of_choice(&solve->asked, choice);
    /* Ranks whose overlaps span a singular part would each add another huge multiple of its null vector. */
    if (needs_shift(solve) && solve->options.solver.pc.overlap == OVERLAP_AUTO)
        solve->options.solver.pc.overlap = 0;
    /* One rank has no overlap, so a change of that option is no reason to lose its factors. */
    if (solve->state->a->team->size == 1)
        solve->options.solver.pc.overlap = 0;
    if (choice.pc == PRECOND_INDEX(precond_fieldsplit) && solve->options.solver.krylov.restart == RESTART_AUTO)
        solve->options.solver.krylov.restart = restart_for_field_split(solve->state->a);
    if (choice.pc == PRECOND_INDEX(precond_lu))
        TRY(lu_check_size(solve->state->a, platform_device(solve->system->platform, 0), err));
    TRY(ready_preconditioner(solve, err));
    precond_set_timing(solve->state->pc, solve->options.view);
    ready_communication(solve);
    TRY(reserve_workspace(solve, method_at(choice.method)->workspace_size(&solve->options.solver.krylov), err));
done:
    solve->has_slowed = false;
    solve->ready = rc == STATUS_OK;
    solve->report->setup_seconds += clock_seconds() - start;
    return rc;
}

Status attempt_begin(Solve *solve, int column, Iteration *it, Error *err)
{
    Status rc = STATUS_OK;
    OperatorState *state = solve->state;
    Workspace *space = solve->space;
    if (!solve->ready)
        TRY(reserve_workspace(solve, (WorkspaceSize){0}, err));
    *it = (Iteration){.krylov = krylov_on(state->a->rows, space, ITERATION_VECTORS, &solve->options.solver.krylov),
                      .a = state->a,
                      .wells = solve->system->wells,
                      .null_slot = solve->null_slot,
                      .pc = solve->ready ? state->pc : NULL,
                      .options = &solve->options,
                      .request = solve->request,
                      .report = solve->report,
                      .b = space->vectors + VECTOR_B * space->stride,
                      .scratch = space->vectors + VECTOR_SCRATCH * space->stride,
                      .row_norms = &state->row_norms,
                      .column = column,
                      .result = &solve->report->columns[column]};
    it->krylov.b = it->b;
    it->krylov.x = space->vectors + VECTOR_X * space->stride;
    it->krylov.r = space->vectors + VECTOR_R * space->stride;
    if (state->null_version != solve->system->version)
        TRY(null_check(it, solve->system->null_spaces, &state->null, err));
    state->null_version = solve->system->version;
    it->null = state->null;
    TRY(convergence_prepare(it, solve->system->version, err));
    TRY(driver_begin(it, err));
    if (solve->lockstep)
        iteration_join(it, solve->lockstep);
done:
    return rc;
}

void report_choice(SolveReport *report, SolverChoice choice, const AmgFigures *figures)
{
    report->method = method_name(choice.method);
    report->pc = precond_name(choice.pc);
    report->amg_levels = figures->levels;
    report->amg_operator_complexity = figures->operator_complexity;
    report->cpr_pressure_index = figures->pressure_index;
}

static void describe_choice(const Solve *solve)
{
    SolveReport *report = solve->report;
    report_choice(report, current_choice(solve), &solve->state->pc->multigrid);
    (report->pc_reused ? report_standing_note : report_note)(report, "%s", solve->state->pc->note);
    if (solve->options.view)
        report_view(report, solve->state->pc, report->method);
    if (precond_tree_has(solve->state->pc, PC_NONLINEAR) &&
        !method_at(solve->options.solver.krylov.method)->is_flexible)
        report_standing_note(report,
                             "an inner method makes the preconditioner vary, which suits method=fgmres and not %s",
                             report->method);
    if (solve->state->shifted)
        report_standing_note(
            report,
            "the matrix is singular, so the preconditioner is built from a copy whose diagonal is larger by %g "
            "of itself",
            SINGULAR_SHIFT);
}

static Status iterate(Iteration *it, Error *err)
{
    Status rc;
    TRY(driver_iterate(it, err));
    it->should_leave = NULL;
    TRY(rounding_review(it, err));
    TRY(iterate_until_accurate(it, err));
done:
    return rc;
}

/* With the factors of the very operator, refinement finds a solution if there is one. */
static void note_if_inconsistent(const Solve *solve, Iteration *it)
{
    const StopReason reason = it->result->reason;
    const bool is_exact = it->pc->a == it->a && !it->wells && !solve->report->pc_stale;
    if (!it->pc->null_pivots || !is_exact || is_final(reason) || reason == REASON_NOT_FINITE ||
        reason == REASON_INDEFINITE || it->result->iterations >= solve->options.solver.krylov.max_iter)
        return;
    it->is_singular = it->has_no_solution = true;
    report_note(solve->report,
                "the system is inconsistent: b lies outside the range of this singular matrix, so it has no solution");
}

/* A refresh saves about as much as a few iterations cost. Where it loses more than that, whole set-ups follow, and the
 * more of them the more often it has lost. */
static void judge_refresh(RefreshRecord *record, bool was_refreshed, int64_t iterations)
{
    enum { SAVED_ITERATIONS = 3, MAX_PAUSE = 64 };
    if (!was_refreshed) {
        const double weight = record->usual_iterations > 0 ? 0.25 : 1;
        record->usual_iterations += weight * ((double)iterations - record->usual_iterations);
        record->pause -= record->pause > 0;
    } else if ((double)iterations > record->usual_iterations + SAVED_ITERATIONS) {
        record->pause = record->last_pause = MIN(3 * record->last_pause + 2, MAX_PAUSE);
    } else {
        record->last_pause -= record->last_pause > 0;
    }
}

Status attempt_iterate(Solve *solve, Iteration *it, int64_t window, Error *err)
{
    Status rc = STATUS_OK;
    OperatorState *state = solve->state;
    const int64_t first = it->result->iterations;
    int64_t earlier = first;
    it->stagnation_window = window;

    /* With pc.update=auto, a stale preconditioner gets a limited number of iterations, and is then rebuilt. */
    const int64_t trial = earlier + 2 * state->fresh_iterations + 5;
    const bool on_trial = solve->report->pc_stale && solve->options.update == UPDATE_AUTO;
    const LeaveTest should_leave = it->should_leave;
    if (solve->report->pc_stale)
        it->should_leave = NULL;
    if (on_trial && trial < it->krylov.limit)
        it->krylov.limit = trial;
    TRY(iterate(it, err));
    if (on_trial && !is_final(it->result->reason)) {
        if ((solve->must_go_alone = solve->lockstep))
            goto done;
        earlier = it->result->iterations;
        report_note(solve->report, "the kept preconditioner was rebuilt after %" PRId64 " iterations", earlier);
        const double start = clock_seconds();
        rc = build_preconditioner(solve, BUILD_WHOLE, err);
        solve->report->setup_seconds += clock_seconds() - start;
        solve->ready = rc == STATUS_OK;
        TRY(rc);
        it->krylov.limit = solve->options.solver.krylov.max_iter;
        it->should_leave = should_leave;
        TRY(iterate(it, err));
    }
    state->last_iterations = it->result->iterations - earlier;
    if (!solve->report->pc_stale && state->last_iterations > state->fresh_iterations)
        state->fresh_iterations = state->last_iterations;
    if (state->pc->ops->refresh && it->column == 0)
        judge_refresh(&state->refreshes, on_trial, it->result->iterations - first);
    describe_choice(solve);
    note_if_inconsistent(solve, it);
done:
    return rc;
}
