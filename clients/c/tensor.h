/* What a request holds for the calls on tensor-product elements. */
#ifndef CLIENT_TENSOR_H
#define CLIENT_TENSOR_H

#include "proto/krylovd.pb-c.h"

typedef struct {
    Kd__CreateOperator create;
    Kd__Coefficients coefficients;
    Kd__ApplyOperator apply;
    Kd__ApplyBasis batch;
    Kd__Basis basis;
    double *tables; /* the basis's, as they travel */
} TensorCall;

#endif
