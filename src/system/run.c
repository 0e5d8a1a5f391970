#include "src/system/run.h"

#include "kernels/meter.h"

#include <float.h>
#include <stdlib.h>

/* The true residual follows the recursive one down to about this fraction of eps |A| |x|. */
static const double ATTAINABLE_ROUNDING = 0.05;

/* The ratio of the 2-norm to the 1-norm drifts during a run, so the latter is watched from this far above the target.
 */
static const double ONE_NORM_DRIFT = 3;

static NormKind other_norm(const Run *run) { return run->norm == NORM_PLAIN ? NORM_SCALED : NORM_PLAIN; }

static bool watches_one_norm(const Iteration *it)
{
    return it->options->norm == ONE_NORM && it->run.norm == NORM_PLAIN;
}

/* While the other norm misses its target, a run goes on until its own norm is this small. */
static double lowest_target(const Iteration *it)
{
    if (it->run.norm == NORM_PLAIN)
        return it->run.targets[NORM_PLAIN] / MAX_NORM_LAG;
    return fmin(it->run.targets[NORM_SCALED], ATTAINABLE_ROUNDING * DBL_EPSILON * it->norms[NORM_SCALED].b);
}

static bool grow_history(ColumnResult *result, Backend *backend)
{
    const int64_t more = result->history_bytes ? result->history_bytes : (int64_t)sizeof(double);
    if (!meter_take(MEMORY_HOST, more)) {
        backend_fail(backend, BACKEND_NO_MEMORY, "out of host memory: the residual history would pass %s",
                     meter_limit(MEMORY_HOST));
        return false;
    }
    result->history_bytes += more;
    double *longer = realloc(result->history, (size_t)result->history_bytes);
    if (longer)
        result->history = longer;
    else
        backend_fail(backend, BACKEND_NO_MEMORY, "out of host memory for the residual history");
    return longer;
}

void record_residual(Iteration *it, double relative_residual)
{
    ColumnResult *result = it->result;
    const int64_t length = result->history_length;
    if (!it->options->history || length != result->iterations)
        return;
    if ((length & (length - 1)) == 0 && !grow_history(result, it->krylov.backend))
        return;
    result->history[result->history_length++] = relative_residual;
}

/* At the rate of the last half to three quarters of the iterations. */
static double remaining_iterations(Iteration *it)
{
    Progress *progress = &it->progress;
    const int64_t now = it->result->iterations;
    if (now - progress->start >= 2 * (progress->newer.iteration - progress->start)) {
        progress->older = progress->newer;
        progress->newer = (ProgressMark){now, progress->lowest};
    }
    const double gained = log(progress->older.lowest / progress->lowest);
    const double missing = log(progress->lowest * it->norms[it->run.norm].b / it->krylov.target);
    return missing > 0 ? (double)(now - progress->older.iteration) * missing / gained : 0;
}

static void watch_progress(Iteration *it, double relative_residual)
{
    Progress *progress = &it->progress;
    progress->lowest = fmin(progress->lowest, relative_residual);
    if (it->result->iterations > it->krylov.limit) /* the device had run ahead of the decision to leave */
        return;
    if (it->should_leave && it->should_leave(it->leave_context, remaining_iterations(it)))
        it->krylov.limit = it->result->iterations;
    if (!it->stagnation_window || it->result->iterations < progress->next_check)
        return;
    if (10 * progress->lowest > progress->lowest_at_last_check)
        it->krylov.limit = it->result->iterations;
    progress->lowest_at_last_check = progress->lowest;
    progress->next_check += it->stagnation_window;
}

/* The 1-norm of the unscaled residual, in the units of the run's plain target. */
static double measure_one_norm(Iteration *it, const double *r)
{
    if (it->run.scales_rows)
        iteration_unscale_rows(it, r, it->scratch);
    return it->asked.ratio * iteration_one_norm(it, it->run.scales_rows ? it->scratch : r);
}

static double measure_other_norm(Iteration *it, const double *r)
{
    if (it->run.norm == NORM_PLAIN)
        return iteration_scaled_norm(it, r);
    if (it->options->norm == ONE_NORM)
        return measure_one_norm(it, r);
    if (it->run.scales_rows)
        return iteration_unscaled_norm(it, r);
    krylov_dot(&it->krylov, r, r, SCALAR_NORM);
    return krylov_norm(&it->krylov, SCALAR_NORM);
}

/* A restart loses the Krylov space, so a method goes on while the other norm lags a little. */
static bool is_finished(Iteration *it, double norm, const double *r)
{
    const Run *run = &it->run;
    if (!(norm <= it->krylov.target) || (lacks_iterations(it) && norm > DBL_EPSILON * it->norms[run->norm].b))
        return false;
    if (watches_one_norm(it) && (norm = measure_one_norm(it, r)) > run->targets[NORM_PLAIN])
        return false;
    const double lag = measure_other_norm(it, r) / run->targets[other_norm(run)];
    return !(lag > 1) || (run->norm == NORM_PLAIN ? norm / lag : norm) <= lowest_target(it);
}

static bool has_converged(Krylov *krylov, double norm, const double *r)
{
    Iteration *it = (Iteration *)krylov;
    const SolveRequest *request = it->request;
    const ResidualNorm *own = &it->norms[it->run.norm];
    const double relative = norm / own->reference;
    it->result->iterations = krylov->iterations;
    record_residual(it, relative);
    watch_progress(it, norm / own->b);
    if (request->monitor)
        request->monitor(request->monitor_context, it->column, krylov->iterations, relative);
    return is_finished(it, norm, r);
}

static double scaled_residual_norm(Krylov *krylov, const double *r)
{
    return iteration_scaled_norm((Iteration *)krylov, r);
}

StopReason run_method(Iteration *it, NormKind norm)
{
    Run *run = &it->run;
    const ResidualNorm *own = &it->norms[norm];
    const ProgressMark now = {it->result->iterations, own->r / own->b};
    if (norm != run->norm)
        it->progress =
            (Progress){now.lowest, now.lowest, now.iteration + it->stagnation_window, now.iteration, now, now};
    *run = (Run){.norm = norm,
                 .scales_rows = norm == NORM_SCALED && !method_at(it->krylov.options->method)->needs_symmetry};
    for (NormKind kind = 0; kind < NORM_KINDS; kind++)
        run->targets[kind] = fmax(it->norms[kind].target, ATTAINABLE_ROUNDING * it->norms[kind].rounding);
    if (run->scales_rows)
        iteration_scale_rows(it, it->krylov.r, it->krylov.r);
    Krylov *krylov = &it->krylov;
    iteration_bind_operators(it);
    krylov->r_norm = own->r;
    krylov->target = run->targets[norm] * (watches_one_norm(it) ? ONE_NORM_DRIFT : 1);
    krylov->diverged = it->diverged * own->b;
    krylov->iterations = it->result->iterations;
    krylov->has_converged = has_converged;
    krylov->residual_norm = norm == NORM_SCALED ? scaled_residual_norm : NULL;
    return krylov_run(krylov);
}
