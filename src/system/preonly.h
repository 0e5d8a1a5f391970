/* The option preonly: x = M^-1 b, for a client's own Krylov method. */
#ifndef SYSTEM_PREONLY_H
#define SYSTEM_PREONLY_H

#include "src/system/attempt.h"

/* Collective. Applies, to each column, the preconditioner that a solve would start with. */
Status apply_preconditioner(Solve *solve, Error *err);

#endif
