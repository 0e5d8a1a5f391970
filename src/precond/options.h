/* The preconditioners by name, and the options of a tree of solvers. */
#ifndef PRECOND_OPTIONS_H
#define PRECOND_OPTIONS_H

#include "src/krylov/options.h"
#include "src/matrix/overlap.h"

/* The name in options and reports, and the constant that implements it. */
#define PRECONDITIONERS(X)                                                                                             \
    X("none", precond_none)                                                                                            \
    X("jacobi", precond_jacobi)                                                                                        \
    X("vpbjacobi", precond_vpbjacobi)                                                                                  \
    X("chebyshev", precond_chebyshev)                                                                                  \
    X("bilu0", precond_bilu0)                                                                                          \
    X("dilu", precond_dilu)                                                                                            \
    X("eisenstat", precond_eisenstat)                                                                                  \
    X("subdomain-ilu", precond_subdomain_ilu)                                                                          \
    X("chow-patel", precond_chow_patel)                                                                                \
    X("amg", precond_amg)                                                                                              \
    X("cpr", precond_cpr)                                                                                              \
    X("fieldsplit", precond_fieldsplit)                                                                                \
    X("schwarz", precond_schwarz)                                                                                      \
    X("lu", precond_lu)                                                                                                \
    X("direct", precond_direct)

#define PRECOND_CHOICE(name, ops) "|" name
#define PRECOND_CHOICES "auto" PRECONDITIONERS(PRECOND_CHOICE)

/* A preconditioner's position in PRECOND_CHOICES. */
#define PRECOND_INDEX(ops) index_of_##ops
#define PRECOND_ENUMERATOR(name, ops) PRECOND_INDEX(ops),
enum { PRECOND_AUTO, PRECOND_INDEX(precond_auto) = PRECOND_AUTO, PRECONDITIONERS(PRECOND_ENUMERATOR) PRECOND_COUNT };

typedef enum { PRECISION_AUTO, PRECISION_FP64, PRECISION_FP32 } Precision;

enum { AMG_AUTO = -1, MAX_AMG_SWEEPS = 8 };
enum { MAX_COARSE_ROWS = 96 }; /* of the built-in, dense coarse solve */
typedef enum { AMG_STRUCTURE_AUTO, AMG_STRUCTURE_KEEP, AMG_STRUCTURE_REBUILD } AmgStructure;
typedef enum {
    AMG_COARSENING_AUTO,
    AMG_COARSENING_STANDARD,
    AMG_COARSENING_AGGRESSIVE,
    AMG_COARSENING_AGGREGATION
} AmgCoarsening;

typedef struct {
    double threshold; /* or AMG_AUTO */
    int weights, sweeps, rank_rows, coarse_rows;
    AmgStructure structure;
    AmgCoarsening coarsening;
    bool prefers_standard; /* to aggressive, for `auto`; a parent sets it */
} AmgOptions;

typedef struct {
    int pressure_index; /* or AMG_AUTO */
} CprOptions;

typedef enum { SPLIT_AUTO, SPLIT_ADDITIVE, SPLIT_MULTIPLICATIVE, SPLIT_SCHUR } SplitType;
typedef enum { FIELDS_AUTO, FIELDS_COMPONENTS, FIELDS_DIAGONAL } FieldSource;
typedef enum { SCHUR_UPPER, SCHUR_LOWER, SCHUR_DIAGONAL, SCHUR_FULL } SchurForm;
typedef enum { S_AUTO, S_PRODUCT, S_PRODUCT_DIAGONAL, S_BLOCK } SchurMatrix;

typedef struct {
    SplitType type;
    FieldSource fields;
    SchurForm form;
    SchurMatrix schur;
} FieldSplitOptions;

typedef enum { DIRECT_RANKS_AUTO, DIRECT_RANKS_ONE, DIRECT_RANKS_ALL } DirectRanks;

typedef struct {
    int kind; /* a position in PRECOND_CHOICES */
    Kernels kernels;
    Precision precision;
    Schedule schedule;
    int patience, sweeps, subdomain_rows;
    int overlap, schwarz_overlap; /* layers, or OVERLAP_AUTO */
    int fill;
    int degree;
    double relaxation, lu_tolerance;
    AmgOptions amg;
    CprOptions cpr;
    FieldSplitOptions fieldsplit;
    DirectRanks direct_ranks;
    bool transposed; /* the matrix is the transpose of the client's */
} PrecondOptions;

/* Where a preconditioner has a child that users can configure: the prefix of the child's options, the slot's constant,
 * the preconditioner that owns it, the child's default (precond_auto if the owner chooses), and its role. */
#define CHILD_SLOTS(X)                                                                                                 \
    X("amg.smoother", SLOT_AMG_SMOOTHER, precond_amg, precond_chebyshev,                                               \
      "With a name or a method, it replaces multigrid's own smoother")                                                 \
    X("amg.coarse", SLOT_AMG_COARSE, precond_amg, precond_direct,                                                      \
      "With a name or a method, or above 96 rows, it replaces multigrid's dense coarse solve")                         \
    X("cpr.second_stage", SLOT_CPR_SECOND_STAGE, precond_cpr, precond_bilu0, "What follows the cycle on the pressure") \
    X("fieldsplit.0", SLOT_FIELDSPLIT_0, precond_fieldsplit, precond_auto,                                             \
      "The solver of field 0, or of a Schur split's A")                                                                \
    X("fieldsplit.1", SLOT_FIELDSPLIT_1, precond_fieldsplit, precond_auto, "The solver of field 1, or of S")           \
    X("fieldsplit.2", SLOT_FIELDSPLIT_2, precond_fieldsplit, precond_auto, "The solver of field 2")                    \
    X("fieldsplit.3", SLOT_FIELDSPLIT_3, precond_fieldsplit, precond_auto,                                             \
      "The solver of field 3 and of each later one")                                                                   \
    X("schwarz.local", SLOT_SCHWARZ_LOCAL, precond_schwarz, precond_bilu0, "The solver of each rank's subdomain")

#define SLOT_ENUMERATOR(prefix, slot, owner, usual, role) slot,
enum { NO_SLOT = -1, CHILD_SLOTS(SLOT_ENUMERATOR) SLOT_COUNT };

typedef struct {
    const char *prefix, *role;
    int owner, default_kind; /* positions in PRECOND_CHOICES */
} ChildSlot;

extern const ChildSlot child_slots[SLOT_COUNT];

/* A Krylov method around a preconditioner. A child whose method is METHOD_AUTO has none, and is applied once. */
typedef struct {
    KrylovOptions krylov;
    PrecondOptions pc;
} SolverOptions;

enum { MAX_SOLVER_NODES = 16, MAX_SOLVER_DEPTH = 4 };

typedef struct {
    int parent, slot; /* -1 and NO_SLOT at the root */
    SolverOptions options;
} SolverNode;

/* The root comes first, and each parent before its children. A slot without a node has its default. */
typedef struct {
    int count;
    SolverNode nodes[MAX_SOLVER_NODES];
} SolverTree;

/* The node in that slot of `parent`, or -1. */
int solver_tree_child(const SolverTree *tree, int parent, int slot);

#endif
