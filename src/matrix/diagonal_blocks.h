#ifndef MATRIX_DIAGONAL_BLOCKS_H
#define MATRIX_DIAGONAL_BLOCKS_H

#include "src/matrix/matrix.h"

/* Collective. Marks each scalar row that begins a diagonal block, for a matrix distributed by input ranges. The blocks
 * are the client's; or those of the block size; or, if that is 1, runs of rows with the same pattern. With `rows_stay`,
 * no block may span two ranks. The marks are in `arena`; or NULL on every rank, if each block row is a block. */
Status mark_diagonal_blocks(const Matrix *a, const MatrixShape *shape, const int32_t *client_sizes, bool rows_stay,
                            Arena *arena, bool **starts, Error *err);

#endif
