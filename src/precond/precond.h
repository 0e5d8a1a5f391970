/* A preconditioner has a symbolic phase for a pattern (`analyse`) and a numeric phase for each set of values (`setup`),
 * and is applied in every iteration. It may own others, which makes it a tree. Calls that take an Error are collective.
 */
#ifndef PRECOND_PRECOND_H
#define PRECOND_PRECOND_H

#include "src/krylov/krylov.h"
#include "src/matrix/field_labels.h"
#include "src/matrix/near_null_space.h"
#include "src/matrix/wells.h"
#include "src/precond/options.h"

typedef struct Precond Precond;

enum {
    PC_DIAGONAL_SUFFICES = 1, /* otherwise a matrix-free operator is replaced by its sparse approximation */
    PC_NO_SHIFT = 2,          /* it can be built from a singular matrix */
    PC_USES_AUXILIARY = 4,    /* it reads the AuxiliaryData, and is stale once that changes */
    PC_ILU = 8,
    PC_SYNCHRONISES = 16,          /* `apply` waits for the device, so it cannot be captured in a graph */
    PC_NONLINEAR = 32,             /* so the method around it should be flexible */
    PC_INVERTS_BLOCKS = 64,        /* it sees the couplings within a diagonal block */
    PC_GROUPS_NODES = 128,         /* a scalar matrix that has nodes is replaced by a copy in blocks */
    PC_USES_NEAR_NULL_SPACE = 256, /* it is built again once that changes, whatever pc.update says */
};

typedef struct {
    unsigned flags;
    /* Sets `state`, and adds the children. It may leave a failure with the back end. */
    Status (*analyse)(Precond *, Error *);
    /* Also calls precond_setup for each child. One on other rows gets its `auxiliary` from here. */
    Status (*setup)(Precond *, Error *);
    /* Optional: a cheaper `setup` for new values, which keeps the costly parts of the last one. */
    Status (*refresh)(Precond *, Error *);
    void (*apply)(Precond *, const double *r, double *z);
    /* In place of `apply`; see precond_reserve_batch and precond_apply_batch. One vector needs no reserving. */
    void (*reserve_batch)(Precond *, int capacity);
    void (*apply_batch)(Precond *, const Batch *);
    bool (*stalled)(Precond *); /* optional; as SparseOps.ilu_stalled */
    void (*release)(Precond *); /* frees `state`, also after a failed analysis; the children are gone by then */
} PrecondOps;

#define PRECOND_DECLARE(name, ops) extern const PrecondOps ops;
PRECONDITIONERS(PRECOND_DECLARE)

/* A child's Krylov method, as the parent of that child's preconditioner. */
extern const PrecondOps precond_inner_krylov;

/* What a set-up gets besides the matrix. The root gets it anew each time. */
typedef struct {
    const Wells *wells;        /* or NULL */
    const double *cpr_weights; /* on the device; or NULL */
    FieldLabels fields;
    NearNullSpace near_null_space;
    bool has_slowed; /* solves have, so what was kept from earlier values should be chosen again */
} AuxiliaryData;

typedef struct {
    int levels; /* 0 without multigrid */
    double operator_complexity;
    int pressure_index; /* -1 without CPR */
} AmgFigures;

/* On this rank. Each includes the children's. */
typedef struct {
    double analysis_seconds, setup_seconds; /* of the last ones */
    double apply_seconds;                   /* this and the count cover the time since precond_set_timing */
    int64_t applications;
} PrecondTimes;

struct Precond {
    const PrecondOps *ops;
    const char *name;
    PrecondOptions options;
    KrylovOptions krylov;      /* of precond_inner_krylov */
    const Matrix *a;           /* must outlive it */
    const Matrix *matrix_free; /* the operator that `a` approximates, or NULL */
    const Matrix *scalar;      /* the matrix of which `a` is a copy on the rows `nodes`, or NULL */
    Distribution *nodes;
    Matrix *approximation; /* owns `a` in either case */
    AuxiliaryData auxiliary;
    void *state;

    Precond *parent, *first_child, *next_sibling;
    SolverTree *tree;           /* owned by the root */
    unsigned flags_on_any_rank; /* of its children, where each rank has a subtree of its own */
    int node, slot;             /* in that tree; -1 and NO_SLOT where it has none */

    const EisenstatOps *eisenstat; /* where the trick is available; their context is the Precond */
    bool fp32, is_timed;
    double bytes; /* the least that an application reads, besides its vectors */
    PrecondTimes times;
    AmgFigures multigrid;
    int null_pivots; /* of pc=direct */
    char note[320];  /* each fallback of the last set-up, the children's included; the same on every rank */
};

const char *precond_name(int kind);
bool precond_kind_has(int kind, unsigned flag);

/* The root's kind is not PRECOND_AUTO, and its method is not the preconditioner's concern. */
Status precond_create(const Matrix *a, const SolverTree *tree, Precond **out, Error *err);
void precond_destroy(Precond **pc);

/* From the matrix's present values. After a failure it must not be applied. */
Status precond_setup(Precond *pc, Error *err);

/* Likewise, for one that has been set up and has ops->refresh. */
Status precond_refresh(Precond *pc, Error *err);

/* Collective. z = inv(M) r */
void precond_apply(Precond *pc, const double *r, double *z);

/* Makes room for batches of up to `capacity` vectors, and leaves a failure with the back end. A capacity of 0 frees
 * that room, which must precede the next set-up. */
void precond_reserve_batch(Precond *pc, int capacity);

/* Collective. Each vector gets the bits that precond_apply gives it. */
void precond_apply_batch(Precond *pc, const Batch *batch);

/* These cover the whole subtree. */
bool precond_stalled(Precond *pc);
unsigned precond_tree_flags(const Precond *pc); /* the same on every rank */
static inline bool precond_tree_has(const Precond *pc, unsigned flag) { return precond_tree_flags(pc) & flag; }
bool precond_is_capturable(const Precond *pc);

/* Clears the counts. Timing synchronises around each application. */
void precond_set_timing(Precond *pc, bool on);

/* ---- For the preconditioners' own use ---- */

/* During the analysis: a child on `a`, as the options of that slot describe it. The parent owns it. */
Status precond_add_child(Precond *parent, int slot, const Matrix *a, Precond **child, Error *err);

/* The same with a default that the parent has chosen. */
Status precond_add_child_or(Precond *parent, int slot, int default_kind, const Matrix *a, Precond **child, Error *err);

/* Whether the options name a preconditioner or a method in that slot. */
bool precond_names_child(const Precond *parent, int slot);

/* Destroys the children that are built on `a`, or all. A parent that analyses again within its set-up may then add
 * others. */
void precond_drop_children_on(Precond *parent, const Matrix *a);
static inline void precond_drop_children(Precond *parent) { precond_drop_children_on(parent, NULL); }

/* As precond_add_child, for a child that users cannot choose, with the parent's options. */
Status precond_add_fixed_child(Precond *parent, int kind, const Matrix *a, Precond **child, Error *err);

static inline double stored_number_size(const Precond *pc) { return pc->fp32 ? sizeof(float) : sizeof(double); }
void precond_note(Precond *pc, const char *text);

/* Collective. If the numbers are out of fp32's range on any rank, analyses and sets up again in fp64. */
Status precond_keep_range(Precond *pc, const SetupOutcome *outcome, Error *err);

#endif
