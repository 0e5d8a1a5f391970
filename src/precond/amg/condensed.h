/* The scalar matrix that multigrid takes in place of a Matrix, with the hierarchy under it. Calls are collective. */
#ifndef PRECOND_AMG_CONDENSED_H
#define PRECOND_AMG_CONDENSED_H

#include "src/precond/amg/hierarchy.h"

typedef struct {
    Square a;
    Condensing steps;
    const int64_t *names;
    Hierarchy *hierarchy;
} Condensed;

/* The pattern: a row for each block row if `left` and `right` are given, as in Condensing, and else for each scalar
 * row. */
Status condensed_create(Arena *arena, const Matrix *a, const double *left, const double *right, Condensed *out,
                        Error *err);

/* Takes a's present values. `*zero_diagonal` is this rank's first row with a zero there, or -1. */
Status condensed_update(Condensed *condensed, int32_t *zero_diagonal, Error *err);

#endif
