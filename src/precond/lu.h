#ifndef PRECOND_LU_H
#define PRECOND_LU_H

#include "src/precond/precond.h"

/* Refuses a matrix that pc=lu cannot hold in half of rank 0's device; with NULL, only one that no device could.
 * Both calls give the same answer on every rank. */
Status lu_check_size(const Matrix *a, const RankDevice *first, Error *err);

/* Whether pc=lu would take no more than a quarter of rank 0's device, and minutes at most. */
bool lu_is_affordable(const Matrix *a, const RankDevice *first);

#endif
