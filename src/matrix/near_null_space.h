/* The vectors that a matrix maps to almost nothing, such as rigid-body modes. Smoothed aggregation interpolates them.
 */
#ifndef MATRIX_NEAR_NULL_SPACE_H
#define MATRIX_NEAR_NULL_SPACE_H

#include "src/matrix/null_space.h"
#include "src/matrix/submatrix.h"

/* All but the vectors are the same on every rank. They need not be orthogonal, and on a few rows they may be dependent
 * or zero. */
typedef struct {
    int count;             /* 0 for none, which stands for a constant for each component of a block */
    const double *vectors; /* on the device, one after another, each of scalar_rows */
    bool from_coordinates;
    int64_t version; /* changes with the vectors */
} NearNullSpace;

/* Collective. Replaces `*space` by the rigid-body modes of these points, or by NULL for a scalar problem. Points that
 * are refused change nothing. */
Status rigid_body_modes(const Distribution *d, const CoordinatesInput *given, NullSpace **space, Error *err);

/* Collective. The vectors' rows in a subset, in `arena`, without those that are dependent there. */
Status near_null_space_restrict(const NearNullSpace *whole, const RowSubset *subset, Arena *arena, NearNullSpace *out,
                                Error *err);

#endif
