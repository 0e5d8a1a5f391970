#ifndef MATRIX_ELEMENTS_LOW_ORDER_H
#define MATRIX_ELEMENTS_LOW_ORDER_H

#include "src/matrix/matrix.h"

/* An element operator's MatrixFreeOps.approximate: a low-order matrix that couples each node to its neighbours along
 * the coordinate lines of its elements, so that a regular mesh has 2 d + 1 nonzeros a row. With positive coefficients
 * it is a symmetric M-matrix. Dirichlet nodes are decoupled. */
Status low_order_matrix(const Matrix *a, Matrix **sparse, Error *err);

#endif
