/* A level of the hierarchy, and the stages that build it from the next finer one. Every call is collective.
 *
 * A stage's `create` is its symbolic phase and its `update` the numeric phase, which is all that new values repeat. An
 * update allocates nothing on a GPU, and leaves a failure with the back end. */
#ifndef PRECOND_AMG_LEVEL_H
#define PRECOND_AMG_LEVEL_H

#include "src/precond/amg/level_solver.h"

/* P, the interpolation from this level to the finer one. */
typedef struct {
    Csr m;
    ColumnMap columns;
    Halo halo;
    const int32_t *send_indices;
} Prolongation;

/* What classical AMG makes it from. */
typedef struct {
    Interpolation args;
    Csr direct;
    ExtendedCsr direct_ext; /* with the off-rank rows; P shares its column map */
} Classical;

/* R = P^T. Each rank transposes its rows of P, and `join` sums the pieces of each row of R. */
typedef struct {
    GatherMap from_p;
    ExtendedCsr pieces;
    Csr join, m;
    Halo halo;
} Restriction;

/* What smoothed aggregation makes P from. */
typedef struct {
    Tentative args;
    Prolongation tentative; /* its halo carries B_c */
    Restriction transposed;
    ExtendedCsr extended;
} Aggregation;

/* A level's diagonal blocks, for smoothed aggregation. */
typedef struct {
    BlockDiagonal args;
    Halo to_owners;
    double *vectors[3], *scalars;         /* for Lanczos's iteration */
    double *finer_scale, *finer_diagonal; /* with R's ghosts */
    Halo finer_diagonal_halo;
} Scaling;

/* R (A P) */
typedef struct {
    ExtendedCsr p, ap;
    Csr product;
} Galerkin;

/* A level's vector for each right-hand side of a batch. The first always exists. */
typedef struct {
    double *of[MAX_BATCH];
} LevelVectors;

/* What the cycle reads. Each level's equations are divided by a.row_scale; or by D, if its matrix has blocks. */
typedef struct {
    ScaledCsr a, p, r;
    BoundaryRows a_boundary, p_boundary, r_boundary;
    int64_t length; /* of a vector, with its ghosts, which stay zero */
    LevelVectors b, vectors[2];
} CycleData;

typedef struct Level Level;
struct Level {
    Arena arena;
    Level *finer, *coarser;
    DistCsr a;
    int block_size;
    int64_t rows, nnz; /* on all ranks: block rows, and numbers */
    int rank_stride;   /* between the ranks that own rows, after agglomeration */

    Coarsening coarsening; /* of the finer level */
    Classical classical;
    Aggregation aggregation;
    Scaling scaling;
    Prolongation p;
    Restriction r;
    Galerkin galerkin;
    CycleData cycle;
    LevelSolver *solver; /* NULL for the built-in smoother and coarse solve */
};

static inline bool is_aggregated(const Level *level) { return level->a.m.height; }
static inline int64_t level_unknowns(const Level *level) { return level->rows * level->block_size; }

/* The C/F splitting of `graph`, which is the finer level's matrix or that of graph_create. Sets `rows`, `rank_stride`,
 * and the ranks' row ranges before (`natural`) and after (`offsets`) agglomeration. */
Status coarsening_create(Level *level, DistCsr *graph, const AmgOptions *options, const int64_t *random_seeds,
                         Arena *scratch, const int64_t **natural, const int64_t **offsets, Error *err);

/* Whether the finer level's strong couplings have changed so much that it should be coarsened again. */
Status coarsening_is_outdated(Level *level, bool *outdated, Error *err);

/* The column map of the coarse points that the finer level's owned rows and ghosts name in coarsening.state. */
Status coarse_columns_create(Level *level, const int64_t *natural, const int64_t *offsets, ColumnMap *columns,
                             Error *err);

/* P of classical AMG. It also runs the first numeric phase, as does each `create` but the cycle's. */
Status interpolation_create(Level *level, const AmgOptions *options, const int64_t *natural, const int64_t *offsets,
                            Error *err);
void interpolation_update(Level *level);

/* D, once the level has its matrix, and the smoother its weights. The update synchronises. */
Status block_diagonal_create(Level *level, int sweeps, const double *weights, const int64_t *random_seeds,
                             bool transposed, Error *err);
void block_diagonal_update(Level *level);
/* z = inv(D) u. Not collective. */
void block_diagonal_divide(Level *level, const double *u, double *z);

/* The scalar matrix of the couplings between a level's nodes, from its D. The level holds the values. */
Status graph_create(Level *finer, Arena *arena, DistCsr *graph, Error *err);
void graph_update(Level *finer);

/* P of smoothed aggregation, for the near null space of the finest level. */
Status aggregation_create(Level *level, DistCsr *graph, const NearNullVectors *finest, const int64_t *natural,
                          const int64_t *offsets, Error *err);
void aggregation_update(Level *level, const NearNullVectors *finest);

/* `fine` is the column map of the finer level. */
Status restriction_create(Arena *arena, const Prolongation *p, const ColumnMap *fine, Restriction *r, Error *err);
void restriction_update(Backend *backend, const Prolongation *p, Restriction *r);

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
    int vectors; /* of the near null space; 0 for classical AMG */
    NearNullVectors near_null_space;
    Level *finest, *coarsest;
    CoarseSolver *coarse_solver; /* on the rank that holds the coarsest level, if that is small enough */
    bool has_coarse_child;       /* the coarsest level's `solver` takes its place */
    double weights[MAX_AMG_SWEEPS];
    Arena batch_arena; /* all vectors but the first */
};

/* The dense coarse solve, of a level that is all on this rank. Not collective. */
CoarseSolver *coarse_solver_create(Level *level);
void coarse_solver_update(CoarseSolver *coarse_solver);
bool coarse_solve(CoarseSolver *coarse_solver, const double *b,
                  double *x); /* false, with nothing done, if it is singular */
void coarse_solver_destroy(CoarseSolver *coarse_solver);

#endif
