#include "src/system/error_estimate.h"

#include "src/system/convergence.h"
#include "src/system/driver.h"

/* The limit of max |inv(M) r| / max |x|. A further run aims at MARGIN * MAX_ERROR. */
static const double MAX_ERROR = 1e-5, MARGIN = 0.01;

/* Above this error the solve fails, unless rounding is the cause. */
static const double MAX_ACCEPTED_ERROR = 1e-3;

/* Above this ratio of row norms, a penalty may couple the unknowns of a block. */
static const double MAX_SPREAD_WITHOUT_BLOCKS = 1e4;

enum { MAX_RUNS = 3, MIN_WINDOW = 200 };

static double estimate_with(Iteration *it, Precond *pc)
{
    precond_apply(pc, it->krylov.r, it->scratch);
    if (it->null.right)
        krylov_orthogonalise(&it->krylov, it->null.right, it->scratch, it->null_slot);
    const double error = krylov_largest(&it->krylov, it->scratch) / it->krylov.scale;
    return error > 0 ? error / krylov_largest(&it->krylov, it->krylov.x) : 0;
}

/* Block Jacobi, for a second estimate where the preconditioner is pointwise. NULL if not needed, or singular. */
static Status invert_blocks(const Iteration *it, Precond **blocks, Error *err)
{
    const Distribution *rows = it->a->rows;
    if (precond_tree_has(it->pc, PC_INVERTS_BLOCKS) ||
        it->row_norms->largest <= MAX_SPREAD_WITHOUT_BLOCKS * it->row_norms->smallest ||
        !team_total(rows->team, rows->diagonal_block_count < it->krylov.n / rows->parts))
        return STATUS_OK;
    const SolverTree tree = {1, {{-1, NO_SLOT, {.pc.kind = PRECOND_INDEX(precond_vpbjacobi)}}}};
    Status rc = precond_create(it->a, &tree, blocks, err);
    if (rc == STATUS_OK && (rc = precond_setup(*blocks, err)) == STATUS_PRECONDITIONER) {
        precond_destroy(blocks);
        return STATUS_OK;
    }
    return rc;
}

static double estimate_error(Iteration *it, Precond *blocks)
{
    const double error = it->pc->ops == &precond_none ? 0 : estimate_with(it, it->pc);
    return blocks ? fmax(error, estimate_with(it, blocks)) : error;
}

/* Iterates to `factor` times the present residual. If x then misses the tolerance, it is restored from `saved`. */
static Status reduce_residual(Iteration *it, double factor, double *saved, StopReason *ending, Error *err)
{
    ResidualNorm *plain = &it->norms[NORM_PLAIN], *scaled = &it->norms[NORM_SCALED];
    const double tolerance = it->asked.tolerance, scaled_target = scaled->target;
    krylov_copy(&it->krylov, saved, it->krylov.x);
    it->tolerance = plain->target = fmin(it->tolerance, factor * fmax(plain->r, relative_norm(scaled) * plain->b));
    it->asked.tolerance = it->tolerance / it->asked.ratio;
    scaled->target = fmin(scaled_target, SCALED_TOLERANCE_FACTOR * it->tolerance / plain->b * scaled->b);
    it->krylov.limit = it->options->solver.krylov.max_iter;
    it->stagnation_window = MIN_WINDOW + it->result->iterations;
    const Status rc = driver_iterate(it, err);
    if (rc != STATUS_OK)
        return rc;
    *ending = it->result->reason;
    it->asked.tolerance = tolerance;
    scaled->target = scaled_target;
    it->overflowed = false;
    convergence_measure(it);
    convergence_resolve_rounding(it, true);
    if (!is_converged(it))
        driver_adopt(it, saved);
    result_conclude(it->result, REASON_CONVERGED, &it->options->solver.krylov.tolerance);
    driver_record_residual(it);
    return STATUS_OK;
}

Status iterate_until_accurate(Iteration *it, Error *err)
{
    if (it->result->reason != REASON_CONVERGED || it->options->solver.krylov.tolerance.is_named ||
        !it->result->iterations)
        return STATUS_OK;
    Status rc = STATUS_OK;
    Arena arena = arena_on(it->krylov.backend);
    Precond *blocks = NULL;
    double *saved = NULL;
    TRY(invert_blocks(it, &blocks, err));
    StopReason ending = REASON_CONVERGED;
    double error = estimate_error(it, blocks);
    for (int run = 0; run < MAX_RUNS && ending == REASON_CONVERGED && error > MAX_ERROR; run++) {
        if (!saved)
            saved = DEVICE_ARRAY(&arena, double, it->krylov.n);
        TRY(team_check(it->a->team, it->krylov.backend, err));
        TRY(reduce_residual(it, MARGIN * MAX_ERROR / fmin(error, 1), saved, &ending, err));
        error = estimate_error(it, blocks);
    }
    if (error > MAX_ACCEPTED_ERROR && ending != REASON_ROUNDING) {
        result_conclude(it->result, ending == REASON_MAX_ITERATIONS ? ending : REASON_STAGNATION,
                        &it->options->solver.krylov.tolerance);
        report_note(it->report, "with pc=%s the residual met the tolerance, but the estimated error stayed at %.0e",
                    it->pc->name, error);
    } else if (error > MAX_ERROR) {
        report_note(it->report, "the matrix is so ill-conditioned that x may be off by %.0e of its largest entry",
                    error);
    }
done:
    precond_destroy(&blocks);
    arena_free(&arena);
    return rc;
}
