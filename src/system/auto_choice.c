#include "src/system/auto_choice.h"

#include "kernels/clock.h"
#include "src/precond/lu.h"
#include "src/system/auto_cost.h"
#include "src/system/convergence.h"

#include <math.h>
#include <string.h>

/* A solver that deserves no trial is expected to cost this many iterations of BiCGStab with ILU. */
enum { EXPECTED_ITERATIONS = 200 };

/* Fewer iterations tell nothing of the rate. After the larger count, max_iter rather than time may be what runs out. */
enum { MIN_REVIEWED_ITERATIONS = 4, MANY_ITERATIONS = 5000 };

/* Multigrid, with its set-up, is expected to cost this many. */
enum { MULTIGRID_ITERATIONS = 120 };

/* Where pc=direct takes longer than this whatever its fill, no symbolic factorisation precedes the first iteration. */
static const double MAX_SECONDS_TO_ANALYSE_AT_ONCE = 2;

/* An iteration is left for pc=direct once it has cost this share of that, and the rest would cost more. The symbolic
 * factorisation runs only once the rest would cost this many times the least that pc=direct can. */
static const double MIN_SPENT_SHARE = 0.5, MIN_GAIN_TO_ANALYSE = 3;

static int last_resort_of(const Solve *solve)
{
    if (direct_is_built())
        return DIRECT;
    return lu_is_affordable(solve->state->a, platform_device(solve->system->platform, 0)) ? LU : 0;
}

ProblemInfo auto_problem(const Solve *solve)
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
                         .has_near_null_space = solve->system->near_null_space.count > 0,
                         .last_resort = last_resort_of(solve)};
}

Status auto_list_fallbacks(AutoSolve *c, Error *err)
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
    if (traits.one_signed)
        TRY(traits_check_symmetry(solve->system->plain.a, &traits, err));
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
    return !auto_has_tried(c, choice) && !solve->unbuildable[choice.pc] &&
           (!must_keep || choice.pc == solve->options.solver.pc.kind) && (!c->is_singular || choice.pc != LU);
}

bool auto_may_choose_direct(const AutoSolve *c)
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
    const int iterations = same_choice(iteration, c->review.rival)              ? MULTIGRID_ITERATIONS
                           : deserves_trial(&c->problem, &c->traits, iteration) ? 0
                                                                                : EXPECTED_ITERATIONS;
    return fmin(MAX_EARLY_DIRECT_SECONDS, fmax(c->spent, iterations * typical_iteration_seconds(c->solve)));
}

static Status choose_afresh(AutoSolve *c, SolverChoice *choice, Error *err)
{
    *choice = c->fallbacks.choices[0];
    if (deserves_trial(&c->problem, &c->traits, *choice) || !auto_may_choose_direct(c) ||
        least_direct_seconds(c->solve) > MAX_SECONDS_TO_ANALYSE_AT_ONCE)
        return STATUS_OK;
    return prefer_direct(c, limit_before(c, *choice), choice, err);
}

/* A flow that starts from rest has a symmetric matrix only once, and CG could spend all of max_iter on the next.
 * Multigrid is spared the test's products: it needs few iterations, and is soon left if it is slow. */
static Status recheck_symmetry(const Solve *solve, const LastChoice *last, ChoiceStanding *standing, Error *err)
{
    if (last->choice.method != METHOD_INDEX(method_cg) || solve->asked.solver.krylov.method != METHOD_AUTO ||
        last->choice.pc == PRECOND_INDEX(precond_amg) || last->last_version == solve->source->version ||
        *standing != CHOICE_HOLDS || solve->asked.update == UPDATE_KEEP)
        return STATUS_OK;
    Traits traits = last->traits;
    const Status rc = traits_check_symmetry(solve->system->plain.a, &traits, err);
    if (traits.symmetric != last->traits.symmetric)
        *standing = CHOICE_EXPIRED;
    return rc;
}

Status auto_choose_first(AutoSolve *c, SolverChoice *choice, Error *err)
{
    Status rc = STATUS_OK;
    Solve *solve = c->solve;
    const LastChoice *last = last_choice_of(solve);
    const ChoiceContext now = context_of(c);
    ChoiceStanding standing = last_choice_standing(last, &now, solve->asked.update);
    *choice = last->choice;
    TRY(recheck_symmetry(solve, last, &standing, err));
    if (standing == CHOICE_HOLDS)
        goto done;
    TRY(auto_list_fallbacks(c, err));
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

bool auto_choice_has_worked(const AutoSolve *c)
{
    const LastChoice *last = last_choice_of(c->solve);
    const ChoiceContext now = context_of(c);
    if (last_choice_standing(last, &now, c->solve->asked.update) != CHOICE_HOLDS)
        return false;
    return c->column ? c->solve->report->columns[c->column - 1].succeeded : last->iterations_per_digit > 0;
}

void auto_remember_success(const AutoSolve *c)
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

static bool is_short_of_iterations(const AutoSolve *c, double remaining)
{
    const double done = (double)c->it.result->iterations;
    return done >= MANY_ITERATIONS && remaining > 2 * (c->solve->asked.solver.krylov.max_iter - done);
}

static bool should_leave_for_direct(AutoSolve *c, double spent, double remaining)
{
    Review *review = &c->review;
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

/* With convection in 3-D, ILU's residual stays level for about as many iterations as a side has cells, and then drops.
 */
static double ilu_trial_iterations(const AutoSolve *c)
{
    return fmin(MULTIGRID_ITERATIONS, fmax(0.25 * MULTIGRID_ITERATIONS, 1.1 * cbrt((double)c->problem.rows)));
}

/* ILU is nearly exact for a flow that follows the numbering, and otherwise needs more iterations the finer the grid.
 * So it is put off for multigrid once that looks cheaper, and taken up again if multigrid proves dearer. */
static bool should_leave_for_rival(AutoSolve *c, int64_t iterations, double remaining)
{
    Review *review = &c->review;
    const SolverChoice now = current_choice(c->solve);
    const double rest = remaining * review->per_iteration;
    if (c->put_off.method)
        return (double)iterations * review->per_iteration >= MIN_SPENT_SHARE * c->put_off_seconds &&
               rest >= c->put_off_seconds;
    if (!review->rival.method || (double)iterations < ilu_trial_iterations(c) || remaining < MULTIGRID_ITERATIONS)
        return false;
    c->put_off = now;
    c->put_off_seconds = rest;
    return true;
}

Review auto_begin_review(const AutoSolve *c, SolverChoice choice, int64_t iterations)
{
    const SolverChoice rival = rival_of(&c->problem, &c->traits, choice);
    return (Review){.first_iteration = iterations,
                    .may_factor = auto_may_choose_direct(c) && !c->problem.has_source,
                    .rival = rival.method && is_untried(c, rival) ? rival : (SolverChoice){0}};
}

bool auto_should_leave(void *context, double remaining)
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
    return (review->may_factor && should_leave_for_direct(c, spent, remaining)) ||
           should_leave_for_rival(c, iterations, remaining);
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
    /* ILU is quickly set up, and may be just what multigrid was not; but not for a solid. */
    const bool tries_ilu = c->review.has_left && c->it.pc->multigrid.levels &&
                           next.pc == PRECOND_INDEX(precond_bilu0) && !is_solid(&c->problem, &c->traits);
    if (c->review.has_left && !tries_ilu)
        return MAX_DIRECT_SECONDS;
    if (next.method)
        return limit_before(c, next);
    if (c->is_singular)
        return MAX_EARLY_DIRECT_SECONDS;
    return slow_choice_may_work(c) ? MAX_EARLY_DIRECT_SECONDS : MAX_DIRECT_SECONDS;
}

Status auto_choose_next(AutoSolve *c, SolverChoice *next, Error *err)
{
    Status rc = STATUS_OK;
    *next = (SolverChoice){0};
    if (c->has_run && is_out_of_iterations(c))
        return STATUS_OK;
    TRY(auto_list_fallbacks(c, err));
    *next = c->put_off.method && c->review.rival.method ? c->review.rival : next_untried(c);
    if (auto_may_choose_direct(c))
        TRY(prefer_direct(c, limit_for_direct(c, *next), next, err));
    if (!next->method) {
        *next = c->best_slow;
        c->best_slow = (SolverChoice){0};
    }
done:
    return rc;
}

int64_t auto_window(const AutoSolve *c, SolverChoice choice, bool again)
{
    const bool is_last =
        c->fallbacks.count && !next_untried(c).method && !c->best_slow.method && !auto_may_choose_direct(c);
    if (!has_choice(&c->solve->asked) || again || (is_last && !is_factorisation(choice.pc)))
        return 0;
    return stagnation_window(&c->problem, choice);
}
