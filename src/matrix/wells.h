/* Wells: the term of the operator A - B^T inv(D) C that is kept apart from A, whose rows it would make dense. */
#ifndef MATRIX_WELLS_H
#define MATRIX_WELLS_H

#include "src/matrix/well_entries.h"

typedef struct Wells Wells;

/* Collective. Replaces `*wells`, which is NULL for none. Wells that are refused change nothing. */
Status wells_set(const Distribution *rows, const WellsInput *input, Wells **wells, Error *err);
void wells_destroy(Wells **wells);

/* Valid until the wells are next set. */
const WellEntries *wells_entries(const Wells *wells);

/* Collective. y -= B^T inv(D) C x, or the transposed term. */
void wells_subtract(Wells *wells, bool transposed, const double *x, double *y);

/* Collective. y += |B^T| |inv(D) C| |x|, or the transposed term. NULL on every rank stands for ones. */
void wells_add_abs(Wells *wells, bool transposed, const double *x, double *y);

#endif
