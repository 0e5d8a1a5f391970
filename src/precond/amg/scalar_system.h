/* The scalar matrix that multigrid takes in place of a Matrix, with the hierarchy under it. Calls are collective. */
#ifndef PRECOND_AMG_SCALAR_SYSTEM_H
#define PRECOND_AMG_SCALAR_SYSTEM_H

#include "src/precond/amg/hierarchy.h"

typedef struct {
    Arena arena;
    Square a;
    ScalarExtraction steps;
    const int64_t *names;
    Hierarchy *hierarchy;
} ScalarSystem;

/* The pattern, for those of `left`, `right` and `wells` that `given` has. The wells add `further_rows`. */
Status scalar_system_create(const Matrix *a, const ScalarExtraction *given, int32_t further_rows, ScalarSystem **out,
                            Error *err);
void scalar_system_destroy(ScalarSystem **condensed);

/* Takes a's present values. `*zero_diagonal` is this rank's first row with a zero there, or -1. */
Status scalar_system_update(ScalarSystem *condensed, int32_t *zero_diagonal, Error *err);

#endif
