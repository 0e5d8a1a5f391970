/* KSPSetUp would build the program's PC, which is not needed and may fail. A deferred PC has the type "krylovd" and an
 * empty set-up. When anything applies it, it turns back into the program's PC and is built. */
#ifndef PETSC_DEFERRED_PC_H
#define PETSC_DEFERRED_PC_H

#include <petscksp.h>

#define KRYLOVD_TYPE "krylovd"

/* Leaves alone a PC that has nothing to build, or that runs the program's own code. A field split is set up
 * once, because only that defines its fields; its blocks' solvers are not.*/
PetscErrorCode pc_defer(PC pc);

/* The PC with the program's type and settings, whether or not it is deferred. Only for reading those. */
PetscErrorCode pc_as_chosen(PC pc, PC *chosen);

#endif
