#ifndef SYSTEM_NULL_CHECK_H
#define SYSTEM_NULL_CHECK_H

#include "src/matrix/null_space.h"
#include "src/system/iteration.h"

/* Collective. Tests the declared null spaces, of the matrix and of its transpose, against the operator. Where only one
 * is declared, it also serves as the other if it passes that test too. Overwrites it->b and it->krylov.r. */
Status null_check(Iteration *it, NullSpace *const declared[2], NullBases *found, Error *err);

#endif
