/* Preconditioned conjugate gradients, for matrices that are symmetric or Hermitian, and definite with either sign. */
#include "src/krylov/recurrence.h"

#include <math.h>

enum { P, Q, Z, VECTORS };
enum { LAST_R_Z = FIRST_SCALAR, R_Z, P_Q, R_R, END };

/* Traffic: one preconditioner solve, one SpMV and 13 vectors. */
static void step(Krylov *k)
{
    double *p = work_vector(k, P), *q = work_vector(k, Q), *z = work_vector(k, Z);

    linear_operator_apply(k->m, k->r, z);
    krylov_dot(k, z, k->r, R_Z);
    krylov_combine(k, &(Combination){.out = p, .terms = {{z, TIMES(1)}, {p, RATIO(1, R_Z, LAST_R_Z)}}});
    linear_operator_apply(k->a, p, q);
    krylov_dot(k, q, p, P_Q);
    krylov_combine(k, &(Combination){.out = k->x, .terms = {{k->x, TIMES(1)}, {p, RATIO(1 / k->scale, R_Z, P_Q)}}});
    krylov_combine(
        k, &(Combination){.out = k->r, .terms = {{k->r, TIMES(1)}, {q, RATIO(-1, R_Z, P_Q)}}, .dots = {{R_R, NULL}}});
    k->backend->ops->copy(k->backend, device_scalar(k, LAST_R_Z), device_scalar(k, R_Z), scalar_size(k));
}

static const RecurrenceRule RULE = {step, END, {R_R, {{R_Z, P_Q}}, .keeps_signs = true}};

static WorkspaceSize workspace_size(const KrylovOptions *options)
{
    return (WorkspaceSize){.vectors = VECTORS, .scalars = recurrence_scalars(&RULE, options)};
}

static StopReason run(Krylov *k)
{
    /* With LAST_R_Z at zero, the first step finds no finite coefficient for the old p, and takes p = z. */
    krylov_write(k, LAST_R_Z, 1, &(const Number){0});
    Recurrence recurrence = recurrence_begin(k, &RULE);
    for (int first_signs = -1;;) {
        const Number *s = recurrence_next(&recurrence);
        const double r_z = creal(s[R_Z]), p_q = creal(s[P_Q]);
        const double norm = k->residual_norm ? k->residual_norm(k, k->r) : sqrt(creal(s[R_R]));
        if (!krylov_continue(k, norm, k->r))
            return k->why;
        if (!isfinite(r_z) || !isfinite(p_q))
            return REASON_NOT_FINITE;
        const int signs = 2 * (r_z > 0) + (p_q > 0);
        first_signs = first_signs < 0 ? signs : first_signs;
        if (signs != first_signs || !isnormal(r_z / p_q))
            return REASON_INDEFINITE;
    }
}

const Method method_cg = {.workspace_size = workspace_size, .run = run, .needs_symmetry = true};
