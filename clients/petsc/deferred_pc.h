/* KSPSetUp would build the program's PC, which is not needed and may fail. A deferred PC has the type "krylovd" and an
 * empty set-up. When anything applies it, it turns back into the program's PC and is built. */
#ifndef PETSC_DEFERRED_PC_H
#define PETSC_DEFERRED_PC_H

#include <petscksp.h>

#define KRYLOVD_TYPE "krylovd"

/* Leaves alone a PC that has nothing to build, or that runs the program's own code. */
PetscErrorCode pc_defer(PC pc);

/* The type that the program chose, or NULL, whether or not the PC is deferred. */
PetscErrorCode pc_chosen_type(PC pc, PCType *type);

#endif
