/* A preconditioner is analysed once for a pattern, set up for each set of values, and applied in every iteration.
 * Calls that take an Error are collective. */
#ifndef PRECOND_PRECOND_H
#define PRECOND_PRECOND_H

#include "src/matrix/overlap.h"
#include "src/matrix/wells.h"

/* The name in options and reports, and the constant that implements it. The ILU family stays together. */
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
    X("lu", precond_lu)

#define PRECOND_CHOICE(name, ops) "|" name
#define PRECOND_CHOICES "auto" PRECONDITIONERS(PRECOND_CHOICE)

/* A preconditioner's position in PRECOND_CHOICES. */
#define PRECOND_INDEX(ops) index_of_##ops
#define PRECOND_ENUMERATOR(name, ops) PRECOND_INDEX(ops),
enum { PRECOND_AUTO, PRECONDITIONERS(PRECOND_ENUMERATOR) PRECOND_COUNT };

static inline bool precond_is_ilu(int kind)
{
    return kind >= PRECOND_INDEX(precond_bilu0) && kind <= PRECOND_INDEX(precond_chow_patel);
}

typedef enum { PRECISION_AUTO, PRECISION_FP64, PRECISION_FP32 } Precision;

enum { AMG_AUTO = -1, MAX_AMG_SWEEPS = 8 };
typedef enum { AMG_STRUCTURE_AUTO, AMG_STRUCTURE_KEEP, AMG_STRUCTURE_REBUILD } AmgStructure;

typedef struct {
    double threshold;
    int weights, sweeps, rank_rows;
    AmgStructure structure;
} AmgOptions;

/* What CPR can follow its pressure stage with. */
#define SECOND_STAGES(X)                                                                                               \
    X("bilu0", precond_bilu0)                                                                                          \
    X("dilu", precond_dilu)                                                                                            \
    X("subdomain-ilu", precond_subdomain_ilu)                                                                          \
    X("chow-patel", precond_chow_patel)                                                                                \
    X("vpbjacobi", precond_vpbjacobi)
#define SECOND_STAGE_CHOICES "auto" SECOND_STAGES(PRECOND_CHOICE)

typedef struct {
    int pressure_index; /* or AMG_AUTO */
    int second_stage;   /* a position in SECOND_STAGE_CHOICES */
} CprOptions;

typedef struct {
    int levels; /* 0 without multigrid */
    double operator_complexity;
    int pressure_index; /* -1 without CPR */
} AmgFigures;

typedef struct {
    int kind; /* a position in PRECOND_CHOICES */
    Kernels kernels;
    Precision precision;
    Schedule schedule;
    int patience, sweeps, subdomain_rows;
    int overlap; /* layers, or OVERLAP_AUTO */
    int degree;
    double relaxation, lu_tolerance;
    AmgOptions amg;
    CprOptions cpr;
    bool transposed; /* the matrix is the transpose of the client's */
} PrecondOptions;

typedef struct Precond Precond;

typedef struct {
    bool diagonal_suffices; /* otherwise a matrix-free operator is replaced by its sparse approximation */

    /* Sets `state`. It may leave a failure with the back end. */
    Status (*analyse)(Precond *, Error *);
    Status (*setup)(Precond *, Error *);
    void (*apply)(Precond *, const double *r, double *z);
    bool (*stalled)(Precond *); /* optional; as SparseOps.ilu_stalled */
    void (*release)(Precond *); /* after any analysis, also a failed one */

    /* Where `splits` is set; as SparseOps.ilu_left and ilu_eisenstat. */
    void (*left)(Precond *, const double *r, double *out);
    void (*split)(Precond *, const double *v, double *t, double *w);
} PrecondOps;

#define PRECOND_DECLARE(name, ops) extern const PrecondOps ops;
PRECONDITIONERS(PRECOND_DECLARE)

struct Precond {
    const PrecondOps *ops;
    const char *name;
    PrecondOptions options;
    const Matrix *a;           /* must outlive it */
    const Matrix *matrix_free; /* the operator that `a` approximates, or NULL */
    Matrix *approximation;
    const Wells *wells;        /* of the operator, or NULL; the caller gives them anew before each set-up */
    const double *cpr_weights; /* the client's, on the device, for the next set-up; or NULL */
    bool fp32, splits;
    bool unrecordable; /* `apply` must not be recorded */
    void *state;
    double bytes; /* the least that an application reads, besides its vectors */
    AmgFigures multigrid;
    char note[320]; /* each fall-back of the last set-up; the same on every rank */
};

const char *precond_name(int kind);

/* options->kind is not PRECOND_AUTO. */
Status precond_create(const Matrix *a, const PrecondOptions *options, Precond **out, Error *err);
void precond_destroy(Precond **pc);
bool precond_matches(const Precond *pc, const PrecondOptions *options);

/* From the matrix's present values. After a failure it must not be applied. */
Status precond_setup(Precond *pc, Error *err);

/* For the preconditioners' own use. */
static inline double stored_number_size(const Precond *pc) { return pc->fp32 ? sizeof(float) : sizeof(double); }
void precond_note(Precond *pc, const char *text);

/* Collective. If the numbers are out of fp32's range on any rank, analyses and sets up again in fp64. */
Status precond_keep_range(Precond *pc, const SetupOutcome *outcome, Error *err);

#endif
