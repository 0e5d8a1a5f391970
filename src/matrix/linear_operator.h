/* y = Op x on the device: a matrix with its wells, a preconditioner, or any other linear map on a team's vectors. */
#ifndef MATRIX_LINEAR_OPERATOR_H
#define MATRIX_LINEAR_OPERATOR_H

#include <stdbool.h>

typedef struct {
    void (*apply)(void *context, const double *x, double *y); /* collective */
    bool (*stalled)(void *context);                           /* optional; true once, as SparseOps.ilu_stalled */
    void *context;
} LinearOperator;

static inline void linear_operator_apply(LinearOperator op, const double *x, double *y) { op.apply(op.context, x, y); }

#endif
