/* Whether triangular factors belong to a matrix that rounding errors alone could make singular. The verdict depends on
 * the scale of no column, and for LU on that of no row either. Not collective; both synchronise.
 *
 * `tolerance` multiplies those errors: 1 is usual, and 0 finds only an exact zero on the diagonal. The result is the
 * first column, from 0, that depends on those before it; or one of these. */
#ifndef MATRIX_DENSE_FACTORS_H
#define MATRIX_DENSE_FACTORS_H

#include "kernels/dense.h"

enum { FACTORS_REGULAR = -1, FACTORS_OVERFLOWED = -2 };

/* Of what lu_factor has left. */
int32_t lu_singular_column(Backend *backend, Scratch *scratch, Dense lu, double tolerance);

/* Of the square R of a matrix with that many rows. */
int32_t qr_singular_column(Backend *backend, Scratch *scratch, Dense r, int64_t rows, double tolerance);

#endif
