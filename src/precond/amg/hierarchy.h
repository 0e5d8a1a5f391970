/* Classical algebraic multigrid for a scalar matrix, built and run on the ranks' devices. Every call is collective. */
#ifndef PRECOND_AMG_HIERARCHY_H
#define PRECOND_AMG_HIERARCHY_H

#include "src/precond/amg/dist_csr.h"
#include "src/precond/precond.h"

typedef struct Hierarchy Hierarchy;

/* From a's present values, which it reads only here. `*hierarchy` is NULL at first and after a failure; otherwise its
 * structure is kept, as far as pc's options allow. `random_seeds` are optional numbers for the rows, on the device,
 * that do not depend on how they are spread. `default_sweeps` stands for amg.sweeps=auto. Leaves its figures and notes
 * with `pc`.
 */
Status hierarchy_setup(Precond *pc, const DistCsr *a, const int64_t *random_seeds, int default_sweeps,
                       Hierarchy **hierarchy, Error *err);
void hierarchy_destroy(Hierarchy **hierarchy);

/* One V-cycle from zero. It is a fixed linear operator, symmetric if the matrix is. `z` may be `r`. */
void hierarchy_cycle(Hierarchy *hierarchy, const double *r, double *z);

#endif
