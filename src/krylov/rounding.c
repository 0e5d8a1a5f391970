#include "src/krylov/rounding.h"

#include "kernels/arithmetic.h"
#include "src/krylov/convergence.h"
#include "src/krylov/driver.h"

/* Rounding errors below this share of |D b| are no more than b brings with it, so x has not grown along a null vector.
 */
static const double HARMLESS_ROUNDING = 1e-12;

/* An x that meets the tolerance is doubted only if its rounding errors exceed both that and this, and it has grown
 * beyond the guess: the level of a closed box is the user's to choose. */
static const double HARMLESS_IF_CONVERGED = 1e-8;

/* A random D b of n entries near 1 has a component near 1 along any left null vector. So the matrix is regular if the
 * residual and its rounding errors both stay below this; a singular one passes a probe about once in a hundred. */
static const double PROBE_RESIDUAL = 1e-2;
enum { PROBES = 3, MIN_PROBE_PATIENCE = 200 };

/* b = inv(D) times noise that depends only on the rows' numbers, and on `seed`. */
static void fill_probe(Krylov *probe, int seed, double *host)
{
    const Distribution *d = probe->a->rows;
    for (int64_t i = 0; i < probe->n; i++) {
        const int64_t row = d->global[i / d->block_size] * d->block_size + i % d->block_size;
        host[i] = (double)(int64_t)scrambled((int64_t)(scrambled(row * PROBES + seed) >> 1)) * 0x1p-63;
    }
    probe->backend->ops->copy(probe->backend, probe->b, host, (size_t)probe->n * sizeof *host);
    probe->row_factor = 1;
    krylov_unscale_rows(probe, probe->b, probe->b);
}

static Status solve_probe(Krylov *probe, const Method *method, Conditioning *found, Error *err)
{
    ResidualNorm *scaled = &probe->norms[NORM_SCALED];
    *probe->result = (ColumnResult){0};
    driver_start_from_zero(probe, krylov_largest(probe, probe->b));
    probe->tolerance = probe->norms[NORM_PLAIN].target = INFINITY;
    probe->prefers_scaled = true;
    scaled->target = PROBE_RESIDUAL * scaled->b / krylov_root_of_rows(probe);
    const Status rc = driver_iterate(probe, method, err);
    if (!is_at_rounding_limit(probe))
        *found = CONDITIONING_UNKNOWN;
    else
        *found = scaled->rounding <= scaled->target ? CONDITIONING_REGULAR : CONDITIONING_SINGULAR;
    return rc;
}

/* By the solver in hand, on vectors of its own. The verdict lasts as long as the values. */
static Status probe_conditioning(const Krylov *k, const Method *method, Error *err)
{
    Status rc = STATUS_OK;
    Arena arena = arena_on(k->backend);
    Options options = *k->options;
    options.history = false;
    Krylov probe = *k;
    probe.options = &options;
    probe.request = &(SolveRequest){0};
    probe.result = &(ColumnResult){0};
    probe.report = &(SolveReport){.pc_stale = k->report->pc_stale};
    probe.b = DEVICE_ARRAY(&arena, double, k->n);
    probe.x = DEVICE_ARRAY(&arena, double, k->n);
    probe.r = DEVICE_ARRAY(&arena, double, k->n);
    probe.patience = MIN_PROBE_PATIENCE + k->result->iterations;
    double *host = HOST_ARRAY(&arena, double, k->n);
    TRY(team_check(k->a->team, k->backend, err));
    Conditioning found = CONDITIONING_REGULAR;
    for (int seed = 0; seed < PROBES && found == CONDITIONING_REGULAR; seed++) {
        fill_probe(&probe, seed, host);
        probe.limit = options.max_iter;
        TRY(solve_probe(&probe, method, &found, err));
    }
    k->row_norms->conditioning = found;
done:
    arena_free(&arena);
    return rc;
}

static bool is_doubtful(const Krylov *k)
{
    const ResidualNorm *scaled = &k->norms[NORM_SCALED];
    if (k->result->reason == REASON_CONVERGED)
        return scaled->rounding > fmax(scaled->target / SCALED_TOLERANCE_FACTOR, HARMLESS_IF_CONVERGED * scaled->b) &&
               krylov_largest(k, k->x) > 2 * k->largest_guess;
    return k->result->reason == REASON_ROUNDING && scaled->rounding > HARMLESS_ROUNDING * scaled->b;
}

/* REGULAR stands for any matrix whose x counts. One that meets the tolerance does, until there is proof against it. */
static Status judge(const Krylov *k, const Method *method, Conditioning *verdict, Error *err)
{
    const bool converged = k->result->reason == REASON_CONVERGED;
    Status rc = STATUS_OK;
    *verdict = CONDITIONING_REGULAR;
    if (!is_doubtful(k))
        return STATUS_OK;
    if (!converged && !(relative_norm(&k->norms[NORM_SCALED]) < MAX_ROUNDING_RESIDUAL)) {
        *verdict = CONDITIONING_SINGULAR;
        return STATUS_OK;
    }
    if (k->row_norms->conditioning == CONDITIONING_UNKNOWN)
        rc = probe_conditioning(k, method, err);
    if (!converged || k->row_norms->conditioning == CONDITIONING_SINGULAR)
        *verdict = k->row_norms->conditioning;
    return rc;
}

Status rounding_review(Krylov *k, const Method *method, Error *err)
{
    Conditioning verdict;
    const Status rc = judge(k, method, &verdict, err);
    k->is_singular = verdict == CONDITIONING_SINGULAR;
    if (verdict != CONDITIONING_REGULAR)
        result_conclude(k->result, REASON_STAGNATION, &k->options->tolerance);
    report_rounding(k->report, k->result, k->is_singular, false);
    return rc;
}
