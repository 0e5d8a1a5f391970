/* Values for each node of each element, computed from the geometric factors by sum factorisation, without assembly.
 * Each call is asynchronous, and leaves its result in op->of_elements. */
#ifndef MATRIX_ELEMENTS_WEIGHTS_H
#define MATRIX_ELEMENTS_WEIGHTS_H

#include "src/matrix/elements/parts.h"

/* The products of the basis's matrices that these need, on the device. */
const double *weights_line_tables(Arena *arena, const TensorBasis *basis);

/* The diagonal of the element's matrix, and of its mass term alone, which must be there. */
void weights_of_diagonal(const ElementOperator *op);
void weights_of_mass(const ElementOperator *op);

/* The diffusion term, which must be there, is a quadratic form in the differences between neighbouring nodes. This
 * is its diagonal: the weight of the edge from each node to the next along a direction. */
void weights_of_edges(const ElementOperator *op, int direction);

#endif
