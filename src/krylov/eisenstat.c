#include "src/krylov/eisenstat.h"

/* The ratio of the two norms drifts, by less than this factor between checks. */
static const double DRIFT = 2;
enum { MAX_GAP = 16 };

/* If r has fallen this much further than the residual, rounding has decoupled them, and only a restart helps. */
static const double MAX_GAP_FACTOR = 1e4;

EisenstatRun eisenstat_begin(Krylov *k, double *scratch)
{
    k->uses_eisenstat = k->eisenstat;
    if (!k->uses_eisenstat)
        return (EisenstatRun){0};
    k->eisenstat->left(k->m.context, k->r, scratch);
    krylov_combine(k, &(Combination){.out = k->r, .terms = {{scratch, TIMES(1)}}, .dots = {{SCALAR_NORM, NULL}}});
    const double ratio = k->r_norm / krylov_norm(k, SCALAR_NORM);
    /* Keep r's squares in range, as the driver does for the residual's. */
    k->uses_eisenstat = ratio > 1e-100 && ratio < 1e100;
    if (!k->uses_eisenstat)
        krylov_residual(k, k->a, k->r);
    return (EisenstatRun){.scratch = scratch, .first_ratio = ratio, .ratio = ratio, .next_check = 1};
}

double eisenstat_residual_norm(Krylov *k, EisenstatRun *run, double r_norm)
{
    if (!k->uses_eisenstat)
        return r_norm;
    if (++run->steps < run->next_check && run->ratio * r_norm > DRIFT * k->target)
        return run->ratio * r_norm;
    krylov_residual(k, k->a, run->scratch);
    const double norm = krylov_norm(k, SCALAR_NORM);
    run->ratio = norm / r_norm;
    run->next_check = run->steps + (run->steps < MAX_GAP ? run->steps : MAX_GAP);
    run->wants_restart = run->first_ratio * r_norm * MAX_GAP_FACTOR < k->target;
    return norm;
}
