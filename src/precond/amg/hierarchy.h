/* Algebraic multigrid: classical for a scalar matrix, and smoothed aggregation for one with blocks, even of 1 x 1.
 * Built and run on the ranks' devices. Every call is collective. */
#ifndef PRECOND_AMG_HIERARCHY_H
#define PRECOND_AMG_HIERARCHY_H

#include "src/precond/amg/dist_csr.h"
#include "src/precond/precond.h"

typedef struct Hierarchy Hierarchy;

/* For amg.sweeps=auto and amg.coarsening=auto. */
typedef struct {
    int sweeps;
    bool allows_aggressive;
} AmgDefaults;

/* The unknowns of a coarse node in smoothed aggregation of pc's matrix. */
int aggregation_vectors(const Precond *pc);

/* Set-up from a's current values, which are read only here. `*hierarchy` is NULL at first and after a failure;
 * otherwise its structure is reused, as far as amg.structure allows. `random_seeds` is NULL, or a device array of row
 * numbers that do not depend on the partition, for PMIS. Statistics and notes go to `pc`. */
Status hierarchy_setup(Precond *pc, const DistCsr *a, const int64_t *random_seeds, AmgDefaults defaults,
                       Hierarchy **hierarchy, Error *err);
void hierarchy_destroy(Hierarchy **hierarchy);

/* As precond_reserve_batch. */
void hierarchy_reserve_batch(Hierarchy *hierarchy, int capacity);

/* out = one V-cycle on `in` from a zero guess: a fixed linear operator, symmetric if the matrix is. They may be the
 * same vectors. */
void hierarchy_cycle(Hierarchy *hierarchy, const Batch *batch);

#endif
