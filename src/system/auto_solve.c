#include "src/system/auto_solve.h"

#include "src/base/clock.h"
#include "src/precond/lu.h"
#include "src/system/auto_cost.h"
#include "src/system/convergence.h"
#include "src/system/driver.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LU = PRECOND_INDEX(precond_lu), DIRECT = PRECOND_INDEX(precond_direct) };

/* A solver that deserves no trial is expected to cost this many iterations of BiCGStab with ILU. */
enum { EXPECTED_ITERATIONS = 200 };

/* Fewer iterations tell nothing of the rate. After the larger count, max_iter rather than time may be what runs out. */
enum { MIN_REVIEWED_ITERATIONS = 4, MANY_ITERATIONS = 5000 };

/* Where pc=direct takes longer than this whatever its fill, no symbolic factorisation precedes the first iteration. */
static const double MAX_SECONDS_TO_ANALYSE_AT_ONCE = 2;

/* An iteration is left for pc=direct once it has cost this share of that, and the rest would cost more. The symbolic
 * factorisation runs only once the rest would cost this many times the least that pc=direct can. */
static const double MIN_SPENT_SHARE = 0.5, MIN_GAIN_TO_ANALYSE = 3;

/* The running iteration's cost, in nominal seconds. */
typedef struct {
    int64_t first_iteration;
    double per_iteration; /* 0 until it is needed */
    double direct;        /* the least that pc=direct takes, until that is predicted */
    bool is_predicted, has_left;
    Error failure; /* of the prediction */
} Review;

typedef struct {
    Solve *solve;
    int column;
    ProblemInfo problem;
    FallbackList fallbacks; /* empty until the matrix has been sampled */
    Traits traits;
    bool has_chosen_afresh;
    FallbackList tried;
    Review review;
    double spent; /* nominal seconds, on the choices that have failed */
    Iteration it;
    bool has_run;      /* some choice has had its preconditioner */
    bool is_singular;  /* to rounding, so that a costly factorisation cannot help */
    bool lacks_memory; /* for the set-up of some choice */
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

static int last_resort_of(const Solve *solve)
{
    if (direct_is_built())
        return DIRECT;
    return lu_is_affordable(solve->state->a, platform_device(solve->system->platform, 0)) ? LU : 0;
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
                         .has_fields = solve->system->fields.count > 0,
                         .last_resort = last_resort_of(solve)};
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
    c->traits = traits;
    c->fallbacks = auto_fallbacks(&c->problem, &traits);
done:
    solve->report->setup_seconds += clock_seconds() - start;
    return rc;
}

static LastChoice *last_choice_of(const Solve *solve)
{
    return &solve->state->last_choices[solve->asked.solver.krylov.method][solve->asked.solver.pc.kind];
}

static ChoiceContext context_of(const AutoSolve *c)
{
    const Solve *solve = c->solve;
    return (ChoiceContext){solve->source->id, auto_hints(&c->problem), solve->source->version};
}

/* Once the fallbacks are listed. */
static void remember(const AutoSolve *c, SolverChoice choice)
{
    const ChoiceContext now = context_of(c);
    *last_choice_of(c->solve) = (LastChoice){.choice = choice,
                                             .made_for = now,
                                             .traits = c->traits,
                                             .is_first = same_choice(choice, c->fallbacks.choices[0]),
                                             .is_provisional = !c->has_chosen_afresh,
                                             .last_version = now.version};
}

static bool is_untried(const AutoSolve *c, SolverChoice choice)
{
    const Solve *solve = c->solve;
    const bool must_keep = solve->ready && solve->report->pc_stale && solve->asked.update == UPDATE_KEEP;
    return !fallbacks_contain(&c->tried, choice) && !solve->unbuildable[choice.pc] &&
           (!must_keep || choice.pc == solve->options.solver.pc.kind) && (!c->is_singular || choice.pc != LU);
}

static bool may_choose_direct(const AutoSolve *c)
{
    return c->problem.last_resort == DIRECT && c->solve->asked.solver.pc.kind == PRECOND_AUTO &&
           !c->problem.matrix_free && is_untried(c, direct_choice(&c->problem));
}

/* Makes pc=direct the `*choice` if it should take at most `limit` seconds. */
static Status prefer_direct(AutoSolve *c, double limit, SolverChoice *choice, Error *err)
{
    double seconds = INFINITY;
    if (least_direct_seconds(c->solve) > limit)
        return STATUS_OK;
    const Status rc = predicted_direct_seconds(c->solve, &seconds, err);
    if (seconds <= limit)
        *choice = direct_choice(&c->problem);
    return rc;
}

static double limit_before(const AutoSolve *c, SolverChoice iteration)
{
    const int iterations = deserves_trial(&c->problem, &c->traits, iteration) ? 0 : EXPECTED_ITERATIONS;
    return fmin(MAX_EARLY_DIRECT_SECONDS, fmax(c->spent, iterations * typical_iteration_seconds(c->solve)));
}

static Status choose_afresh(AutoSolve *c, SolverChoice *choice, Error *err)
{
    *choice = c->fallbacks.choices[0];
    if (deserves_trial(&c->problem, &c->traits, *choice) || !may_choose_direct(c) ||
        least_direct_seconds(c->solve) > MAX_SECONDS_TO_ANALYSE_AT_ONCE)
        return STATUS_OK;
    return prefer_direct(c, limit_before(c, *choice), choice, err);
}

static Status first_choice(AutoSolve *c, SolverChoice *choice, Error *err)
{
    Status rc = STATUS_OK;
    Solve *solve = c->solve;
    const LastChoice *last = last_choice_of(solve);
    const ChoiceContext now = context_of(c);
    const ChoiceStanding standing = last_choice_standing(last, &now, solve->asked.update);
    *choice = last->choice;
    if (standing == CHOICE_HOLDS)
        goto done;
    TRY(list_fallbacks(c, err));
    const bool same_traits = memcmp(&last->traits, &c->traits, sizeof c->traits) == 0;
    if (standing == CHOICE_HOLDS_IF_TRAITS_DO && same_traits)
        goto done;
    if (!same_traits)
        solve->state->direct.source_id = 0;
    solve->has_slowed = last->is_slower;
    c->has_chosen_afresh = true;
    TRY(choose_afresh(c, choice, err));
    remember(c, *choice);
done:
    return rc;
}

/* With the choice that has converged. */
static void remember_success(const AutoSolve *c)
{
    const Solve *solve = c->solve;
    LastChoice *last = last_choice_of(solve);
    if (c->tried.count > 1)
        remember(c, current_choice(solve));
    const int64_t iterations = solve->report->pc_stale ? 0 : solve->state->last_iterations;
    last_choice_observe(last, solve->source->version, iterations, log10(c->start_merit / residual_merit(&c->it)));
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

static bool is_short_of_iterations(const AutoSolve *c, double remaining)
{
    const double done = (double)c->it.result->iterations;
    return done >= MANY_ITERATIONS && remaining > 2 * (c->solve->asked.solver.krylov.max_iter - done);
}

/* An iteration that ends soon never gets as far as the symbolic factorisation. */
static bool should_leave_for_direct(void *context, double remaining)
{
    AutoSolve *c = context;
    Review *review = &c->review;
    const int64_t iterations = c->it.result->iterations - review->first_iteration;
    if (iterations < MIN_REVIEWED_ITERATIONS)
        return false;
    if (review->per_iteration == 0) {
        review->per_iteration = iteration_seconds(c->solve, current_choice(c->solve).method, c->it.pc->bytes);
        review->direct = least_direct_seconds(c->solve);
    }
    const double spent = c->spent + (double)iterations * review->per_iteration;
    const double rest = remaining * review->per_iteration;
    const bool is_hopeless = is_short_of_iterations(c, remaining);
    if (!review->is_predicted) {
        if (!is_hopeless &&
            !(spent >= MIN_SPENT_SHARE * review->direct && rest >= MIN_GAIN_TO_ANALYSE * review->direct))
            return false;
        review->is_predicted = true;
        Error err;
        if (predicted_direct_seconds(c->solve, &review->direct, &err) != STATUS_OK) {
            review->failure = err;
            return true;
        }
    }
    const bool pays = spent >= MIN_SPENT_SHARE * review->direct && rest >= review->direct;
    review->has_left = review->direct <= (is_hopeless ? MAX_DIRECT_SECONDS : pays ? MAX_EARLY_DIRECT_SECONDS : 0);
    return review->has_left;
}

/* Whether the best of the slow choices would converge within max_iter, at the rate that it had. */
static bool slow_choice_may_work(const AutoSolve *c)
{
    if (!c->best_slow.method)
        return false;
    const Iteration *it = &c->it;
    const double missing = log(c->best_merit * it->norms[NORM_PLAIN].b / it->tolerance);
    return c->best_rate * (double)(c->solve->asked.solver.krylov.max_iter - it->result->iterations) > missing;
}

/* The most that pc=direct may take, to come before `next`. */
static double limit_for_direct(const AutoSolve *c, SolverChoice next)
{
    /* ILU is quickly set up, and may be just what multigrid was not. */
    const bool tries_ilu = c->review.has_left && c->it.pc->multigrid.levels && next.pc == PRECOND_INDEX(precond_bilu0);
    if (c->review.has_left && !tries_ilu)
        return MAX_DIRECT_SECONDS;
    if (next.method)
        return limit_before(c, next);
    if (c->is_singular)
        return MAX_EARLY_DIRECT_SECONDS;
    return slow_choice_may_work(c) ? MAX_EARLY_DIRECT_SECONDS : MAX_DIRECT_SECONDS;
}

/* What comes after the choices tried so far: pc=direct, or the next iteration, or the best of the slow ones without a
 * stagnation window, or none. */
static Status choose_next(AutoSolve *c, SolverChoice *next, Error *err)
{
    Status rc = STATUS_OK;
    *next = (SolverChoice){0};
    if (c->has_run && is_out_of_iterations(c))
        return STATUS_OK;
    TRY(list_fallbacks(c, err));
    *next = next_untried(c);
    if (may_choose_direct(c))
        TRY(prefer_direct(c, limit_for_direct(c, *next), next, err));
    if (!next->method) {
        *next = c->best_slow;
        c->best_slow = (SolverChoice){0};
    }
done:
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
    c->lacks_memory |= setup_error.status == STATUS_NO_MEMORY;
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
    if (slow && !is_factorisation(choice.pc) && (!c->best_slow.method || rate > c->best_rate)) {
        c->best_slow = choice;
        c->best_rate = rate;
    }
    c->is_singular |= it->is_singular;
    TRY(keep_if_best(c, choice, err));
    c->spent += (double)iterations * iteration_seconds(c->solve, choice.method, it->pc->bytes);
    /* What the factors of the very matrix cannot solve has no solution. */
    if (choice.pc != DIRECT || !it->is_singular || c->problem.has_source)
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
    const bool is_last = c->fallbacks.count && !next_untried(c).method && !c->best_slow.method && !may_choose_direct(c);
    if (!has_choice(&c->solve->asked) || again || (is_last && !is_factorisation(choice.pc)))
        return 0;
    return stagnation_window(&c->problem, choice);
}

static Status try_choice(AutoSolve *c, SolverChoice choice, SolverChoice *next, Error *err)
{
    Solve *solve = c->solve;
    const bool again = fallbacks_contain(&c->tried, choice);
    fallbacks_add(&c->tried, choice);
    const int64_t before = solve->report->columns[c->column].iterations;
    c->review = (Review){.first_iteration = before};
    Status rc = attempt_prepare(solve, choice, err);
    if (rc == STATUS_OK) {
        /* A factorisation gains nothing from an iterate, which may have drifted along a null vector. */
        TRY(begin(c, !c->best_is_huge && choice.pc != DIRECT, err));
        c->it.should_leave = may_choose_direct(c) && !c->problem.has_source ? should_leave_for_direct : NULL;
        c->it.leave_context = c;
        rc = attempt_iterate(solve, &c->it, window_for(c, choice, again), err);
        if (c->review.failure.status != STATUS_OK)
            return (*err = c->review.failure).status;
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
    else if (may_choose_direct(c) && direct->source_id == solve->source->id)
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
        .solve = solve, .column = column, .problem = problem_of(solve), .arena = arena_on(solve->state->a->backend)};
    SolverChoice choice;
    TRY(first_choice(&c, &choice, err));
    while (choice.method)
        TRY(try_choice(&c, choice, &choice, err));
    if (c.has_run && is_finished(&c))
        remember_success(&c);
    else if (has_choice(&solve->asked))
        TRY(give_up(&c, err));
    TRY(driver_end(&c.it, err));
done:
    precond_destroy(&solve->spare);
    arena_free(&c.arena);
    return rc;
}

Status auto_first_choice(Solve *solve, SolverChoice *choice, Error *err)
{
    AutoSolve c = {.solve = solve, .problem = problem_of(solve)};
    const Status rc = list_fallbacks(&c, err);
    *choice = c.fallbacks.choices[0];
    return rc;
}
