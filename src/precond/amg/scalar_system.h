/* The matrix that multigrid takes in place of a Matrix, which is scalar but for smoothed aggregation, with the
 * hierarchy under it. Calls are collective. */
#ifndef PRECOND_AMG_SCALAR_SYSTEM_H
#define PRECOND_AMG_SCALAR_SYSTEM_H

#include "src/precond/amg/hierarchy.h"

typedef struct {
    Arena arena;
    DistCsr a;
    bool is_copy; /* otherwise a.m has the arrays of the Matrix itself */
    ScalarExtraction args;
    const int64_t *random_seeds;
    Hierarchy *hierarchy;
} ScalarSystem;

/* The symbolic phase, with whichever of `left`, `right`, `wells`, `keeps_blocks` and `scales_lone_columns` are set in
 * `given`. The wells add `well_rows`. */
Status scalar_system_create(const Matrix *a, const ScalarExtraction *given, int32_t well_rows, ScalarSystem **out,
                            Error *err);
void scalar_system_destroy(ScalarSystem **system);

/* The numeric phase. */
void scalar_system_update(ScalarSystem *system);

/* `*row` is this rank's first row with a zero diagonal entry and another that is not, or -1. */
Status scalar_system_find_zero_diagonal(ScalarSystem *system, int32_t *row, Error *err);

#endif
