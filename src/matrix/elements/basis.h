/* A tensor-product basis on its own. Nothing here is collective. */
#ifndef MATRIX_ELEMENTS_BASIS_H
#define MATRIX_ELEMENTS_BASIS_H

#include "kernels/tensor.h"
#include "src/base/error.h"

Status basis_check_sizes(const TensorBasis *basis, Error *err);

/* The tables travel in one array: the weights, the interpolation matrix and the gradient matrix. */
enum { MAX_BASIS_NUMBERS = MAX_TENSOR_SIDE * (1 + 2 * MAX_TENSOR_SIDE) };
static inline int basis_numbers(const TensorBasis *basis) { return basis->points * (1 + 2 * basis->nodes); }

/* Points the basis at its tables, if they are finite. */
Status basis_set_tables(TensorBasis *basis, const double *numbers, Error *err);

/* How many numbers a field has at an element's nodes, or at its points; and in the input or the output of a batch. */
int64_t basis_field_at(const TensorBasis *basis, bool points);
int64_t basis_field_size(const TensorBasis *basis, const BasisBatch *batch, bool output);

/* For a batch on the host, which passes through the device in pieces. */
Status basis_apply(Backend *backend, const TensorBasis *basis, const BasisBatch *batch, Error *err);

#endif
