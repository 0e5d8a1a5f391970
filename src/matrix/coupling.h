#ifndef MATRIX_COUPLING_H
#define MATRIX_COUPLING_H

#include "src/matrix/matrix.h"

/* How strongly each of this rank's blocks couples its row to its column, from 0 to 1, in the order of the values.
 * Collective. The numbers are in `arena`. */
Status coupling_strengths(const Matrix *a, Arena *arena, float **strength, Error *err);

#endif
