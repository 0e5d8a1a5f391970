/* The daemon's copy of a Mat. */
#ifndef PETSC_MIRROR_H
#define PETSC_MIRROR_H

#include "clients/petsc/connection.h"

#include <petscmat.h>

/* This process's rows, with global columns. */
typedef struct {
    PetscInt rows, block_size, variable_block_count;
    PetscInt *row_start, *column;
    int32_t *variable_block_sizes;
} Pattern;

typedef struct {
    kd_matrix *resident;
    Pattern pattern;
    kd_buffer *values;
    PetscObjectId id; /* of the Mat whose values are resident, and its state then */
    PetscObjectState state;
    int uploads, updates;
} Mirror;

/* Collective. Sends what has changed: nothing, the values, or all. A matrix that is not `finite` is not sent. */
PetscErrorCode mirror_refresh(Mirror *mirror, const Connection *connection, Mat mat, const char *options,
                              PetscBool *finite);

/* Collective. */
PetscErrorCode mirror_clear(Mirror *mirror);

#endif
