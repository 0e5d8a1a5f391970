#include "src/system/rounding.h"

#include "kernels/arithmetic.h"
#include "src/system/convergence.h"
#include "src/system/driver.h"

/* If eps |D A| |x| <= HARMLESS_ROUNDING |D b|, x has not grown along a null vector. */
static const double HARMLESS_ROUNDING = 1e-12;

/* An x that meets the tolerance is suspect only if eps |D A| |x| exceeds both the tolerance and this times |D b|, and
 * x has grown beyond the guess: the user may have put a large constant, which is a null vector, into the guess. */
static const double HARMLESS_IF_CONVERGED = 1e-8;

/* A random D b of n entries near 1 has a component near 1 along any left null vector. So the matrix is regular if the
 * residual and its rounding errors both stay below this; a singular one passes a probe about once in a hundred. */
static const double PROBE_RESIDUAL = 1e-2;
enum { PROBES = 3, MIN_PROBE_WINDOW = 200 };

/* b = inv(D) times noise that depends only on the rows' numbers, and on `seed`. */
static void fill_probe(Iteration *probe, int seed, double *host)
{
    const Distribution *d = probe->a->rows;
    for (int64_t i = 0; i < probe->krylov.n; i++) {
        const int64_t row = global_row(d, i / d->block_size) * d->block_size + i % d->block_size;
        host[i] = (double)(int64_t)scrambled((int64_t)(scrambled(row * PROBES + seed) >> 1)) * 0x1p-63;
    }
    krylov_copy(&probe->krylov, probe->b, host);
    probe->row_factor = 1;
    iteration_unscale_rows(probe, probe->b, probe->b);
}

static Status solve_probe(Iteration *probe, Conditioning *found, Error *err)
{
    ResidualNorm *scaled = &probe->norms[NORM_SCALED];
    *probe->result = (ColumnResult){0};
    driver_start_from_zero(probe, krylov_largest(&probe->krylov, probe->b));
    probe->asked.tolerance = probe->tolerance = probe->norms[NORM_PLAIN].target = INFINITY;
    probe->prefers_scaled = true;
    scaled->target = PROBE_RESIDUAL * scaled->b / iteration_root_of_rows(probe);
    const Status rc = driver_iterate(probe, err);
    if (!is_at_rounding_limit(probe))
        *found = CONDITIONING_UNKNOWN;
    else
        *found = scaled->rounding <= scaled->target ? CONDITIONING_REGULAR : CONDITIONING_SINGULAR;
    return rc;
}

/* Solves for random right-hand sides with the current solver. The result is cached until the values change. */
static Status probe_conditioning(const Iteration *it, Error *err)
{
    Status rc = STATUS_OK;
    Arena arena = arena_on(it->krylov.backend);
    Options options = *it->options;
    options.history = false;
    options.min_iter = 0;
    Iteration probe = *it;
    probe.options = &options;
    probe.request = &(SolveRequest){0};
    probe.result = &(ColumnResult){0};
    probe.report = &(SolveReport){.pc_stale = it->report->pc_stale};
    probe.krylov.b = probe.b = DEVICE_ARRAY(&arena, double, it->krylov.n);
    probe.krylov.x = DEVICE_ARRAY(&arena, double, it->krylov.n);
    probe.krylov.r = DEVICE_ARRAY(&arena, double, it->krylov.n);
    probe.stagnation_window = MIN_PROBE_WINDOW + it->result->iterations;
    double *host = HOST_ARRAY(&arena, double, it->krylov.n);
    TRY(team_check(it->a->team, it->krylov.backend, err));
    Conditioning found = CONDITIONING_REGULAR;
    for (int seed = 0; seed < PROBES && found == CONDITIONING_REGULAR; seed++) {
        fill_probe(&probe, seed, host);
        probe.krylov.limit = options.solver.krylov.max_iter;
        TRY(solve_probe(&probe, &found, err));
    }
    it->row_norms->conditioning = found;
done:
    arena_free(&arena);
    return rc;
}

static bool is_suspect(const Iteration *it)
{
    const ResidualNorm *scaled = &it->norms[NORM_SCALED];
    if (it->result->reason == REASON_CONVERGED)
        return scaled->rounding > fmax(scaled->target / SCALED_TOLERANCE_FACTOR, HARMLESS_IF_CONVERGED * scaled->b) &&
               krylov_largest(&it->krylov, it->krylov.x) > 2 * it->largest_guess;
    return it->result->reason == REASON_ROUNDING && scaled->rounding > HARMLESS_ROUNDING * scaled->b;
}

/* REGULAR means that x is accepted. An x that meets the tolerance is rejected only if a probe shows singularity. */
static Status classify_matrix(const Iteration *it, Conditioning *verdict, Error *err)
{
    const bool converged = it->result->reason == REASON_CONVERGED;
    Status rc = STATUS_OK;
    *verdict = CONDITIONING_REGULAR;
    if (!is_suspect(it))
        return STATUS_OK;
    if (!converged && !(relative_norm(&it->norms[NORM_SCALED]) < MAX_ROUNDING_RESIDUAL)) {
        *verdict = CONDITIONING_SINGULAR;
        return STATUS_OK;
    }
    if (it->row_norms->conditioning == CONDITIONING_UNKNOWN) {
        lockstep_keep_turn(it->lockstep, true); /* so that one member probes for all */
        rc = probe_conditioning(it, err);
        lockstep_keep_turn(it->lockstep, false);
    }
    if (!converged || it->row_norms->conditioning == CONDITIONING_SINGULAR)
        *verdict = it->row_norms->conditioning;
    return rc;
}

Status rounding_review(Iteration *it, Error *err)
{
    Conditioning verdict;
    const Status rc = classify_matrix(it, &verdict, err);
    it->is_singular = verdict == CONDITIONING_SINGULAR;
    if (verdict != CONDITIONING_REGULAR)
        result_conclude(it->result, REASON_STAGNATION, &it->options->solver.krylov.tolerance);
    report_rounding(it->report, it->result, it->is_singular, false);
    return rc;
}
