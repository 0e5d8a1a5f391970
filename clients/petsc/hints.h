/* What a program has told its PC and its matrices that helps the daemon's preconditioner: fields, a near null space
 * and coordinates. None of it changes the answer, so what the daemon refuses is only noted. */
#ifndef PETSC_HINTS_H
#define PETSC_HINTS_H

#include "clients/petsc/mirror.h"

#include <petscksp.h>

/* Copies of what was last sent, for this process's rows. */
typedef struct {
    int upload; /* the Mirror's count, when that was */
    Vec labels, numbers;
    PetscInt fields, vectors, dimension;
    char refusal[MAX_TEXT];
} Hints;

/* From now on PCSetCoordinates also leaves a copy with the PC, whatever its type. */
PetscErrorCode hints_watch_coordinates(PC pc);

/* Collective. Sends what has changed. */
PetscErrorCode hints_refresh(Hints *hints, const Mirror *mirror, PC pc);
PetscErrorCode hints_clear(Hints *hints);

#endif
