/* A copy of a rank's square part, or of its overlap, without the couplings between its sub-domains. */
#ifndef PRECOND_SUBDOMAINS_H
#define PRECOND_SUBDOMAINS_H

#include "src/matrix/overlap.h"

/* Collective. Grows sub-domains of up to `block_rows` rows along the strongest couplings of the present values. The
 * copy lives in `arena`. */
Status subdomains_create(const Matrix *a, const Overlapped *overlap, int block_rows, Arena *arena, PatternCopy *out,
                         Error *err);

#endif
