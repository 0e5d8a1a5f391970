/* The parts of a request on dense matrices. */
#ifndef CLIENT_DENSE_H
#define CLIENT_DENSE_H

#include "clients/c/error.h"

typedef struct {
    Kd__DenseArray wire;
    kd_matrix *resident;
} DenseArgument;

typedef struct {
    DenseArgument in, out;
    kd_matrix *a; /* where the request's matrix is the result of a product */
    Kd__CreateDense create;
    Kd__CreateRectangular rectangular;
    Kd__DenseSolve solve;
    Kd__Multiply multiply;
} DenseCall;

bool dense_call_uses(const DenseCall *call, const kd_matrix *matrix);

/* When a request's turn has come, and so its other matrices have their numbers. */
bool dense_call_name_operands(kd_request *request, Fault *fault);

#endif
