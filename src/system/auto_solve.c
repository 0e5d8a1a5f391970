#include "src/system/auto_solve.h"

#include "src/base/clock.h"
#include "src/precond/lu.h"
#include "src/system/convergence.h"
#include "src/system/driver.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    Solve *solve;
    int column;
    ProblemInfo problem;
    FallbackList fallbacks; /* empty until the matrix has been sampled */
    FallbackList tried;
    Iteration it;
    bool has_run;      /* some choice has had its preconditioner */
    bool is_singular;  /* to rounding, so that LU cannot help */
    Error setup_error; /* of ILU, which names a row; or else the first */

    Arena arena;
    double *best_x;    /* NULL while the start is the best */
    bool best_is_huge; /* it has grown along a null vector, so that no choice could improve on it */
    double best_merit, start_merit;
    SolverChoice best_choice;
    AmgFigures best_figures;
    bool holds_best; /* its x is no worse */

    SolverChoice best_slow; /* of those that were left for being slow, the one that gained most in an iteration */
    double best_rate;
} AutoSolve;

static bool has_choice(const Options *asked)
{
    return asked->solver.krylov.method == METHOD_AUTO || asked->solver.pc.kind == PRECOND_AUTO;
}

static ProblemInfo problem_of(const Solve *solve)
{
    const Distribution *d = solve->system->rows;
    const int64_t rows = all_block_rows(d) * d->block_size;
    return (ProblemInfo){.asked = &solve->asked,
                         .rows = rows,
                         .block_size = d->block_size,
                         .is_complex = d->parts == 2,
                         .has_source = solve->source != solve->system,
                         .matrix_free = solve->state->a->matrix_free != NULL,
                         .has_cpr_weights = solve->system->weights.values != NULL,
                         .lu_fits = lu_is_affordable(solve->state->a, platform_device(solve->system->platform, 0))};
}

/* The method has to suit the operator, and the preconditioner the matrix that it is built from. */
static Status list_fallbacks(AutoSolve *c, Error *err)
{
    Status rc = STATUS_OK;
    const Solve *solve = c->solve;
    const double start = clock_seconds();
    Traits traits = {0};
    if (c->fallbacks.count)
        return STATUS_OK;
    const bool wants_traits = has_choice(&solve->asked) && !c->problem.matrix_free;
    if (wants_traits)
        TRY(traits_of(solve->system->plain.a, &traits, err));
    const bool symmetric = traits.symmetric && !solve->system->wells;
    if (wants_traits && c->problem.has_source)
        TRY(traits_of(solve->source->plain.a, &traits, err));
    traits.symmetric &= symmetric;
    c->fallbacks = auto_fallbacks(&c->problem, &traits);
done:
    solve->report->setup_seconds += clock_seconds() - start;
    return rc;
}

static LastChoice *last_choice_of(const Solve *solve)
{
    return &solve->state->last_choices[solve->asked.solver.krylov.method][solve->asked.solver.pc.kind];
}

static void remember(const AutoSolve *c, SolverChoice choice)
{
    *last_choice_of(c->solve) = (LastChoice){choice, c->solve->source->id, auto_hints(&c->problem)};
}

static Status first_choice(AutoSolve *c, SolverChoice *choice, Error *err)
{
    Status rc = STATUS_OK;
    const Solve *solve = c->solve;
    const LastChoice *last = last_choice_of(solve);
    if (last->source_id != solve->source->id || last->hints != auto_hints(&c->problem)) {
        TRY(list_fallbacks(c, err));
        remember(c, c->fallbacks.choices[0]);
    }
    *choice = last->choice;
done:
    return rc;
}

static bool is_untried(const AutoSolve *c, SolverChoice choice)
{
    const Solve *solve = c->solve;
    const bool must_keep = solve->ready && solve->report->pc_stale && solve->asked.update == UPDATE_KEEP;
    return !fallbacks_contain(&c->tried, choice) && !solve->unbuildable[choice.pc] &&
           (!must_keep || choice.pc == solve->options.solver.pc.kind) &&
           (!c->is_singular || choice.pc != PRECOND_INDEX(precond_lu));
}

static SolverChoice next_untried(const AutoSolve *c)
{
    for (int k = 0; k < c->fallbacks.count; k++)
        if (is_untried(c, c->fallbacks.choices[k]))
            return c->fallbacks.choices[k];
    return (SolverChoice){0};
}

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

static bool is_out_of_iterations(const AutoSolve *c)
{
    return c->it.result->iterations >= c->solve->asked.solver.krylov.max_iter;
}

/* What comes after the choices tried so far: the next one, or the best of the slow ones without a stagnation window, or
 * none. */
static Status choose_next(AutoSolve *c, SolverChoice *next, Error *err)
{
    *next = (SolverChoice){0};
    if (c->has_run && is_out_of_iterations(c))
        return STATUS_OK;
    const Status rc = list_fallbacks(c, err);
    *next = next_untried(c);
    if (!next->method) {
        *next = c->best_slow;
        c->best_slow = (SolverChoice){0};
    }
    return rc;
}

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
    c->solve->unbuildable[choice.pc] = setup_error.status == STATUS_PRECONDITIONER;
    const Status rc = choose_next(c, next, err);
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
    if (slow && choice.pc != PRECOND_INDEX(precond_lu) && (!c->best_slow.method || rate > c->best_rate)) {
        c->best_slow = choice;
        c->best_rate = rate;
    }
    c->is_singular |= it->is_singular;
    TRY(keep_if_best(c, choice, err));
    TRY(choose_next(c, next, err));
    char what[128];
    snprintf(what, sizeof what, "%s%s after %" PRId64 " iterations, at a relative residual of %.1e",
             slow ? "was too slow" : "ended with ", slow ? "" : stop_reason_name(it->result->reason), iterations,
             it->result->relative_residual);
    if (next->method || c->tried.count > 1)
        note_fallback(c, choice, what, *next);
done:
    return rc;
}

/* The stagnation window applies only while a fallback may be left. */
static int64_t window_for(const AutoSolve *c, SolverChoice choice, bool again)
{
    const bool is_last = c->fallbacks.count && !next_untried(c).method && !c->best_slow.method;
    if (!has_choice(&c->solve->asked) || again || (is_last && choice.pc != PRECOND_INDEX(precond_lu)))
        return 0;
    return stagnation_window(&c->problem, choice);
}

static Status try_choice(AutoSolve *c, SolverChoice choice, SolverChoice *next, Error *err)
{
    Solve *solve = c->solve;
    const bool again = fallbacks_contain(&c->tried, choice);
    fallbacks_add(&c->tried, choice);
    Status rc = attempt_prepare(solve, choice, err);
    if (rc == STATUS_OK) {
        const int64_t before = solve->report->columns[c->column].iterations;
        TRY(begin(c, !c->best_is_huge, err));
        rc = attempt_iterate(solve, &c->it, window_for(c, choice, again), err);
        c->has_run |= rc == STATUS_OK;
        *next = (SolverChoice){0};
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

static const char *advice(const AutoSolve *c)
{
    const Options *asked = &c->solve->asked;
    if (c->is_singular)
        return "rounding sets the limit";
    if (c->solve->unbuildable[PRECOND_INDEX(precond_bilu0)] && !c->problem.lu_fits)
        return "the matrix is too large for dense LU, so spare ILU its zero pivots: number such rows last, or give a "
               "block size that joins them to others, or a separate matrix for the preconditioner";
    if (is_out_of_iterations(c))
        return "raise max_iter, and see with history=true whether the residual still falls";
    if (c->solve->report->pc_stale)
        return "the preconditioner comes from earlier values, so try pc.update=rebuild";
    if (asked->solver.pc.kind != PRECOND_AUTO && asked->solver.pc.kind != PRECOND_INDEX(precond_lu))
        return "try pc=auto, or a larger restart";
    if (c->problem.lu_fits && !c->problem.has_source)
        return "the matrix is probably singular, so check it, or declare its null space";
    return "give the block size or a separate matrix for the preconditioner, raise restart, or declare a null space "
           "if the matrix is singular";
}

/* Ends with the best iterate; but a solve that never left its first choice keeps the last, as any method does. */
static Status give_up(AutoSolve *c, Error *err)
{
    Status rc = STATUS_OK;
    Solve *solve = c->solve;
    const bool hopeless =
        c->setup_error.status != STATUS_OK && solve->unbuildable[PRECOND_INDEX(precond_bilu0)] && !c->best_x;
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
    if (may_note(solve->report) || !c->column)
        report_note(solve->report, "auto reached a relative residual of %.1e, short of the tolerance: %s",
                    c->it.result->relative_residual, advice(c));
done:
    return rc;
}

Status solve_with_fallbacks(Solve *solve, int column, Error *err)
{
    Status rc = STATUS_OK;
    AutoSolve c = {
        .solve = solve, .column = column, .problem = problem_of(solve), .arena = arena_on(solve->state->a->backend)};
    SolverChoice choice;
    TRY(first_choice(&c, &choice, err));
    while (choice.method)
        TRY(try_choice(&c, choice, &choice, err));
    if (c.has_run && is_finished(&c))
        remember(&c, current_choice(solve));
    else if (has_choice(&solve->asked))
        TRY(give_up(&c, err));
    TRY(driver_end(&c.it, err));
done:
    arena_free(&c.arena);
    return rc;
}

Status auto_first_choice(Solve *solve, SolverChoice *choice, Error *err)
{
    AutoSolve c = {.solve = solve, .problem = problem_of(solve)};
    return first_choice(&c, choice, err);
}
