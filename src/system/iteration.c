#include "src/system/iteration.h"

#include "kernels/residual.h"

/* A graph cannot hold a step that pauses. */
static bool is_capturable(const Iteration *it)
{
    return precond_is_capturable(it->pc) && (!it->lockstep || lockstep_is_last(it->lockstep));
}

static void wait_in_lockstep(Krylov *krylov)
{
    Iteration *it = (Iteration *)krylov;
    lockstep_wait(it->lockstep);
    krylov->capturable = is_capturable(it);
}

void iteration_join(Iteration *it, Lockstep *lockstep)
{
    it->lockstep = lockstep;
    it->krylov.wait = wait_in_lockstep;
}

static void apply_whole(void *iteration, const double *x, double *y)
{
    Iteration *it = iteration;
    if (it->lockstep)
        lockstep_multiply(it->lockstep, x, y);
    else
        matrix_apply(it->a, it->options->solver.pc.kernels, x, y);
    if (it->wells)
        wells_subtract(it->wells, it->options->transpose, x, y);
}

LinearOperator iteration_operator(Iteration *it) { return (LinearOperator){.apply = apply_whole, .context = it}; }

void iteration_residual(Iteration *it) { krylov_residual(&it->krylov, iteration_operator(it), it->krylov.r); }

static void apply_row_scaling(const Iteration *it, bool inverse, const double *in, double *out)
{
    RESIDUAL_STEP(it->krylov.backend, scale_rows, (int32_t)it->krylov.n,
                  &(RowScaling){it->row_norms->values, it->row_norms->smallest, it->row_factor, inverse, in, out});
}

void iteration_scale_rows(const Iteration *it, const double *in, double *out) { apply_row_scaling(it, false, in, out); }
void iteration_unscale_rows(const Iteration *it, const double *in, double *out)
{
    apply_row_scaling(it, true, in, out);
}

static double norm_of_scratch(Iteration *it)
{
    krylov_dot(&it->krylov, it->scratch, it->scratch, SCALAR_NORM);
    return krylov_norm(&it->krylov, SCALAR_NORM);
}

double iteration_scaled_norm(Iteration *it, const double *vector)
{
    iteration_scale_rows(it, vector, it->scratch);
    return norm_of_scratch(it);
}

double iteration_unscaled_norm(Iteration *it, const double *vector)
{
    iteration_unscale_rows(it, vector, it->scratch);
    return norm_of_scratch(it);
}

double iteration_one_norm(Iteration *it, const double *vector)
{
    Krylov *k = &it->krylov;
    RESIDUAL_STEP(k->backend, magnitude_roots, (int32_t)(k->n / (k->is_complex ? 2 : 1)),
                  &(MagnitudeRoots){k->is_complex, vector, it->scratch});
    return pow(norm_of_scratch(it), 2);
}

static void apply_for_method(void *iteration, const double *x, double *y)
{
    Iteration *it = iteration;
    apply_whole(it, x, y);
    if (it->null.left)
        krylov_orthogonalise(&it->krylov, it->null.left, y, it->null_slot);
    if (it->run.scales_rows)
        iteration_scale_rows(it, y, y);
}

static void apply_preconditioner(Iteration *it, const double *r, double *z)
{
    if (it->lockstep)
        lockstep_precondition(it->lockstep, r, z);
    else
        precond_apply(it->pc, r, z);
}

/* D A is preconditioned by D M; but without a preconditioner, by the identity. */
static void precondition(void *iteration, const double *v, double *z)
{
    Iteration *it = iteration;
    if (!it->run.scales_rows) {
        apply_preconditioner(it, v, z);
    } else if (it->pc->ops == &precond_none) {
        krylov_combine(&it->krylov, &(Combination){.out = z, .terms = {{v, TIMES(1 / it->row_factor)}}});
    } else {
        iteration_unscale_rows(it, v, it->scratch);
        apply_preconditioner(it, it->scratch, z);
    }
}

static bool stalled(void *iteration)
{
    const Iteration *it = iteration;
    return it->lockstep ? lockstep_stalled(it->lockstep) : precond_stalled(it->pc);
}

static void eisenstat_left(void *iteration, const double *r, double *out)
{
    Precond *pc = ((Iteration *)iteration)->pc;
    pc->eisenstat->left(pc, r, out);
}

static void eisenstat_apply(void *iteration, const double *v, double *t, double *w)
{
    Precond *pc = ((Iteration *)iteration)->pc;
    pc->eisenstat->apply(pc, v, t, w);
}

void iteration_bind_operators(Iteration *it)
{
    static const EisenstatOps eisenstat = {eisenstat_left, eisenstat_apply};
    Krylov *k = &it->krylov;
    k->a = (LinearOperator){.apply = apply_for_method, .context = it};
    k->m = (LinearOperator){precondition, stalled, it};
    k->capturable = is_capturable(it);
    /* Eisenstat's trick needs L and U to be the triangles of the operator itself. */
    const bool is_exact =
        it->pc->a == it->a && !it->report->pc_stale && !it->wells && !it->null.left && !it->run.scales_rows;
    k->eisenstat = it->pc->eisenstat && is_exact ? &eisenstat : NULL;
}
