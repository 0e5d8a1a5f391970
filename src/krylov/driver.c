#include "src/krylov/driver.h"

#include <inttypes.h>
#include <math.h>

/* A method gets this many runs in a row that bring no new best residual. */
enum { MOST_IDLE_RUNS = 4 };

static const double DIVERGED_GROWTH = 1e20;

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

/* With the whole residual in r, and its square in SCALAR_NORM. */
static void judge_residual(Krylov *k)
{
    k->r_norm = k->whole_norm = krylov_norm(k, SCALAR_NORM);
    k->target = k->tolerance;
    if (!k->null.left)
        return;
    krylov_orthogonalise(k, k->null.left, k->r, k->null_slot);
    krylov_sum_over_ranks(k, k->null_slot, 1);
    const Number *s = krylov_read(k, k->null_slot + 1 + k->null.left->count) + k->null_slot;
    double unreachable = 0;
    for (int v = 1; v <= k->null.left->count; v++)
        unreachable = hypot(unreachable, cabs(s[v]));
    k->r_norm = sqrt(creal(s[0]));
    /* If the tolerance can be met, the method gets what is left of it, less a margin for rounding. */
    if (unreachable < k->tolerance)
        k->target *= 0.999 * sqrt(1 - pow(unreachable / k->tolerance, 2));
}

/* Fixed rows get their values at once, and what is then left of b sets the tolerance. Those values have other units
 * than the rest of b, and could drown it. */
static void set_x_to_zero(Krylov *k)
{
    krylov_combine(k, &(Combination){.out = k->x});
    if (k->a->matrix_free) {
        k->a->matrix_free->fix(k->a, k->b, k->x);
        krylov_residual(k, k->r);
    } else {
        krylov_combine(k,
                       &(Combination){.out = k->r, .terms = {{k->b, TIMES(k->scale)}}, .dots = {{SCALAR_NORM, NULL}}});
    }
    k->b_norm = krylov_norm(k, SCALAR_NORM);
    k->tolerance = fmax(k->options->rtol * k->b_norm, k->options->atol * k->scale);
    judge_residual(k);
}

static void recompute_residual(Krylov *k)
{
    if (k->null.right)
        krylov_orthogonalise(k, k->null.right, k->x, k->null_slot);
    krylov_residual(k, k->r);
    judge_residual(k);
}

Status driver_begin(Krylov *k, Error *err)
{
    enum { LARGEST_EXPONENT = 1000 };
    Status rc = STATUS_OK;
    double largest_b, largest_guess = 0;
    TRY(import_finite(k, "right-hand side", k->request->b, k->b, &largest_b, err));
    k->scale = largest_b > 0 ? ldexp(1, (int)fmax(-LARGEST_EXPONENT, fmin(LARGEST_EXPONENT, -logb(largest_b)))) : 1;
    set_x_to_zero(k);
    /* A rank without rows may have no arrays at all. */
    if (team_total(k->a->team, k->request->guess != NULL))
        TRY(import_finite(k, "initial guess", k->request->guess, k->x, &largest_guess, err));
    if (k->a->matrix_free)
        k->a->matrix_free->fix(k->a, k->b, k->x);
    if (largest_guess > 0 && k->b_norm == 0)
        set_x_to_zero(k);
    else if (largest_guess > 0)
        recompute_residual(k);
    k->diverged = DIVERGED_GROWTH * fmax(k->r_norm, k->b_norm);
    krylov_record(k, k->r_norm);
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

static StopReason run_once(Krylov *k, const Method *method)
{
    const StopReason claim = method->run(k);
    k->backend->ops->recording_destroy(k->backend, k->recording);
    k->recording = NULL;
    if (k->pc->options.kind == PRECOND_INDEX(precond_eisenstat) && !k->in_split_form)
        report_note(k->report, "pc=eisenstat ran as dilu: its split form needs BiCGStab, one rank, blocks up to 8 x 8, "
                               "fp64 factors of the present matrix itself, and no wells or null space");
    recompute_residual(k);
    return claim;
}

/* The methods keep x finite through every breakdown; only overflow gets here. */
static void replace_overflowed_x(Krylov *k)
{
    if (!team_total(k->a->team, k->backend->ops->survey(k->backend, k->x, false, k->n).first_not_finite >= 0))
        return;
    set_x_to_zero(k);
    k->overflowed = true;
}

void driver_adopt(Krylov *k, const double *x)
{
    k->backend->ops->copy(k->backend, k->x, x, (size_t)k->n * sizeof *x);
    recompute_residual(k);
}

void driver_record_residual(const Krylov *k)
{
    k->result->residual_norm = k->whole_norm / k->scale;
    k->result->relative_residual = k->b_norm > 0 ? k->whole_norm / k->b_norm : 0;
}

Status driver_iterate(Krylov *k, const Method *method, Error *err)
{
    Status rc = STATUS_OK;
    ColumnResult *result = k->result;
    StopReason reason = REASON_MAX_ITERATIONS;
    double best = k->r_norm;
    k->progress = (Progress){best, best, result->iterations + k->patience};
    for (int idle_runs = 0; k->r_norm > k->target && isfinite(k->r_norm) && result->iterations < k->limit;) {
        const StopReason claim = run_once(k, method);
        if (k->interrupted) {
            TRY(resume(k, err));
            best = k->r_norm; /* the stall may have spoilt x */
            continue;
        }
        /* A restarted method may creep; one that thought it had finished has to gain visibly. */
        const double gain = claim == REASON_MAX_ITERATIONS ? 1 - 1e-10 : 0.9;
        idle_runs = k->r_norm < gain * best ? 0 : idle_runs + 1;
        best = fmin(best, k->r_norm);
        if (claim == REASON_INDEFINITE || claim == REASON_DIVERGED || idle_runs == MOST_IDLE_RUNS) {
            reason = claim == REASON_CONVERGED || claim == REASON_MAX_ITERATIONS ? REASON_STAGNATION : claim;
            k->claimed_in_vain = claim == REASON_CONVERGED;
            break;
        }
    }
    if (k->whole_norm <= k->tolerance)
        reason = REASON_CONVERGED;
    else if (k->r_norm <= k->target)
        reason = REASON_INCONSISTENT;
    if (!isfinite(k->r_norm)) {
        reason = REASON_NOT_FINITE;
        replace_overflowed_x(k);
    }
    result->reason = reason;
    driver_record_residual(k);
    TRY(team_check(k->a->team, k->backend, err));
done:
    return rc;
}

Status driver_end(const Krylov *k, Error *err)
{
    if (k->overflowed)
        report_note(k->report, "the iterate overflowed, so x is returned as zeros");
    if (k->result->reason != REASON_CONVERGED && k->null.right && !k->null.left)
        report_note(k->report,
                    "the system may be inconsistent: to tell, also declare the null space of %s, which is another",
                    k->options->transpose ? "the matrix itself" : "the transposed matrix");
    double *x = k->request->x;
    return vector_export(k->a->rows, k->x, x ? x + k->column * k->request->stride : NULL, err);
}
