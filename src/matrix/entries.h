/* A client's indices on the host. */
#ifndef MATRIX_ENTRIES_H
#define MATRIX_ENTRIES_H

#include "kernels/arena.h"
#include "src/base/error.h"
#include "src/matrix/input.h"

/* Not collective. Copies the entries to `arena` as COO with 64-bit indices, which are still unchecked. It fails for row
 * pointers that fall, or that do not cover the entries. */
Status entries_to_coo(Arena *arena, const MatrixShape *shape, const MatrixEntries *entries, MatrixEntries *coo,
                      Error *err);

#endif
