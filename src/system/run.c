/* One run of a method: its targets, its history, and when it ends. */
#include "src/krylov/krylov.h"

#include <float.h>
#include <stdlib.h>

/* The true residual follows the method's own down to about this share of eps |A| |x|. */
static const double ATTAINABLE_ROUNDING = 0.05;

static NormKind other_norm(const Run *run) { return run->norm == NORM_PLAIN ? NORM_SCALED : NORM_PLAIN; }

/* A run follows the other norm no further than until its own is here. */
static double lowest_target(const Krylov *k)
{
    if (k->run.norm == NORM_PLAIN)
        return k->run.targets[NORM_PLAIN] / MAX_NORM_LAG;
    return fmin(k->run.targets[NORM_SCALED], ATTAINABLE_ROUNDING * DBL_EPSILON * k->norms[NORM_SCALED].b);
}

void krylov_begin_run(Krylov *k, NormKind norm, bool may_scale_rows)
{
    Run *run = &k->run;
    const ResidualNorm *own = &k->norms[norm];
    if (norm != run->norm)
        k->progress = (Progress){own->r / own->b, own->r / own->b, k->result->iterations + k->patience};
    *run = (Run){.norm = norm, .scales_rows = norm == NORM_SCALED && may_scale_rows};
    for (NormKind kind = 0; kind < NORM_KINDS; kind++)
        run->targets[kind] = fmax(k->norms[kind].target, ATTAINABLE_ROUNDING * k->norms[kind].rounding);
    if (run->scales_rows)
        krylov_scale_rows(k, k->r, k->r);
}

void krylov_record(Krylov *k, double relative_residual)
{
    ColumnResult *result = k->result;
    const int64_t length = result->history_length;
    if (!k->options->history || length != result->iterations)
        return;
    if ((length & (length - 1)) == 0) {
        double *longer = reallocarray(result->history, length ? 2 * (size_t)length : 1, sizeof *longer);
        if (!longer) {
            backend_fail(k->backend, BACKEND_NO_MEMORY, "out of host memory for the residual history");
            return;
        }
        result->history = longer;
    }
    result->history[result->history_length++] = relative_residual;
}

static void watch_progress(Krylov *k, double relative_residual)
{
    Progress *progress = &k->progress;
    progress->lowest = fmin(progress->lowest, relative_residual);
    if (!k->patience || k->result->iterations < progress->next_check)
        return;
    if (10 * progress->lowest > progress->lowest_at_last_check)
        k->limit = k->result->iterations;
    progress->lowest_at_last_check = progress->lowest;
    progress->next_check += k->patience;
}

static double measure_other_norm(Krylov *k, const double *r)
{
    if (k->run.norm == NORM_PLAIN)
        return krylov_scaled_norm(k, r);
    if (k->run.scales_rows)
        return krylov_unscaled_norm(k, r);
    krylov_dot(k, r, r, SCALAR_NORM);
    return krylov_norm(k, SCALAR_NORM);
}

/* A restart loses the Krylov space, so a method goes on while the other norm lags a little. */
static bool is_finished(Krylov *k, double norm, const double *r)
{
    const Run *run = &k->run;
    if (!(norm <= run_target(k)))
        return false;
    const double lag = measure_other_norm(k, r) / run->targets[other_norm(run)];
    return !(lag > 1) || (run->norm == NORM_PLAIN ? norm / lag : norm) <= lowest_target(k);
}

bool krylov_continue(Krylov *k, double residual_norm, const double *r)
{
    const SolveRequest *request = k->request;
    const double relative = residual_norm / k->norms[k->run.norm].b;
    k->result->iterations++;
    krylov_record(k, relative);
    watch_progress(k, relative);
    if (request->monitor)
        request->monitor(request->monitor_context, k->column, k->result->iterations, relative);
    if (is_finished(k, residual_norm, r))
        k->why = REASON_CONVERGED;
    else if (!isfinite(residual_norm))
        k->why = REASON_NOT_FINITE;
    else if (relative > k->diverged)
        k->why = REASON_DIVERGED;
    else if (k->interrupted || k->result->iterations >= k->limit)
        k->why = REASON_MAX_ITERATIONS;
    else
        return true;
    return false;
}
