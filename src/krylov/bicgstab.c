/* BiCGStab, preconditioned from the right, with alpha = RHO / SHADOW_V and omega = T_S / T_T. */
#include "src/krylov/eisenstat.h"
#include "src/krylov/recurrence.h"

#include <math.h>
#include <string.h>

enum { SHADOW, P, V, T, Y, Z, VECTORS };
enum { SHADOW_V = FIRST_SCALAR, T_S, T_T, R_R, RHO, END };

/* Traffic: two preconditioner solves, two SpMVs and 19 vectors. */
static void step(Krylov *k)
{
    double *shadow = work_vector(k, SHADOW), *p = work_vector(k, P), *v = work_vector(k, V), *t = work_vector(k, T);
    double *y = work_vector(k, Y), *z = work_vector(k, Z), *r = k->r;
    const Coefficient beta = {1, RHO, SHADOW_V, T_T, T_S}, alpha = RATIO(1 / k->scale, RHO, SHADOW_V),
                      omega = RATIO(1 / k->scale, T_S, T_T);

    krylov_combine(k, &(Combination){.out = p, .terms = {{r, TIMES(1)}, {p, beta}, {v, RATIO(-1, RHO, SHADOW_V)}}});
    krylov_apply(k, p, y, v);
    krylov_dot(k, v, shadow, SHADOW_V);
    krylov_combine(k, &(Combination){.out = r, .terms = {{r, TIMES(1)}, {v, RATIO(-1, RHO, SHADOW_V)}}});
    krylov_apply(k, r, z, t);
    krylov_combine(k,
                   &(Combination){.terms = {{t, TIMES(1)}}, .dots = {{T_S, r}, {T_T, NULL}}, .conjugate_dots = true});
    krylov_combine(k, &(Combination){.out = k->x, .terms = {{k->x, TIMES(1)}, {y, alpha}, {z, omega}}});
    krylov_combine(k, &(Combination){.out = r,
                                     .terms = {{r, TIMES(1)}, {t, RATIO(-1, T_S, T_T)}},
                                     .dots = {{R_R, NULL}, {RHO, shadow}}});
}

static const RecurrenceRule RULE = {step, END, {R_R, {{RHO, SHADOW_V}, {T_S, T_T}}, .keeps_signs = false}};

static WorkspaceSize workspace_size(const KrylovOptions *options)
{
    return (WorkspaceSize){.vectors = VECTORS, .scalars = recurrence_scalars(&RULE, options)};
}

static StopReason run(Krylov *k)
{
    EisenstatRun eisenstat = eisenstat_begin(k, work_vector(k, T));
    /* With SHADOW_V at zero, the first step finds no finite coefficient for the old p and v, and takes p = r. */
    krylov_write(k, SHADOW_V, 1, &(const Number){0});
    krylov_combine(k,
                   &(Combination){.out = work_vector(k, SHADOW), .terms = {{k->r, TIMES(1)}}, .dots = {{RHO, NULL}}});
    Recurrence recurrence = recurrence_begin(k, &RULE);
    for (;;) {
        Number s[END];
        memcpy(s, recurrence_next(&recurrence), sizeof s);
        if (!krylov_continue(k, eisenstat_residual_norm(k, &eisenstat, sqrt(creal(s[R_R]))),
                             k->uses_eisenstat ? eisenstat.scratch : k->r))
            return k->why;
        if (eisenstat.wants_restart)
            return REASON_CONVERGED;
        if (!isfinite(cabs(s[SHADOW_V])) || !isfinite(cabs(s[T_T])))
            return REASON_NOT_FINITE;
        if (!isnormal(cabs(s[RHO] / s[SHADOW_V])) || !isnormal(cabs(s[T_S] / s[T_T])))
            return REASON_BREAKDOWN;
    }
}

const Method method_bicgstab = {.workspace_size = workspace_size, .run = run};
