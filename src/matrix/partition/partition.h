#ifndef MATRIX_PARTITION_PARTITION_H
#define MATRIX_PARTITION_PARTITION_H

#include "src/matrix/matrix.h"

typedef enum { PARTITION_GRAPH, PARTITION_ROWS } Partition;

/* Collective. An owner for each block row of `a`, which is distributed by input ranges on the CPU. No diagonal block,
 * marked in `starts`, is split. The owners are in `arena`. `*used` is PARTITION_ROWS also where the graph does not suit
 * PT-Scotch. */
Status partition(const Matrix *a, const bool *starts, Partition how, Arena *arena, int **owner, Partition *used,
                 Error *err);

#endif
