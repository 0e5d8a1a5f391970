/* PETSc's operator is MatMult, which a program can replace. The daemon's is the stored rows. */
#ifndef PETSC_PRODUCT_H
#define PETSC_PRODUCT_H

#include "clients/petsc/mirror.h"

/* Collective. Raises an error unless both give the same product with a pseudo-random vector (Freivalds' check). */
PetscErrorCode check_product(const Mirror *mirror, const Connection *connection, Mat mat, PetscBool transposed);

#endif
