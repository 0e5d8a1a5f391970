/* A level of the hierarchy, and the stages that make one from the level above it. Every call is collective.
 *
 * Each stage has a `create` for the structure and an `update` for the values, so that new values repeat only the
 * updates. These allocate nothing on a GPU, and leave a failure with the back end. */
#ifndef PRECOND_AMG_LEVEL_H
#define PRECOND_AMG_LEVEL_H

#include "src/precond/amg/dist_csr.h"
#include "src/precond/precond.h"

/* P, which takes this level's vectors to the finer level. */
typedef struct {
    Interpolation args;
    Csr direct;
    ExtendedCsr direct_ext; /* its columns are also P's */
    Halo halo;
    const int32_t *send_indices;
} Prolongation;

/* R, the transpose of P. Each rank transposes its rows of P, and `join` adds up the pieces of each row of R. */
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
    int rank_stride;   /* between the ranks that may hold rows */

    Coarsening coarsening; /* of the finer level */
    Prolongation p;
    Restriction r;
    Galerkin galerkin;
    CycleData cycle;
};

/* Chooses the finer level's coarse points. Sets `rows` and `rank_stride`, and the ranks' ranges of those rows. */
Status coarsening_create(Level *level, const AmgOptions *options, const int64_t *random_seeds, Arena *scratch,
                         const int64_t **natural, const int64_t **offsets, Error *err);

/* Whether the finer level's strong couplings have moved so far that it should be coarsened again. */
Status coarsening_is_outdated(Level *level, bool *outdated, Error *err);

/* `natural` has the ranges before any were gathered. This creation includes the first update, as does the next. */
Status prolongation_create(Level *level, const AmgOptions *options, const int64_t *natural, const int64_t *offsets,
                           Error *err);
void prolongation_update(Level *level);

/* Makes R, and the level's matrix. */
Status galerkin_create(Level *level, Error *err);
void galerkin_update(Level *level);

/* For a level whose neighbours are complete. The update comes after that of the finer level. */
void cycle_create(Level *level, bool fp32);
void cycle_update(Level *level);

typedef struct CoarseSolver CoarseSolver;

struct Hierarchy {
    Arena arena;
    AmgOptions options;
    Level *finest, *coarsest;
    CoarseSolver *coarse_solver; /* on the rank that holds the coarsest level, if that is small enough */
    double weights[MAX_AMG_SWEEPS];
};

/* The most rows that are solved directly. */
enum { MAX_COARSE_ROWS = 96 };

/* The dense solve of a level that lies on this rank alone. These are not collective. */
CoarseSolver *coarse_solver_create(Level *level);
void coarse_solver_update(CoarseSolver *coarse_solver);
bool coarse_solve(CoarseSolver *coarse_solver, const double *b,
                  double *x); /* false, with nothing done, if it is singular */
void coarse_solver_destroy(CoarseSolver *coarse_solver);

#endif
