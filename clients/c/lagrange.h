#ifndef CLIENT_LAGRANGE_H
#define CLIENT_LAGRANGE_H

#include "clients/c/error.h"

/* As kd_basis_lagrange gives them. */
typedef struct {
    double nodes[KD_LARGEST_BASIS], points[KD_LARGEST_BASIS], weights[KD_LARGEST_BASIS];
    double interpolation[KD_LARGEST_BASIS * KD_LARGEST_BASIS], gradient[KD_LARGEST_BASIS * KD_LARGEST_BASIS];
} LagrangeTables;

bool check_basis_sizes(int32_t nodes, int32_t points, Fault *fault);
bool lagrange_tables(int32_t nodes, int32_t points, kd_quadrature quadrature, LagrangeTables *out, Fault *fault);

#endif
