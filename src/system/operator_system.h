/* Systems whose matrix is a matrix-free operator on tensor-product elements. All of system.h serves them too, but for
 * system_update and wells, and these calls follow its rules. */
#ifndef SYSTEM_OPERATOR_SYSTEM_H
#define SYSTEM_OPERATOR_SYSTEM_H

#include "src/matrix/elements/input.h"
#include "src/system/system.h"

/* Checks the sizes, the scales and the options. Any thread may call it. */
Status system_plan_operator(const Platform *platform, const MeshShape *shape, const TermCoefficient terms[TERMS],
                            const char *options, SystemPlan *plan, Error *err);

/* Collective. The system's vector offsets are the share's node offsets. */
Status system_create_operator(Platform *platform, const MeshShape *shape, const char *options, const MeshShare *share,
                              const TermCoefficient terms[TERMS], System **out, Error *err);

/* Collective. */
Status system_set_coefficients(System *system, const TermCoefficient terms[TERMS], Error *err);

/* Collective. y = A x, for this rank's rows of `columns` vectors, one after another. */
Status system_apply(System *system, int64_t columns, const double *x, double *y, Error *err);

#endif
