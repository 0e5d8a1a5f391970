/* What a request holds for the calls on dense matrices, and on tensor-product elements. */
#ifndef CLIENT_CALL_PARTS_H
#define CLIENT_CALL_PARTS_H

#include "clients/c/krylovd.h"
#include "proto/krylovd.pb-c.h"

typedef struct {
    Kd__DenseArray wire;
    kd_matrix *resident;
} WireOperand;

typedef struct {
    WireOperand in, out;
    kd_matrix *a; /* where the request's matrix is the result of a product */
    Kd__CreateDense create;
    Kd__CreateRectangular rectangular;
    Kd__DenseSolve solve;
    Kd__Multiply multiply;
} DenseCall;

typedef struct {
    Kd__CreateOperator create;
    Kd__Coefficients coefficients;
    Kd__ApplyOperator apply;
    Kd__ApplyBasis batch;
    Kd__Basis basis;
    double *tables; /* of the basis, in the wire layout */
} TensorCall;

#endif
