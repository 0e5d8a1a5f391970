#ifndef MATRIX_ELEMENTS_LOW_ORDER_H
#define MATRIX_ELEMENTS_LOW_ORDER_H

#include "src/matrix/matrix.h"

/* An element operator's MatrixFreeOps.approximate: a matrix that ties each node to its neighbours along the lines of
 * its elements, so that a regular mesh has 2 d + 1 entries a row. With positive coefficients it is a symmetric
 * M-matrix. Dirichlet nodes are tied to nothing. */
Status low_order_matrix(const Matrix *a, Matrix **sparse, Error *err);

#endif
