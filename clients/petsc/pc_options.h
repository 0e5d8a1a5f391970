#ifndef PETSC_PC_OPTIONS_H
#define PETSC_PC_OPTIONS_H

#include <petscksp.h>

/* The daemon's options that come closest to the program's PC. */
PetscErrorCode pc_options(PC pc, PetscBool has_direct, const char **options);

#endif
