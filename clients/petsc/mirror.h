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
} LocalPattern;

typedef struct {
    kd_matrix *resident;
    LocalPattern pattern;
    kd_buffer *values;
    PetscBool unsent;                /* `values` differ from the resident ones */
    PetscObjectId null_space_ids[2]; /* as declared for the matrix and for its transpose, or 0 */
    int uploads, updates;
} Mirror;

/* Collective. Sends what has changed: nothing, the values, or all. A matrix that is not `finite` is not sent.
 * The block sizes are those of `pc_mat`, as in PETSc's own preconditioners. */
PetscErrorCode mirror_refresh(Mirror *mirror, const Connection *connection, Mat mat, Mat pc_mat, const char *options,
                              PetscBool *finite);

/* Collective. Declares or withdraws the null spaces of the Mat and of its transpose, if they have changed. */
PetscErrorCode mirror_refresh_null_spaces(Mirror *mirror, const Connection *connection, Mat mat);

/* Collective. */
PetscErrorCode mirror_clear(Mirror *mirror);

#endif
