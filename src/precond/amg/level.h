/* A level of the hierarchy, and the stages that build it from the next finer one. Every call is collective.
 *
 * A stage's `create` is its symbolic phase and its `update` the numeric phase, which is all that new values repeat. An
 * update allocates nothing on a GPU, and leaves a failure with the back end. */
#ifndef PRECOND_AMG_LEVEL_H
#define PRECOND_AMG_LEVEL_H

#include "src/precond/amg/level_solver.h"

/* P, the interpolation from this level to the finer one. */
typedef struct {
    Interpolation args;
    Csr direct;
    ExtendedCsr direct_ext; /* with the off-rank rows; P shares its column map */
    Halo halo;
    const int32_t *send_indices;
} Prolongation;

/* R = P^T. Each rank transposes its rows of P, and `join` sums the pieces of each row of R. */
typedef struct {
    GatherMap from_p;
    ExtendedCsr pieces;
    Csr join, m;
    Halo halo;
} Restriction;

/* R (A P) */
typedef struct {
    ExtendedCsr p, ap;
    Csr product;
} Galerkin;

/* What the cycle reads. Each level's equations are divided by a.row_scale. */
typedef struct {
    ScaledCsr a, p, r;
    double *b, *vectors[2];
} CycleData;

typedef struct Level Level;
struct Level {
    Arena arena;
    Level *finer, *coarser;
    DistCsr a;
    int64_t rows, nnz; /* on all ranks */
    int rank_stride;   /* between the ranks that own rows, after agglomeration */

    Coarsening coarsening; /* of the finer level */
    Prolongation p;
    Restriction r;
    Galerkin galerkin;
    CycleData cycle;
    LevelSolver *solver; /* NULL for the built-in smoother and coarse solve */
};

/* The finer level's C/F splitting. Sets `rows`, `rank_stride`, and the ranks' row ranges before (`natural`) and after
 * (`offsets`) agglomeration. */
Status coarsening_create(Level *level, const AmgOptions *options, const int64_t *random_seeds, Arena *scratch,
                         const int64_t **natural, const int64_t **offsets, Error *err);

/* Whether the finer level's strong couplings have changed so much that it should be coarsened again. */
Status coarsening_is_outdated(Level *level, bool *outdated, Error *err);

/* Also runs the first numeric phase, as does galerkin_create. */
Status prolongation_create(Level *level, const AmgOptions *options, const int64_t *natural, const int64_t *offsets,
                           Error *err);
void prolongation_update(Level *level);

/* Makes R, and the level's matrix R A P. */
Status galerkin_create(Level *level, Error *err);
void galerkin_update(Level *level);

/* Once the adjacent levels exist. The update must follow that of the finer level. */
void cycle_create(Level *level, int sweeps, bool fp32);
void cycle_update(Level *level);

typedef struct CoarseSolver CoarseSolver;

struct Hierarchy {
    Arena arena;
    AmgOptions options;
    Level *finest, *coarsest;
    CoarseSolver *coarse_solver; /* on the rank that holds the coarsest level, if that is small enough */
    bool has_coarse_child;       /* the coarsest level's `solver` takes its place */
    double weights[MAX_AMG_SWEEPS];
};

/* The dense coarse solve, of a level that is all on this rank. Not collective. */
CoarseSolver *coarse_solver_create(Level *level);
void coarse_solver_update(CoarseSolver *coarse_solver);
bool coarse_solve(CoarseSolver *coarse_solver, const double *b,
                  double *x); /* false, with nothing done, if it is singular */
void coarse_solver_destroy(CoarseSolver *coarse_solver);

#endif
