/* The nodes of a scalar matrix: equal groups of consecutive rows, such as the displacements at a point. */
#ifndef MATRIX_NODES_H
#define MATRIX_NODES_H

#include "src/matrix/matrix.h"

/* Collective. The rows in a node, from the coordinates or from a sample of rows; 1 for none, and for a matrix that is
 * complex or has blocks. The cost does not grow with the matrix. */
Status find_node_size(const Matrix *a, int *size, Error *err);

/* Collective. The same rows in the same local order, with a block for each node; or NULL if a node spans two ranks. */
Status distribution_of_nodes(const Distribution *d, int node_size, Distribution **out, Error *err);

#endif
