/* The matrix-free operator alpha * mass + beta * diffusion on tensor-product elements. The rows of Dirichlet nodes are
 * those of the identity; their columns stay. Calls that take an Error are collective. */
#ifndef MATRIX_ELEMENTS_OPERATOR_H
#define MATRIX_ELEMENTS_OPERATOR_H

#include "src/matrix/elements/parts.h"
#include "src/matrix/upload.h"

/* From an upload to a distribution and the operator on it, which has no coefficients yet. The caller destroys both,
 * whatever the status. */
Status operator_create(const Destination *to, const MeshShape *shape, const MeshShare *share, Distribution **rows,
                       Matrix **a, Error *err);

/* Not collective. Refuses scales that are not finite, or both zero. */
Status operator_check_scales(const TermCoefficient terms[TERMS], Error *err);

/* Refuses coefficients that are not finite, and then changes nothing. */
Status operator_set_coefficients(Matrix *a, const TermCoefficient terms[TERMS], Error *err);

/* A lower bound on this rank's memory traffic in one application: factors, connectivity, x and y. */
double operator_bytes(const Matrix *a);

/* Not collective. The same operator by the CPU back end's kernels, with vectors on the host. The ghosts are those of
 * the last application. A failure is left with `cpu`. */
void operator_apply_on_cpu(const Matrix *a, Backend *cpu, const double *x, double *y);

#endif
