#include "src/krylov/driver.h"

#include "kernels/multigrid.h"
#include "src/krylov/convergence.h"

#include <float.h>
#include <inttypes.h>

/* A method gets this many runs in a row that bring no new best residual. */
enum { MOST_IDLE_RUNS = 4 };

static const double DIVERGED_GROWTH = 1e20;

/* A run that claims to have finished has to lower the residual by this factor. A restarted method may creep. */
static const double VISIBLE_GAIN = 0.9, ANY_GAIN = 1 - 1e-10;

/* A guess is exact to rounding if its residual is within this factor of eps |A| |x|, as a direct solver's is. */
static const double EXACT_GUESS = 4;

/* If the rows' norms spread this far, a method would not see the small rows at all. */
static const double MAX_UNSCALED_SPREAD = 1e12;

static Status import_finite(Krylov *k, const char *what, const double *columns, double *vector, double *largest,
                            Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = k->a->rows;
    TRY(vector_import(d, columns ? columns + k->column * k->request->stride : NULL, vector, err));
    const Survey survey = k->backend->ops->survey(k->backend, vector, false, k->n);
    if (survey.first_not_finite >= 0) {
        char column[40] = "";
        if (k->request->columns > 1)
            snprintf(column, sizeof column, " of column %d", k->column + d->index_base);
        rc = fail(err, STATUS_BAD_INPUT, "the %s is not finite (NaN or infinity) in row %" PRId64 "%s", what,
                  client_row(d, survey.first_not_finite), column);
    }
    TRY(team_agree(d->team, rc, err));
    *largest = team_max(d->team, survey.largest);
done:
    return rc;
}

/* Fixed rows get their values at once, and what is then left of b sets the tolerance. Those values have other units
 * than the rest of b, and could drown it. */
void driver_start_from_zero(Krylov *k, double largest_b)
{
    k->scale = power_of_two_inverse(largest_b);
    k->must_iterate = false;
    krylov_combine(k, &(Combination){.out = k->x});
    if (k->a->matrix_free) {
        k->a->matrix_free->fix(k->a, k->b, k->x);
        krylov_residual(k, k->r);
    } else {
        krylov_combine(k,
                       &(Combination){.out = k->r, .terms = {{k->b, TIMES(k->scale)}}, .dots = {{SCALAR_NORM, NULL}}});
    }
    convergence_set_tolerance(k);
}

static void restart_from_zero(Krylov *k) { driver_start_from_zero(k, 1 / k->scale); }

static void recompute_residual(Krylov *k)
{
    if (k->null.right)
        krylov_orthogonalise(k, k->null.right, k->x, k->null_slot);
    convergence_measure(k);
}

/* A guess that merely meets the tolerance still gets an iteration, or else slow time stepping would never move. */
static void start_from_guess(Krylov *k)
{
    const ResidualNorm *plain = &k->norms[NORM_PLAIN], *scaled = &k->norms[NORM_SCALED];
    recompute_residual(k);
    if (!isfinite(plain->r) || !(DBL_EPSILON * scaled->r < scaled->b)) {
        report_note(k->report, "the initial guess is so large that rounding hides b, so the solve started from zero");
        restart_from_zero(k);
    } else if (meets_tolerance(k)) {
        convergence_resolve_rounding(k, true);
        k->must_iterate = plain->r > EXACT_GUESS * plain->rounding || scaled->r > EXACT_GUESS * scaled->rounding;
    }
}

Status driver_begin(Krylov *k, Error *err)
{
    Status rc = STATUS_OK;
    double largest_b, largest_guess = 0;
    TRY(import_finite(k, "right-hand side", k->request->b, k->b, &largest_b, err));
    driver_start_from_zero(k, largest_b);
    /* A rank without rows may have no arrays at all. */
    if (team_total(k->a->team, k->request->guess != NULL))
        TRY(import_finite(k, "initial guess", k->request->guess, k->x, &largest_guess, err));
    if (k->a->matrix_free)
        k->a->matrix_free->fix(k->a, k->b, k->x);
    if (largest_guess > 0 && k->norms[NORM_PLAIN].b == 0)
        restart_from_zero(k);
    else if (largest_guess > 0)
        start_from_guess(k);
    k->largest_guess = largest_guess;
    k->diverged = DIVERGED_GROWTH * fmax(1, residual_merit(k));
    k->prefers_scaled = k->row_norms->largest > MAX_UNSCALED_SPREAD * k->row_norms->smallest;
    krylov_record(k, relative_norm(&k->norms[NORM_PLAIN]));
done:
    return rc;
}

/* Collective. After an interruption: an error, or STATUS_OK if the solve can go on. */
static Status resume(Krylov *k, Error *err)
{
    Status rc = STATUS_OK;
    TRY(team_check(k->a->team, k->backend, err));
    report_note(k->report, "a dataflow kernel waited too long, so the solve went on with ilu.schedule=levels");
    k->interrupted = k->stalled = false;
done:
    return rc;
}

/* A scaled iteration costs two more passes over a vector for each product, so it runs only where the plain one would
 * leave the scaled residual far behind. */
static NormKind choose_norm(Krylov *k)
{
    const ResidualNorm *plain = &k->norms[NORM_PLAIN], *scaled = &k->norms[NORM_SCALED];
    k->prefers_scaled |= scaled->r > scaled->target && relative_norm(scaled) > MAX_NORM_LAG * relative_norm(plain);
    const bool only_plain_is_left = scaled->r <= scaled->rounding && !is_at_rounding_limit(k);
    return k->prefers_scaled && !only_plain_is_left ? NORM_SCALED : NORM_PLAIN;
}

static StopReason run_once(Krylov *k, const Method *method)
{
    krylov_begin_run(k, choose_norm(k), !method->needs_symmetry);
    const StopReason claim = method->run(k);
    k->backend->ops->recording_destroy(k->backend, k->recording);
    k->recording = NULL;
    k->must_iterate = false;
    if (k->pc->options.kind == PRECOND_INDEX(precond_eisenstat) && !k->in_split_form)
        report_note(k->report,
                    "pc=eisenstat ran as dilu: its split form needs BiCGStab, one rank, blocks up to 8 x 8, "
                    "fp64 factors of the present matrix itself, rows of like size, and no wells or null space");
    recompute_residual(k);
    return claim;
}

/* The methods keep x finite through every breakdown; only overflow gets here. */
static void replace_overflowed_x(Krylov *k)
{
    if (!team_total(k->a->team, k->backend->ops->survey(k->backend, k->x, false, k->n).first_not_finite >= 0))
        return;
    restart_from_zero(k);
    k->overflowed = true;
}

void driver_adopt(Krylov *k, const double *x)
{
    k->backend->ops->copy(k->backend, k->x, x, (size_t)k->n * sizeof *x);
    k->must_iterate = false;
    recompute_residual(k);
    convergence_resolve_rounding(k, true);
}

void driver_record_residual(const Krylov *k)
{
    const double b_norm = k->norms[NORM_PLAIN].b;
    k->result->residual_norm = k->whole_norm / k->scale;
    k->result->relative_residual = b_norm > 0 ? k->whole_norm / b_norm : 0;
}

/* Whether a norm that was short of its target has fallen below its best by this factor. */
static bool has_gained(const Krylov *k, const double best[NORM_KINDS], double factor)
{
    bool gained = false;
    for (NormKind kind = 0; kind < NORM_KINDS; kind++) {
        const ResidualNorm *norm = &k->norms[kind];
        gained |= norm->r < factor * best[kind] && (best[kind] > norm->target || kind == k->run.norm);
    }
    return gained;
}

static void note_best(const Krylov *k, double best[NORM_KINDS], bool afresh)
{
    for (NormKind kind = 0; kind < NORM_KINDS; kind++)
        best[kind] = afresh ? k->norms[kind].r : fmin(best[kind], k->norms[kind].r);
}

static bool has_work(const Krylov *k)
{
    return (k->must_iterate || !meets_tolerance(k)) && isfinite(residual_merit(k)) && k->result->iterations < k->limit;
}

/* `failure` is how the runs ended. */
static StopReason final_reason(Krylov *k, StopReason failure)
{
    if (!isfinite(residual_merit(k))) {
        replace_overflowed_x(k);
        return REASON_NOT_FINITE;
    }
    if (!is_at_rounding_limit(k))
        return failure;
    if (is_inconsistent(k))
        return REASON_INCONSISTENT;
    return meets_tolerance(k) && k->whole_norm <= k->tolerance ? REASON_CONVERGED : REASON_ROUNDING;
}

Status driver_iterate(Krylov *k, const Method *method, Error *err)
{
    Status rc = STATUS_OK;
    StopReason failure = REASON_MAX_ITERATIONS;
    double best[NORM_KINDS];
    note_best(k, best, true);
    k->run.norm = NORM_KINDS;
    for (int idle_runs = 0; has_work(k);) {
        const StopReason claim = run_once(k, method);
        if (k->interrupted) {
            TRY(resume(k, err));
            convergence_resolve_rounding(k, false);
            note_best(k, best, true); /* the stall may have spoilt x */
            continue;
        }
        const bool is_restart = claim == REASON_MAX_ITERATIONS;
        if (!is_restart || !has_work(k) || !has_gained(k, best, VISIBLE_GAIN))
            convergence_resolve_rounding(k, !meets_tolerance(k));
        const bool gained = has_gained(k, best, is_restart && !is_at_rounding_limit(k) ? ANY_GAIN : VISIBLE_GAIN);
        idle_runs = gained ? 0 : idle_runs + 1;
        note_best(k, best, false);
        if (claim == REASON_INDEFINITE || claim == REASON_DIVERGED || idle_runs == MOST_IDLE_RUNS ||
            (!gained && is_at_rounding_limit(k))) {
            failure = claim == REASON_CONVERGED || is_restart ? REASON_STAGNATION : claim;
            break;
        }
    }
    result_conclude(k->result, final_reason(k, failure), &k->options->tolerance);
    driver_record_residual(k);
    TRY(team_check(k->a->team, k->backend, err));
done:
    return rc;
}

/* An x that is out of fp32's range stays as it is, for the caller to refuse. */
static void round_to_fp32(Krylov *k)
{
    const double largest = krylov_largest(k, k->x);
    if (largest > FLT_MAX || largest < FLT_MIN)
        return;
    RESIDUAL_STEP(k->backend, round_to_fp32, (int32_t)k->n, &(Narrowing){k->x});
    convergence_measure(k);
    convergence_resolve_rounding(k, false);
    driver_record_residual(k);
    if (k->result->reason != REASON_CONVERGED || (meets_tolerance(k) && k->whole_norm <= k->tolerance))
        return;
    result_conclude(k->result, REASON_ROUNDING, &k->options->tolerance);
    report_rounding(k->report, k->result, false, true);
}

Status driver_end(Krylov *k, Error *err)
{
    const StopReason reason = k->result->reason;
    if (k->overflowed)
        report_note(k->report, "the iterate overflowed, so x is returned as zeros");
    if (reason != REASON_CONVERGED && reason != REASON_ROUNDING && k->null.right && !k->null.left)
        report_note(k->report,
                    "the system may be inconsistent: to tell, also declare the null space of %s, which is another",
                    k->options->transpose ? "the matrix itself" : "the transposed matrix");
    if (k->request->x_in_fp32)
        round_to_fp32(k);
    double *x = k->request->x;
    return vector_export(k->a->rows, k->x, x ? x + k->column * k->request->stride : NULL, err);
}
