/* The phases of MUMPS, on rank 0 or on all of a team. Every call is collective over the whole team. */
#ifndef PRECOND_DIRECT_MUMPS_H
#define PRECOND_DIRECT_MUMPS_H

#include "src/precond/direct/cost.h"
#include "src/precond/direct/triplets.h"

typedef struct {
    bool distributed;
    bool dissects; /* nested dissection, and not minimum degree */
    bool matches;  /* a weighted matching chooses the pivots, even where the diagonal has no zeros */
    int node_size; /* above 1, it orders the smaller graph of nodes of so many rows, which rules out a matching */
} MumpsPlan;

typedef struct Mumps Mumps;

/* The symbolic phase, which also looks at the values. `a` must outlive it, and keep its form. */
Status mumps_analyse(const Triplets *a, MumpsPlan plan, Mumps **out, Error *err);
void mumps_destroy(Mumps **mumps);

/* As the analysis predicts it, for all ranks together. */
DirectCost mumps_cost(const Mumps *mumps);

/* Factors the present values, after charging the memory to the meter. If delayed pivots have outgrown the workspace,
 * `*is_short` is set, and the next call takes more. */
Status mumps_factor(Mumps *mumps, bool *is_short, Error *err);
int mumps_null_pivots(const Mumps *mumps);

/* x = inv(A) x, on rank 0. A failure is left with the back end. */
void mumps_solve(Mumps *mumps, double *x);

#endif
