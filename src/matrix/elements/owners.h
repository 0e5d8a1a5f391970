/* Which rank owns which node. The elements are partitioned, and a node goes with the first element that has it. */
#ifndef MATRIX_ELEMENTS_OWNERS_H
#define MATRIX_ELEMENTS_OWNERS_H

#include "src/matrix/elements/input.h"
#include "src/matrix/upload.h"

/* Collective. For each node of this rank's share, the least of the labels that any rank gives it, or NO_LABEL. The
 * k-th of `nodes` gives the label first_label + k / group. The answers are in `arena`. */
enum { NO_LABEL = INT32_MAX };
Status min_labels(Arena *arena, const Team *team, const int64_t *node_offsets, int64_t count, const int64_t *nodes,
                  int64_t first_label, int64_t group, int **least, Error *err);

/* Collective. From checked connectivity, counted from 0. */
Status distribute_nodes(const Destination *to, const MeshShape *shape, const MeshShare *share, Distribution **rows,
                        Error *err);

#endif
