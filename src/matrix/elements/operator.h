/* alpha * mass + beta * diffusion on tensor-product elements, as a matrix without entries. The rows of Dirichlet
 * nodes are those of the identity; their columns stay. Calls that take an Error are collective. */
#ifndef MATRIX_ELEMENTS_OPERATOR_H
#define MATRIX_ELEMENTS_OPERATOR_H

#include "src/matrix/elements/parts.h"
#include "src/matrix/upload.h"

/* From an upload to a distribution and the operator on it, which has no coefficients yet. The caller destroys both,
 * whatever the status. */
Status operator_create(const Destination *to, const MeshShape *shape, const MeshShare *share, Distribution **rows,
                       Matrix **a, Error *err);

/* Not collective. What is wrong with the scales, if anything. */
Status operator_check_scales(const TermCoefficient terms[TERMS], Error *err);

/* Refuses coefficients that are not finite, and then changes nothing. */
Status operator_set_coefficients(Matrix *a, const TermCoefficient terms[TERMS], Error *err);

/* The least that a product moves through this rank's device memory: factors, connectivity, x and y. */
double operator_bytes(const Matrix *a);

/* Not collective. The same product by the CPU back end's kernels, with vectors on the host. The ghosts are those of
 * the last product. A failure is left with `cpu`. */
void operator_apply_on_cpu(const Matrix *a, Backend *cpu, const double *x, double *y);

#endif
