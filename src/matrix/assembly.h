/* A matrix's symbolic assembly, on its device: entries, in any order and with duplicates, become block CSR, a halo, and
 * a map for the values. */
#ifndef MATRIX_ASSEMBLY_H
#define MATRIX_ASSEMBLY_H

#include "src/matrix/matrix.h"

/* Collective. Checks the entries, and gives a matrix_object their pattern and zero values. */
Status matrix_assemble(Matrix *a, const MatrixShape *shape, const MatrixEntries *entries, Error *err);

/* Both of those. */
Status matrix_create(Backend *backend, const Distribution *rows, const MatrixShape *shape, const MatrixEntries *entries,
                     Matrix **out, Error *err);

#endif
