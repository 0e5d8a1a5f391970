/* A node of the solver tree as a level's smoother or coarse solver. Every call is collective. */
#ifndef PRECOND_AMG_LEVEL_SOLVER_H
#define PRECOND_AMG_LEVEL_SOLVER_H

#include "src/precond/amg/dist_csr.h"
#include "src/precond/precond.h"

typedef struct {
    Arena arena;
    const Csr *source;
    Distribution *rows;
    Matrix *a;
    Precond *parent, *child;
    ScaledCsr diagonal; /* with blocks, in place of inverse_scale */
    double *inverse_scale, *r, *z, *one;
} LevelSolver;

/* Adds a child to `parent`, on a copy of `a`. After a failure too, `*out` is for level_solver_destroy. */
Status level_solver_create(Precond *parent, int slot, const DistCsr *a, LevelSolver **out, Error *err);

/* From a's present values. The cycle's equations are divided by `row_scale`, or if that is NULL by the D of `blocks`;
 * the child's are not. */
Status level_solver_setup(LevelSolver *solver, const double *row_scale, const BlockDiagonal *blocks, Error *err);

/* out = x + inv(M) r, for a residual r of the cycle's equations. x may be NULL, and r may be the solver's own. */
void level_solver_apply(LevelSolver *solver, const double *r, const double *x, double *out);

/* Also its child, if the parent still has it. Accepts NULL. */
void level_solver_destroy(LevelSolver *solver);

#endif
