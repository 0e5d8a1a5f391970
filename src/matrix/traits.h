/* Heuristic properties of a matrix, from a sample of its rows. They guide `auto`, and prove nothing. */
#ifndef MATRIX_TRAITS_H
#define MATRIX_TRAITS_H

#include "src/matrix/matrix.h"

typedef struct {
    bool symmetric; /* or Hermitian, up to rounding */
    bool symmetric_in_sample;
    bool one_signed;     /* the diagonal is all positive or all negative */
    bool regular_blocks; /* on the diagonal */
    bool like_m_matrix;  /* in most rows, over j != i: sum a_ij / a_ii <= 0, and sum |a_ij / a_ii| < 2 */
    bool nearly_symmetric;
    bool saddle_point;   /* up to half of the diagonal is in singular blocks, or small and of the other sign */
    bool has_divergence; /* most of those rows are sums of fluxes, as in Stokes and Darcy flow */
    bool diffusive;      /* for some unknown of the blocks, many row sums are nearly zero */
    bool high_contrast;  /* scalar diffusion whose coefficients vary a thousandfold */
    bool scattered;      /* like a random graph, and unlike a mesh: a row's neighbours share few neighbours */
    bool has_nodes;      /* a scalar matrix with several unknowns at each point, as in elasticity */
} Traits;

/* Collective. The cost does not grow with the matrix. */
Status traits_of(const Matrix *a, Traits *traits, Error *err);

/* Collective. Clears `symmetric` unless all rows bear it out. It costs three SpMVs. */
Status traits_check_symmetry(Matrix *a, Traits *traits, Error *err);

#endif
