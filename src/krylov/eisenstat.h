/* With Eisenstat's trick a method iterates on inv(M_L) A inv(M_R), without any SpMV. Its r is then inv(M_L) times the
 * residual, whose norm says little about the tolerance. */
#ifndef KRYLOV_EISENSTAT_H
#define KRYLOV_EISENSTAT_H

#include "src/krylov/krylov.h"

typedef struct {
    double *scratch;
    double first_ratio, ratio; /* of the residual's norm to r's */
    int steps, next_check;
    bool wants_restart;
} EisenstatRun;

/* Where the solve allows it, multiplies k->r by inv(M_L) and sets k->uses_eisenstat, for one run of a method. `scratch`
 * is a vector that the method does not need between its steps. */
EisenstatRun eisenstat_begin(Krylov *k, double *scratch);

/* The residual's norm after a step that left r with this one: measured where it matters, and otherwise estimated.
 * A measured residual is left in run->scratch. */
double eisenstat_residual_norm(Krylov *k, EisenstatRun *run, double r_norm);

#endif
