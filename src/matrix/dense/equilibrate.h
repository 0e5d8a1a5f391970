/* Row equilibration before LU. Partial pivoting compares rows, so it is stable only where they are of like size. Not
 * collective. */
#ifndef MATRIX_DENSE_EQUILIBRATE_H
#define MATRIX_DENSE_EQUILIBRATE_H

#include "kernels/dense.h"

/* Of a square. Each array has a number for each row. */
typedef struct {
    double *row_norms, *column_norms; /* host: 2-norms, before scaling */
    double *powers;                   /* host: powers of two, so that scaling is exact */
    double *factors;                  /* the same where the matrix is */
    bool is_applied;                  /* only where that helps */
} Equilibration;

/* `factors` is on the arena's device, or else on the host. */
Equilibration equilibration_create(Arena *arena, int32_t rows, bool on_device);

/* Finds the factors, and multiplies the rows of `a` by them. Synchronises. */
void equilibrate(Backend *backend, Scratch *scratch, Dense a, Equilibration *e);

/* Multiplies the rows of another matrix by them. */
void equilibration_apply(Backend *backend, const Equilibration *e, Dense a);

#endif
