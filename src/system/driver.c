#include "src/system/driver.h"

#include "kernels/residual.h"
#include "src/system/convergence.h"
#include "src/system/run.h"

#include <float.h>
#include <inttypes.h>

/* The solve stagnates after this many consecutive runs of the method that do not lower the best residual. */
enum { MAX_IDLE_RUNS = 4 };

static const double DIVERGED_GROWTH = 1e20;

/* Progress means a residual below the best times this factor: the first after a run that stopped by itself, the
 * second at a restart. */
static const double MIN_REDUCTION = 0.9, MIN_RESTART_REDUCTION = 1 - 1e-10;

/* A guess is exact to rounding if its residual is within this factor of eps |A| |x|, as a direct solver's is. */
static const double EXACT_GUESS = 4;

/* Above this ratio of row norms, small rows vanish from the unscaled residual, so the method starts row-scaled. */
static const double MAX_UNSCALED_SPREAD = 1e12;

static Status import_finite(Iteration *it, const char *what, const double *columns, double *vector, double *largest,
                            Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = it->a->rows;
    TRY(vector_import(d, columns ? columns + it->column * it->request->stride : NULL, vector, err));
    const FiniteCheck check = it->krylov.backend->ops->check_finite(it->krylov.backend, vector, false, it->krylov.n);
    if (check.first_not_finite >= 0) {
        char column[40] = "";
        if (it->request->columns > 1)
            snprintf(column, sizeof column, " of column %d", it->column + d->index_base);
        rc = fail(err, STATUS_NOT_FINITE, "the %s is not finite (NaN or infinity) in row %" PRId64 "%s", what,
                  client_row(d, check.first_not_finite), column);
    }
    TRY(team_agree(d->team, rc, err));
    *largest = team_max(d->team, check.largest);
done:
    return rc;
}

/* An operator's Dirichlet rows get their values at once, and the remaining residual sets the tolerance. Those values
 * have other units than the rest of b, and could dominate its norm. */
void driver_start_from_zero(Iteration *it, double largest_b)
{
    it->krylov.scale = power_of_two_inverse(largest_b);
    it->must_iterate = false;
    krylov_combine(&it->krylov, &(Combination){.out = it->krylov.x});
    if (it->a->matrix_free) {
        it->a->matrix_free->fix(it->a, it->b, it->krylov.x);
        iteration_residual(it);
    } else {
        krylov_combine(&it->krylov, &(Combination){.out = it->krylov.r,
                                                   .terms = {{it->b, TIMES(it->krylov.scale)}},
                                                   .dots = {{SCALAR_NORM, NULL}}});
    }
    convergence_set_tolerance(it);
}

static void restart_from_zero(Iteration *it) { driver_start_from_zero(it, 1 / it->krylov.scale); }

static void recompute_residual(Iteration *it)
{
    if (it->null.right)
        krylov_orthogonalise(&it->krylov, it->null.right, it->krylov.x, it->null_slot);
    convergence_measure(it);
}

/* A guess that merely meets the tolerance still gets an iteration, or else slow time stepping would never move. Returns
 * whether the guess was taken. */
static bool start_from_guess(Iteration *it)
{
    const ResidualNorm *plain = &it->norms[NORM_PLAIN], *scaled = &it->norms[NORM_SCALED];
    recompute_residual(it);
    if (!isfinite(plain->r) || !(DBL_EPSILON * scaled->r < scaled->b)) {
        report_note(it->report, "the initial guess is so large that rounding hides b, so the solve started from zero");
        restart_from_zero(it);
        return false;
    }
    if (it->options->relative_to == RELATIVE_TO_INITIAL)
        convergence_refer_to_residual(it);
    if (meets_tolerance(it)) {
        convergence_resolve_rounding(it, true);
        it->must_iterate = plain->r > EXACT_GUESS * plain->rounding || scaled->r > EXACT_GUESS * scaled->rounding;
    }
    return true;
}

Status driver_begin(Iteration *it, Error *err)
{
    Status rc = STATUS_OK;
    double largest_b, largest_guess = 0;
    TRY(import_finite(it, "right-hand side", it->request->b, it->b, &largest_b, err));
    driver_start_from_zero(it, largest_b);
    /* A rank without rows may have no arrays at all. */
    if (team_total(it->a->team, it->request->guess != NULL))
        TRY(import_finite(it, "initial guess", it->request->guess, it->krylov.x, &largest_guess, err));
    if (it->a->matrix_free)
        it->a->matrix_free->fix(it->a, it->b, it->krylov.x);
    const ResidualNorm *plain = &it->norms[NORM_PLAIN];
    if (largest_guess > 0 && plain->b == 0)
        restart_from_zero(it);
    else if (largest_guess == 0 || !start_from_guess(it))
        it->must_iterate = plain->r > 0 && lacks_iterations(it);
    it->largest_guess = largest_guess;
    it->diverged = DIVERGED_GROWTH * fmax(1, residual_merit(it));
    it->prefers_scaled = it->row_norms->largest > MAX_UNSCALED_SPREAD * it->row_norms->smallest;
    record_residual(it, plain->reference > 0 ? plain->r / plain->reference : 0);
done:
    return rc;
}

/* Collective. After an interruption: an error, or STATUS_OK if the solve can go on. */
static Status resume(Iteration *it, Error *err)
{
    Status rc = STATUS_OK;
    TRY(team_check(it->a->team, it->krylov.backend, err));
    report_note(it->report, "a dataflow kernel waited too long, so the solve went on with ilu.schedule=levels");
    it->krylov.interrupted = it->krylov.stalled = false;
done:
    return rc;
}

/* A scaled iteration costs two more passes over a vector for each product, so it runs only where the plain one would
 * leave the scaled residual far behind. */
static NormKind choose_norm(Iteration *it)
{
    const ResidualNorm *plain = &it->norms[NORM_PLAIN], *scaled = &it->norms[NORM_SCALED];
    it->prefers_scaled |= scaled->r > scaled->target && relative_norm(scaled) > MAX_NORM_LAG * relative_norm(plain);
    const bool only_plain_is_left = scaled->r <= scaled->rounding && !is_at_rounding_limit(it);
    return it->prefers_scaled && !only_plain_is_left ? NORM_SCALED : NORM_PLAIN;
}

static StopReason run_once(Iteration *it)
{
    const StopReason method_reason = run_method(it, choose_norm(it));
    it->must_iterate = method_reason == REASON_MAX_ITERATIONS && lacks_iterations(it);
    if (it->pc->options.kind == PRECOND_INDEX(precond_eisenstat) && !it->krylov.uses_eisenstat)
        report_standing_note(
            it->report, "pc=eisenstat ran as dilu: the trick needs BiCGStab, one rank, blocks up to 8 x 8, "
                        "fp64 factors of the present matrix itself, rows of like size, and no wells or null space");
    recompute_residual(it);
    return method_reason;
}

/* The methods keep x finite through every breakdown; only overflow gets here. */
static void replace_overflowed_x(Iteration *it)
{
    if (!team_total(it->a->team,
                    it->krylov.backend->ops->check_finite(it->krylov.backend, it->krylov.x, false, it->krylov.n)
                            .first_not_finite >= 0))
        return;
    restart_from_zero(it);
    it->overflowed = true;
}

void driver_adopt(Iteration *it, const double *x)
{
    krylov_copy(&it->krylov, it->krylov.x, x);
    it->must_iterate = false;
    recompute_residual(it);
    convergence_resolve_rounding(it, true);
}

void driver_record_residual(const Iteration *it)
{
    const double norm = it->whole_norm / it->asked.ratio;
    it->result->residual_norm = norm / it->krylov.scale;
    it->result->relative_residual = it->asked.reference > 0 ? norm / it->asked.reference : 0;
}

/* Whether a norm that was short of its target has fallen below its best by this factor. */
static bool has_progressed(const Iteration *it, const double best[NORM_KINDS], double factor)
{
    bool progressed = false;
    for (NormKind kind = 0; kind < NORM_KINDS; kind++) {
        const ResidualNorm *norm = &it->norms[kind];
        progressed |= norm->r < factor * best[kind] && (best[kind] > norm->target || kind == it->run.norm);
    }
    return progressed;
}

static void update_best(const Iteration *it, double best[NORM_KINDS], bool reset)
{
    for (NormKind kind = 0; kind < NORM_KINDS; kind++)
        best[kind] = reset ? it->norms[kind].r : fmin(best[kind], it->norms[kind].r);
}

static bool should_continue(const Iteration *it)
{
    return (it->must_iterate || !meets_tolerance(it)) && isfinite(residual_merit(it)) &&
           it->result->iterations < it->krylov.limit;
}

/* Returns `failure` unless the final residual gives a better reason. */
static StopReason final_reason(Iteration *it, StopReason failure)
{
    if (!isfinite(residual_merit(it))) {
        replace_overflowed_x(it);
        return REASON_NOT_FINITE;
    }
    if (!is_at_rounding_limit(it))
        return failure;
    if (is_inconsistent(it))
        return REASON_INCONSISTENT;
    return is_converged(it) ? REASON_CONVERGED : REASON_ROUNDING;
}

Status driver_iterate(Iteration *it, Error *err)
{
    Status rc = STATUS_OK;
    StopReason failure = REASON_MAX_ITERATIONS;
    double best[NORM_KINDS];
    update_best(it, best, true);
    it->run.norm = NORM_KINDS;
    for (int idle_runs = 0; should_continue(it);) {
        const StopReason method_reason = run_once(it);
        if (it->krylov.interrupted) {
            TRY(resume(it, err));
            convergence_resolve_rounding(it, false);
            update_best(it, best, true); /* the stall may have spoilt x */
            continue;
        }
        const bool is_restart = method_reason == REASON_MAX_ITERATIONS;
        if (!is_restart || !should_continue(it) || !has_progressed(it, best, MIN_REDUCTION))
            convergence_resolve_rounding(it, !meets_tolerance(it));
        const bool progressed =
            it->must_iterate ||
            has_progressed(it, best, is_restart && !is_at_rounding_limit(it) ? MIN_RESTART_REDUCTION : MIN_REDUCTION);
        idle_runs = progressed ? 0 : idle_runs + 1;
        update_best(it, best, false);
        if (method_reason == REASON_INDEFINITE || method_reason == REASON_DIVERGED || idle_runs == MAX_IDLE_RUNS ||
            (!progressed && is_at_rounding_limit(it))) {
            failure = method_reason == REASON_CONVERGED || is_restart ? REASON_STAGNATION : method_reason;
            break;
        }
    }
    result_conclude(it->result, final_reason(it, failure), &it->options->solver.krylov.tolerance);
    driver_record_residual(it);
    TRY(team_check(it->a->team, it->krylov.backend, err));
done:
    return rc;
}

/* An x that is out of fp32's range stays as it is, for the caller to refuse. */
static void round_to_fp32(Iteration *it)
{
    const double largest = krylov_largest(&it->krylov, it->krylov.x);
    if (largest > FLT_MAX || largest < FLT_MIN)
        return;
    RESIDUAL_STEP(it->krylov.backend, round_to_fp32, (int32_t)it->krylov.n, &(Narrowing){it->krylov.x});
    convergence_measure(it);
    convergence_resolve_rounding(it, false);
    driver_record_residual(it);
    if (it->result->reason != REASON_CONVERGED || is_converged(it))
        return;
    result_conclude(it->result, REASON_ROUNDING, &it->options->solver.krylov.tolerance);
    report_rounding(it->report, it->result, false, true);
}

Status driver_end(Iteration *it, Error *err)
{
    const StopReason reason = it->result->reason;
    if (it->overflowed)
        report_note(it->report, "the iterate overflowed, so x is returned as zeros");
    if (reason != REASON_CONVERGED && reason != REASON_ROUNDING && it->null.right && !it->null.left)
        report_note(it->report,
                    "the system may be inconsistent: to tell, also declare the null space of %s, which is another",
                    it->options->transpose ? "the matrix itself" : "the transposed matrix");
    if (it->request->x_in_fp32)
        round_to_fp32(it);
    double *x = it->request->x;
    return vector_export(it->a->rows, it->krylov.x, x ? x + it->column * it->request->stride : NULL, err);
}
