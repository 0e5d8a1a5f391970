#ifndef MATRIX_PARTITION_PARTITION_H
#define MATRIX_PARTITION_PARTITION_H

#include "src/matrix/matrix.h"

typedef enum { PARTITION_AUTO, PARTITION_GRAPH, PARTITION_ROWS } Partition;

/* Collective. Whether a graph partition would gain enough over `a`'s ranges of consecutive rows to repay its cost. */
bool partition_gains(const Matrix *a);

/* Collective. An owner for each block row of `a`, which is distributed by input ranges. No diagonal block,
 * marked in `starts` unless that is NULL, is split. The owners are in `arena`. `*used` is PARTITION_ROWS also where the
 * graph does not suit PT-Scotch. */
Status partition(const Matrix *a, const bool *starts, Partition how, Arena *arena, int **owner, Partition *used,
                 Error *err);

#endif
