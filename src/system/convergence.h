/* The stopping test. The residual is recomputed from the operator and must be small in two norms: as it is, and with
 * each row divided by its 1-norm, so that no large rows can hide the others. All calls that take a mutable Iteration
 * are collective. */
#ifndef SYSTEM_CONVERGENCE_H
#define SYSTEM_CONVERGENCE_H

#include "src/system/iteration.h"

/* Brings it->row_norms up to this version of the system. */
Status convergence_prepare(Iteration *it, int64_t version, Error *err);

/* Sets the targets relative to the residual in it->krylov.r. Needs |r|^2 in SCALAR_NORM. */
void convergence_set_tolerance(Iteration *it);

/* After convergence_measure: makes the targets relative to that residual. */
void convergence_refer_to_residual(Iteration *it);

/* Recomputes it->krylov.r and its norms in fp64. */
void convergence_measure(Iteration *it);

/* After convergence_measure: if rounding errors could decide the stopping test, estimates them and recomputes the
 * residual in extended precision. With `strict`, it does so if they may exceed |r| / 1000. */
void convergence_resolve_rounding(Iteration *it, bool strict);

bool meets_tolerance(const Iteration *it);

/* The same, and also with the part of r that lies in the left null space. */
bool is_converged(const Iteration *it);

/* In each norm, the residual meets the tolerance or is no larger than rounding x and b would make it. */
bool is_at_rounding_limit(const Iteration *it);

/* Whether too much of b lies in the left null space. */
bool is_inconsistent(Iteration *it);

/* One number to compare iterates by: the relative residual in the norm that is further from its tolerance. */
double residual_merit(const Iteration *it);

static inline double relative_norm(const ResidualNorm *norm) { return norm->b > 0 ? norm->r / norm->b : 0; }

#endif
