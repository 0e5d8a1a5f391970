/* The symbolic phase of ILU(k). ILU(0) on the pattern that it gives is ILU(k). */
#ifndef PRECOND_ILU_FILL_H
#define PRECOND_ILU_FILL_H

#include "src/matrix/matrix.h"

/* Adds zero blocks where the level of fill is at most `levels`. It needs a's pattern on the host, puts the copy into
 * `arena`, and leaves a failure with the back end. */
void ilu_fill(const Pattern *a, int levels, Arena *arena, PatternCopy *out);

#endif
