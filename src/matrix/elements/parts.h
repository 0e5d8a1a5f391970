/* What an operator on elements consists of. */
#ifndef MATRIX_ELEMENTS_PARTS_H
#define MATRIX_ELEMENTS_PARTS_H

#include "src/matrix/elements/mesh.h"
#include "src/matrix/matrix.h"

typedef struct {
    Matrix matrix;
    TensorBasis basis; /* on the host */
    Tensor *tensor;
    Mesh mesh;
    Factors factors;
    double *of_elements; /* a number for each node of each element, between a kernel and the sums */
    GatherMap dirichlet; /* picks those rows */
    double *at_dirichlet;
    const double *line_tables; /* see weights.h */
} ElementOperator;

/* For a matrix from operator_create. */
static inline ElementOperator *operator_of(const Matrix *a) { return (ElementOperator *)a; }

#endif
