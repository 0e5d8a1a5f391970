#include "src/system/auto_solve.h"

#include "src/system/auto_choice.h"
#include "src/system/auto_cost.h"
#include "src/system/convergence.h"
#include "src/system/driver.h"

#include <inttypes.h>
#include <math.h>

/* Leaves room for the notes that come at the end. */
static bool may_note(const SolveReport *report) { return report->note_count < MAX_NOTES - 6; }

static void note_fallback(const AutoSolve *c, SolverChoice choice, const char *what, SolverChoice next)
{
    char sequel[64] = "";
    if (next.method)
        snprintf(sequel, sizeof sequel, "; going on with method=%s pc=%s", method_name(next.method),
                 precond_name(next.pc));
    if (may_note(c->solve->report))
        report_note(c->solve->report, "auto: method=%s pc=%s %.200s%s", method_name(choice.method),
                    precond_name(choice.pc), what, sequel);
}

/* From the best iterate, or else from the request's guess. */
static Status begin(AutoSolve *c, bool from_best, Error *err)
{
    const Status rc = attempt_begin(c->solve, c->column, &c->it, err);
    if (rc == STATUS_OK && c->best_x && from_best)
        driver_adopt(&c->it, c->best_x);
    c->start_merit = residual_merit(&c->it);
    if (!c->best_x)
        c->best_merit = c->start_merit;
    return rc;
}

static Status keep_if_best(AutoSolve *c, SolverChoice choice, Error *err)
{
    const Iteration *it = &c->it;
    const double merit = residual_merit(it);
    c->holds_best = merit <= c->best_merit;
    if (!(merit < c->best_merit))
        return STATUS_OK;
    if (!c->best_x)
        c->best_x = DEVICE_ARRAY(&c->arena, double, it->krylov.n);
    if (c->best_x)
        krylov_copy(&it->krylov, c->best_x, it->krylov.x);
    c->best_merit = merit;
    c->best_is_huge = it->is_singular;
    c->best_choice = choice;
    c->best_figures = it->pc->multigrid;
    return team_check(c->solve->system->rows->team, it->krylov.backend, err);
}

static bool is_finished(const AutoSolve *c) { return is_final(c->it.result->reason); }

/* Such a matrix is a mistake, and not worth the loss of an analysis. */
static bool is_all_zeros(const Matrix *a)
{
    const int64_t count = a->local.blocks * a->rows->block_size * a->rows->block_size;
    return team_max(a->team,
                    a->backend->ops->check_finite(a->backend, a->local.interior.values, false, count).largest) == 0;
}

static Status after_failed_setup(AutoSolve *c, SolverChoice choice, SolverChoice *next, Error *err)
{
    const Error setup_error = *err;
    if (is_all_zeros(c->solve->source->plain.a))
        return setup_error.status;
    if (c->setup_error.status == STATUS_OK || choice.pc == PRECOND_INDEX(precond_bilu0))
        c->setup_error = setup_error;
    c->lacks_memory |= setup_error.status == STATUS_NO_MEMORY;
    c->solve->unbuildable[choice.pc] = setup_error.status == STATUS_PRECONDITIONER;
    const Status rc = auto_choose_next(c, next, err);
    char what[sizeof setup_error.message + 32];
    snprintf(what, sizeof what, "could not be set up (%.170s)", setup_error.message);
    note_fallback(c, choice, what, *next);
    return rc;
}

static Status after_failure(AutoSolve *c, SolverChoice choice, int64_t iterations, SolverChoice *next, Error *err)
{
    Status rc = STATUS_OK;
    const Iteration *it = &c->it;
    const bool slow = it->result->reason == REASON_MAX_ITERATIONS && !is_out_of_iterations(c);
    const double rate = log(c->start_merit / residual_merit(it)) / (double)iterations;
    if (slow && !is_factorisation(choice.pc) && (!c->best_slow.method || rate > c->best_rate)) {
        c->best_slow = choice;
        c->best_rate = rate;
    }
    /* Where CG works but is slow, BiCGStab is slower. */
    if (slow && choice.method == METHOD_INDEX(method_cg) && c->solve->asked.solver.pc.kind == PRECOND_AUTO)
        fallbacks_add(&c->tried, (SolverChoice){METHOD_INDEX(method_bicgstab), choice.pc});
    c->is_singular |= it->is_singular;
    TRY(keep_if_best(c, choice, err));
    c->spent += (double)iterations * iteration_seconds(c->solve, choice.method, it->pc->bytes);
    /* What the factors of the very matrix cannot solve has no solution. */
    if (choice.pc != DIRECT || !it->is_singular || c->problem.has_source)
        TRY(auto_choose_next(c, next, err));
    char what[128];
    snprintf(what, sizeof what, "%s%s after %" PRId64 " iterations, at a relative residual of %.1e",
             slow ? "was too slow" : "ended with ", slow ? "" : stop_reason_name(it->result->reason), iterations,
             it->result->relative_residual);
    if (next->method || c->tried.count > 1)
        note_fallback(c, choice, what, *next);
done:
    return rc;
}

static Status try_choice(AutoSolve *c, SolverChoice choice, SolverChoice *next, Error *err)
{
    Solve *solve = c->solve;
    const bool again = auto_has_tried(c, choice);
    if (same_choice(choice, c->put_off))
        c->put_off = (SolverChoice){0};
    if (c->tried.count && solve->asked.history)
        result_record_fallback(&solve->report->columns[c->column], method_name(choice.method), precond_name(choice.pc));
    fallbacks_add(&c->tried, choice);
    const int64_t before = solve->report->columns[c->column].iterations;
    c->review = (Review){0};
    Status rc = attempt_prepare(solve, choice, err);
    if (rc == STATUS_OK) {
        /* A factorisation gains nothing from an iterate, which may have drifted along a null vector. */
        TRY(begin(c, !c->best_is_huge && choice.pc != DIRECT, err));
        c->review = auto_begin_review(c, choice, before);
        c->it.should_leave =
            c->review.may_factor || c->review.rival.method || c->put_off.method ? auto_should_leave : NULL;
        c->it.leave_context = c;
        rc = attempt_iterate(solve, &c->it, auto_window(c, choice, again), err);
        if (c->review.failure.status != STATUS_OK)
            return (*err = c->review.failure).status;
        c->has_run |= rc == STATUS_OK;
        *next = (SolverChoice){0};
        solve->must_go_alone |=
            solve->lockstep && !is_finished(c) && has_choice(&solve->asked) && !is_out_of_iterations(c);
        if (solve->lockstep && (solve->must_go_alone || rc != STATUS_OK))
            return rc;
        if (rc == STATUS_OK && !is_finished(c) && has_choice(&solve->asked))
            return after_failure(c, choice, c->it.result->iterations - before, next, err);
    }
    if ((rc == STATUS_PRECONDITIONER || rc == STATUS_NO_MEMORY) && has_choice(&solve->asked)) {
        c->holds_best = false;
        return after_failed_setup(c, choice, next, err);
    }
done:
    return rc;
}

/* Why pc=direct has not solved the system, if it might. */
static void note_missing_direct(const AutoSolve *c)
{
    const Solve *solve = c->solve;
    const DirectPrediction *direct = &solve->state->direct;
    if (c->is_singular || solve->asked.solver.pc.kind != PRECOND_AUTO || c->problem.matrix_free)
        return;
    if (!c->problem.last_resort)
        report_note(solve->report, "the matrix is too large for dense LU, and this krylovd was built without MUMPS, "
                                   "which pc=direct needs");
    else if (auto_may_choose_direct(c) && direct->source_id == solve->source->id)
        report_note(solve->report, "pc=direct would take %.1e flops and %.0f MB: name it if that is affordable",
                    direct->cost.flops, ceil(direct->cost.bytes / 1e6));
}

static const char *advice(const AutoSolve *c)
{
    const Options *asked = &c->solve->asked;
    bool has_factored = false;
    for (int k = 0; k < c->tried.count; k++)
        has_factored |= is_factorisation(c->tried.choices[k].pc);
    if (c->is_singular)
        return "the matrix is singular to within rounding, so check it and b, or declare its null space";
    if (c->lacks_memory)
        return "a solver that might work does not fit, so allow more memory, or take more hosts";
    if (c->solve->unbuildable[PRECOND_INDEX(precond_bilu0)] && !has_factored)
        return "name pc=direct, or spare ILU its zero pivots: number such rows last, or give a block size that joins "
               "them to others, or a separate matrix for the preconditioner";
    if (is_out_of_iterations(c))
        return "raise max_iter, and see with history=true whether the residual still falls";
    if (c->solve->report->pc_stale)
        return "the preconditioner comes from earlier values, so try pc.update=rebuild";
    if (asked->solver.pc.kind != PRECOND_AUTO && !has_factored)
        return "try pc=auto, or a larger restart";
    if (has_factored && !c->problem.has_source)
        return "the matrix is probably singular, so check it, or declare its null space";
    return "give the block size or a separate matrix for the preconditioner, name pc=direct, raise restart, or declare "
           "a null space if the matrix is singular";
}

/* Ends with the best iterate; but a solve that never left its first choice keeps the last, as any method does. */
static Status give_up(AutoSolve *c, Error *err)
{
    Status rc = STATUS_OK;
    Solve *solve = c->solve;
    const bool hopeless = c->setup_error.status != STATUS_OK && solve->unbuildable[PRECOND_INDEX(precond_bilu0)] &&
                          !c->best_x && !c->is_singular;
    if (!c->has_run || (hopeless && !is_out_of_iterations(c))) {
        const Error *why = &c->setup_error;
        if (c->tried.count == 1)
            return fail(err, why->status, "%s", why->message);
        return fail(err, why->status, "%s, and nothing else that auto tried made progress", why->message);
    }
    if (!c->holds_best && c->tried.count > 1) {
        TRY(begin(c, true, err));
        driver_record_residual(&c->it);
    }
    if (c->it.result->reason == REASON_MAX_ITERATIONS && !is_out_of_iterations(c))
        c->it.result->reason = REASON_STAGNATION;
    if (c->best_x)
        report_choice(solve->report, c->best_choice, &c->best_figures);
    if (may_note(solve->report) || !c->column) {
        report_note(solve->report, "auto reached a relative residual of %.1e, short of the tolerance: %s",
                    c->it.result->relative_residual, advice(c));
        note_missing_direct(c);
    }
done:
    return rc;
}

Status solve_with_fallbacks(Solve *solve, int column, Error *err)
{
    Status rc = STATUS_OK;
    AutoSolve c = {
        .solve = solve, .column = column, .problem = auto_problem(solve), .arena = arena_on(solve->state->a->backend)};
    SolverChoice choice = current_choice(solve);
    if (!solve->lockstep)
        TRY(auto_choose_first(&c, &choice, err));
    while (choice.method)
        TRY(try_choice(&c, choice, &choice, err));
    if (solve->must_go_alone)
        goto done;
    /* With a declared null space, that reason promises the least-squares x. */
    const bool is_inconsistent = c.it.has_no_solution && !c.it.null.left && !c.it.null.right;
    if (c.has_run && is_finished(&c))
        auto_remember_success(&c);
    else if (has_choice(&solve->asked))
        TRY(give_up(&c, err));
    if (is_inconsistent)
        c.it.result->reason = REASON_INCONSISTENT;
    TRY(driver_end(&c.it, err));
done:
    precond_destroy(&solve->spare);
    arena_free(&c.arena);
    return rc;
}

Status auto_prepare_settled_choice(Solve *solve, int column, bool *is_settled, Error *err)
{
    Status rc = STATUS_OK;
    AutoSolve c = {.solve = solve, .column = column, .problem = auto_problem(solve)};
    SolverChoice choice;
    *is_settled = false;
    if (has_choice(&solve->asked) && !auto_choice_has_worked(&c))
        return STATUS_OK;
    TRY(auto_choose_first(&c, &choice, err));
    if (has_choice(&solve->asked) && c.has_chosen_afresh)
        return STATUS_OK;
    rc = attempt_prepare(solve, choice, err);
    *is_settled = rc == STATUS_OK;
    if ((rc == STATUS_PRECONDITIONER || rc == STATUS_NO_MEMORY) && has_choice(&solve->asked))
        rc = STATUS_OK;
done:
    if (*is_settled || rc != STATUS_OK) /* a batch's members copy the Solve, and each frees its own spare */
        precond_destroy(&solve->spare);
    return rc;
}

Status auto_first_choice(Solve *solve, SolverChoice *choice, Error *err)
{
    AutoSolve c = {.solve = solve, .problem = auto_problem(solve)};
    const Status rc = auto_list_fallbacks(&c, err);
    *choice = c.fallbacks.choices[0];
    return rc;
}
