/* The scalar matrix that multigrid takes in place of a Matrix, with the hierarchy under it. Calls are collective. */
#ifndef PRECOND_AMG_CONDENSED_H
#define PRECOND_AMG_CONDENSED_H

#include "src/precond/amg/hierarchy.h"

typedef struct {
    Arena arena;
    Square a;
    Condensing steps;
    const int64_t *names;
    Hierarchy *hierarchy;
} Condensed;

/* The pattern, for those of `left`, `right` and `wells` that `given` has. The wells add `further_rows`. */
Status condensed_create(const Matrix *a, const Condensing *given, int32_t further_rows, Condensed **out, Error *err);
void condensed_destroy(Condensed **condensed);

/* Takes a's present values. `*zero_diagonal` is this rank's first row with a zero there, or -1. */
Status condensed_update(Condensed *condensed, int32_t *zero_diagonal, Error *err);

#endif
