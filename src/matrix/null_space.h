/* The vectors that a client declares as a null space, made orthonormal and brought to the devices. */
#ifndef MATRIX_NULL_SPACE_H
#define MATRIX_NULL_SPACE_H

#include "src/matrix/distribution.h"

enum { FROM_CONSTANTS = -1 };

typedef struct {
    Arena arena;
    Basis basis, conjugate;
    int *origin;   /* of each basis vector: the position of the client's that it comes from, or FROM_CONSTANTS */
    int node_size; /* of rigid-body modes: as in a Distribution */
    double *probe; /* noise of unit variance, the same for any distribution, to test the basis with */
} NullSpace;

/* Collective. Replaces `*space`, which is NULL for none. Vectors that are refused change nothing. */
Status null_space_set(const Distribution *rows, Backend *cpu, const NullSpaceInput *input, NullSpace **space,
                      Error *err);
void null_space_destroy(NullSpace **space);

#endif
