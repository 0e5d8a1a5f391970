#include "src/krylov/split.h"

/* The ratio of the two norms drifts, by less than this factor between checks. */
static const double DRIFT = 2;
enum { LONGEST_GAP = 16 };

/* If r has fallen this much further than the residual, rounding has parted them, and only a restart helps. */
static const double PARTED = 1e4;

SplitRun split_begin(Krylov *k, double *scratch)
{
    /* The trick holds only if the factors' L and U are those of the very operator. */
    k->in_split_form =
        k->pc->splits && k->pc->a == k->a && !k->report->pc_stale && !k->wells && !k->null.left && !k->run.scales_rows;
    if (!k->in_split_form)
        return (SplitRun){0};
    k->pc->ops->left(k->pc, k->r, scratch);
    krylov_combine(k, &(Combination){.out = k->r, .terms = {{scratch, TIMES(1)}}, .dots = {{SCALAR_NORM, NULL}}});
    const double ratio = k->norms[NORM_PLAIN].r / krylov_norm(k, SCALAR_NORM);
    /* Keep r's squares in range, as the driver does for the residual's. */
    k->in_split_form = ratio > 1e-100 && ratio < 1e100;
    if (!k->in_split_form)
        krylov_residual(k, k->r);
    return (SplitRun){.scratch = scratch, .first_ratio = ratio, .ratio = ratio, .next_check = 1};
}

double split_residual_norm(Krylov *k, SplitRun *run, double r_norm)
{
    if (!k->in_split_form)
        return r_norm;
    if (++run->steps < run->next_check && run->ratio * r_norm > DRIFT * run_target(k))
        return run->ratio * r_norm;
    krylov_residual(k, run->scratch);
    const double norm = krylov_norm(k, SCALAR_NORM);
    run->ratio = norm / r_norm;
    run->next_check = run->steps + (run->steps < LONGEST_GAP ? run->steps : LONGEST_GAP);
    run->wants_restart = run->first_ratio * r_norm * PARTED < run_target(k);
    return norm;
}
