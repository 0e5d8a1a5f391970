#include "src/krylov/error_estimate.h"

#include "src/krylov/convergence.h"
#include "src/krylov/driver.h"

/* Relative to x, in the largest entry; and how far below that a further run aims. */
static const double MAX_ERROR = 1e-5, MARGIN = 0.01;

/* Above this, an x that another solver might improve on is no success. */
static const double MAX_ACCEPTED_ERROR = 1e-3;

/* With rows that spread further, a penalty may couple the unknowns of a block. */
static const double MAX_SPREAD_WITHOUT_BLOCKS = 1e4;

enum { MAX_RUNS = 3, MIN_WINDOW = 200 };

static double estimate_with(Krylov *k, Precond *pc)
{
    pc->ops->apply(pc, k->r, k->scratch);
    if (k->null.right)
        krylov_orthogonalise(k, k->null.right, k->scratch, k->null_slot);
    const double error = krylov_largest(k, k->scratch) / k->scale;
    return error > 0 ? error / krylov_largest(k, k->x) : 0;
}

/* For a preconditioner that takes each unknown by itself. `*blocks` stays NULL if it is not needed, or singular. */
static Status invert_blocks(const Krylov *k, Precond **blocks, Error *err)
{
    const Distribution *rows = k->a->rows;
    const int kind = k->pc->options.kind;
    if (precond_is_ilu(kind) || kind == PRECOND_INDEX(precond_cpr) || kind == PRECOND_INDEX(precond_lu) ||
        kind == PRECOND_INDEX(precond_vpbjacobi) ||
        k->row_norms->largest <= MAX_SPREAD_WITHOUT_BLOCKS * k->row_norms->smallest ||
        !team_total(rows->team, rows->diagonal_block_count < k->n / rows->parts))
        return STATUS_OK;
    Status rc = precond_create(k->a, &(PrecondOptions){.kind = PRECOND_INDEX(precond_vpbjacobi)}, blocks, err);
    if (rc == STATUS_OK && (rc = precond_setup(*blocks, err)) == STATUS_PRECONDITIONER) {
        precond_destroy(blocks);
        return STATUS_OK;
    }
    return rc;
}

static double estimate_error(Krylov *k, Precond *blocks)
{
    const double error = k->pc->ops == &precond_none ? 0 : estimate_with(k, k->pc);
    return blocks ? fmax(error, estimate_with(k, blocks)) : error;
}

/* Aims at that share of the present residual. If x then misses the tolerance, it is restored from `saved`. */
static Status reduce_residual(Krylov *k, const Method *method, double share, double *saved, StopReason *ending,
                              Error *err)
{
    ResidualNorm *plain = &k->norms[NORM_PLAIN], *scaled = &k->norms[NORM_SCALED];
    const double tolerance = k->tolerance, scaled_target = scaled->target;
    k->backend->ops->copy(k->backend, saved, k->x, (size_t)k->n * sizeof *saved);
    k->tolerance = plain->target = fmin(tolerance, fmax(share * plain->r, share * relative_norm(scaled) * plain->b));
    scaled->target = fmin(scaled_target, SCALED_TOLERANCE_FACTOR * k->tolerance / plain->b * scaled->b);
    k->limit = k->options->max_iter;
    k->patience = MIN_WINDOW + k->result->iterations;
    const Status rc = driver_iterate(k, method, err);
    if (rc != STATUS_OK)
        return rc;
    *ending = k->result->reason;
    k->tolerance = tolerance;
    scaled->target = scaled_target;
    k->overflowed = false;
    convergence_measure(k);
    convergence_resolve_rounding(k, true);
    if (!meets_tolerance(k) || k->whole_norm > tolerance)
        driver_adopt(k, saved);
    result_conclude(k->result, REASON_CONVERGED, &k->options->tolerance);
    driver_record_residual(k);
    return STATUS_OK;
}

Status iterate_until_accurate(Krylov *k, const Method *method, Error *err)
{
    if (k->result->reason != REASON_CONVERGED || k->options->tolerance.is_named || !k->result->iterations)
        return STATUS_OK;
    Status rc = STATUS_OK;
    Arena arena = arena_on(k->backend);
    Precond *blocks = NULL;
    double *saved = NULL;
    TRY(invert_blocks(k, &blocks, err));
    StopReason ending = REASON_CONVERGED;
    double error = estimate_error(k, blocks);
    for (int run = 0; run < MAX_RUNS && ending == REASON_CONVERGED && error > MAX_ERROR; run++) {
        if (!saved)
            saved = DEVICE_ARRAY(&arena, double, k->n);
        TRY(team_check(k->a->team, k->backend, err));
        TRY(reduce_residual(k, method, MARGIN * MAX_ERROR / fmin(error, 1), saved, &ending, err));
        error = estimate_error(k, blocks);
    }
    if (error > MAX_ACCEPTED_ERROR && ending != REASON_ROUNDING) {
        result_conclude(k->result, ending == REASON_MAX_ITERATIONS ? ending : REASON_STAGNATION,
                        &k->options->tolerance);
        report_note(k->report, "with pc=%s the residual met the tolerance, but the estimated error stayed at %.0e",
                    k->pc->name, error);
    } else if (error > MAX_ERROR) {
        report_note(k->report, "the matrix is so ill-conditioned that x may be off by %.0e of its largest entry",
                    error);
    }
done:
    precond_destroy(&blocks);
    arena_free(&arena);
    return rc;
}
