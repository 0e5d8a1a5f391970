#include "clients/petsc/convergence.h"

#include <petsc/private/kspimpl.h>

#if PETSC_VERSION_LT(3, 24, 0)
#define KSP_CONVERGED_RTOL_NORMAL_EQUATIONS KSP_CONVERGED_RTOL_NORMAL
#endif

/* The reduction of the residual between two calls of a program's own test. */
static const PetscReal TIGHTENING = 1e-2;

static const KSPConvergedDefaultCtx *default_flags(KSP ksp)
{
    static const KSPConvergedDefaultCtx none;
    return ksp->converged == KSPConvergedDefault ? ksp->cnvP : &none;
}

static PetscBool has_own_test(KSP ksp)
{
    return ksp->converged != KSPConvergedDefault && ksp->converged != KSPConvergedSkip;
}

/* Such a test often calls KSPConvergedDefault, which would apply the PC for any other type of norm. */
static PetscErrorCode call_own_test(KSP ksp, KSPConvergedReason *verdict)
{
    PetscFunctionBegin;
    const KSPNormType asked = ksp->normtype;
    ksp->normtype = KSP_NORM_UNPRECONDITIONED;
    *verdict = KSP_CONVERGED_ITERATING;
    PetscCall(ksp->converged(ksp, ksp->its, ksp->rnorm, verdict, ksp->cnvP));
    ksp->normtype = asked;
    PetscFunctionReturn(0);
}

static PetscErrorCode measure_residual(KSP ksp)
{
    PetscFunctionBegin;
    Vec residual;
    PetscCall(KSPBuildResidual(ksp, NULL, NULL, &residual));
    PetscCall(VecNorm(residual, NORM_2, &ksp->rnorm));
    PetscCall(VecDestroy(&residual));
    PetscFunctionReturn(0);
}

PetscErrorCode convergence_start(KSP ksp, PetscReal rhs_norm, Tolerances *tolerances)
{
    PetscFunctionBegin;
    const KSPConvergedDefaultCtx *flags = default_flags(ksp);
    ksp->reason = KSP_CONVERGED_ITERATING;
    ksp->rnorm = ksp->rnorm0 = rhs_norm;
    if (!ksp->guess_zero && (flags->initialrtol || flags->mininitialrtol || has_own_test(ksp)))
        PetscCall(measure_residual(ksp));
    if (flags->initialrtol || (flags->mininitialrtol && ksp->rnorm < rhs_norm))
        ksp->rnorm0 = ksp->rnorm;

    *tolerances = (Tolerances){.rhs_norm = rhs_norm};
    if (ksp->converged != KSPConvergedSkip) {
        tolerances->rtol = rhs_norm > 0 ? fmin(ksp->rtol * (ksp->rnorm0 / rhs_norm), 1) : ksp->rtol;
        tolerances->atol = fmin(ksp->abstol, 1e300);
    }
    /* The test sees no row scaling, so it alone cannot accept the guess. */
    KSPConvergedReason verdict = KSP_CONVERGED_ITERATING;
    if (has_own_test(ksp))
        PetscCall(call_own_test(ksp, &verdict));
    ksp->reason = verdict < 0 ? verdict : KSP_CONVERGED_ITERATING;
    PetscFunctionReturn(0);
}

static PetscBool ended_by(const kd_result *result, const char *reason) { return !strcmp(result->reason, reason); }

/* An inconsistent system gets its least-squares solution only with a declared null space. */
static KSPConvergedReason reason_of(KSP ksp, const kd_result *result, PetscBool has_null_space)
{
    static const struct {
        const char *name;
        KSPConvergedReason reason;
    } endings[] = {{"max_iterations", KSP_DIVERGED_ITS},
                   {"diverged", KSP_DIVERGED_DTOL},
                   {"indefinite", KSP_DIVERGED_INDEFINITE_MAT},
                   {"not_finite", KSP_DIVERGED_NANORINF}};
    const PetscBool solved = result->converged || ended_by(result, "rounding");
    const PetscBool at_limit = ended_by(result, "max_iterations");
    const PetscBool inconsistent = ended_by(result, "inconsistent");
    if (inconsistent && has_null_space)
        return KSP_CONVERGED_RTOL_NORMAL_EQUATIONS;
    if (ksp->converged == KSPConvergedSkip && (solved || at_limit || inconsistent || ended_by(result, "stagnation")))
        return KSP_CONVERGED_ITS;
    if (solved)
        return result->residual_norm < ksp->abstol ? KSP_CONVERGED_ATOL : KSP_CONVERGED_RTOL;
    if (at_limit && default_flags(ksp)->convmaxits)
        return KSP_CONVERGED_ITS;
    for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(endings); i++)
        if (ended_by(result, endings[i].name))
            return endings[i].reason;
    return KSP_DIVERGED_BREAKDOWN;
}

PetscErrorCode convergence_judge(KSP ksp, const kd_result *result, Tolerances *tolerances)
{
    PetscFunctionBegin;
    Mat mat;
    MatNullSpace right, left;
    PetscCall(KSPGetOperators(ksp, &mat, NULL));
    PetscCall(MatGetNullSpace(mat, &right));
    PetscCall(MatGetTransposeNullSpace(mat, &left));
    const KSPConvergedReason reason = reason_of(ksp, result, right || left);
    KSPConvergedReason verdict = reason;
    if (has_own_test(ksp))
        PetscCall(call_own_test(ksp, &verdict));

    const PetscBool can_improve = ended_by(result, "converged") && result->iterations > 0 && ksp->rnorm > 0;
    if (verdict > 0) {
        ksp->reason = reason > 0 || tolerances->tightened || verdict == KSP_CONVERGED_ITS ? verdict : reason;
    } else if (verdict < 0) {
        ksp->reason = verdict;
    } else if (!can_improve) {
        ksp->reason = reason;
    } else if (ksp->its >= ksp->max_it) {
        ksp->reason = KSP_DIVERGED_ITS;
    } else {
        tolerances->rtol = fmin(TIGHTENING * ksp->rnorm / tolerances->rhs_norm, 1);
        tolerances->atol = 0;
        tolerances->tightened = PETSC_TRUE;
    }
    PetscFunctionReturn(0);
}
