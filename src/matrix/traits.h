/* What a sample of a matrix's rows says about it. It guides a choice, and proves nothing. */
#ifndef MATRIX_TRAITS_H
#define MATRIX_TRAITS_H

#include "src/matrix/matrix.h"

typedef struct {
    bool symmetric;      /* or Hermitian, up to rounding */
    bool one_signed;     /* the diagonal is all positive or all negative */
    bool regular_blocks; /* on the diagonal */
    bool like_m_matrix;  /* most rows' couplings oppose the diagonal, and do not outweigh it much */
    bool nearly_symmetric;
    bool diffusive; /* for some unknown of the blocks, the couplings of many rows all but cancel the diagonal */
    bool scattered; /* as a random graph is, and no mesh: a row's neighbours have few of theirs in common */
} Traits;

/* Collective. The cost does not grow with the matrix. */
Status traits_of(const Matrix *a, Traits *traits, Error *err);

#endif
