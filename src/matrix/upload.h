#ifndef MATRIX_UPLOAD_H
#define MATRIX_UPLOAD_H

#include "src/matrix/partition/partition.h"

typedef struct {
    const Team *team;
    Backend *backend; /* for the matrix */
    Backend *cpu;     /* for the graph of a mesh */
    Partition partition;
} Destination;

/* Collective. From an upload to a distribution and the matrix on it. The caller destroys both, whatever the status. */
Status matrix_upload(const Destination *to, const MatrixShape *shape, const MatrixEntries *entries, MatrixValues values,
                     Distribution **rows, Matrix **a, Error *err);

#endif
