/* A KSP's convergence test, as tolerances for the daemon and as the verdict on its results. */
#ifndef PETSC_CONVERGENCE_H
#define PETSC_CONVERGENCE_H

#include <krylovd.h>
#include <petscksp.h>

typedef struct {
    PetscReal rtol, atol; /* for the daemon's next solve; rtol is relative to rhs_norm */
    PetscReal rhs_norm;
    PetscBool tightened; /* the KSP's tolerances have been met, but not the program's own test */
} Tolerances;

/* Both are collective, and leave the KSP's reason at KSP_CONVERGED_ITERATING if the daemon is to solve next.
 * convergence_judge expects the KSP's x, iteration count and residual norm to be up to date. */
PetscErrorCode convergence_start(KSP ksp, PetscReal rhs_norm, Tolerances *tolerances);
PetscErrorCode convergence_judge(KSP ksp, const kd_result *result, Tolerances *tolerances);

#endif
