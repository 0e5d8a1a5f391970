/* The state of a solve for one right-hand side: the operators, with wells, null space and row scaling, and the
 * stopping test. */
#ifndef SYSTEM_ITERATION_H
#define SYSTEM_ITERATION_H

#include "src/krylov/krylov.h"
#include "src/system/lockstep.h"
#include "src/system/options.h"
#include "src/system/report.h"
#include "src/system/request.h"

/* The workspace's first vectors. */
enum { VECTOR_B, VECTOR_X, VECTOR_R, VECTOR_SCRATCH, ITERATION_VECTORS };

/* Orthonormal bases, or NULL where none is known. */
typedef struct {
    const Basis *right; /* A v = 0 */
    const Basis *left;  /* v^H A = 0 */
} NullBases;

typedef enum { CONDITIONING_UNKNOWN, CONDITIONING_REGULAR, CONDITIONING_SINGULAR } Conditioning;

/* The 1-norms of the operator's rows, which give D = diag(1 / values). They are kept until the system changes. */
typedef struct {
    Arena arena;
    double *values;           /* on the device */
    double smallest, largest; /* of those that are not zero; a row of zeros counts as the smallest */
    bool is_set;
    int64_t version;           /* of the system */
    Conditioning conditioning; /* whether it is singular to rounding; found only where that matters */
} RowNorms;

/* |r| and |D r| */
typedef enum { NORM_PLAIN, NORM_SCALED, NORM_KINDS } NormKind;

typedef struct {
    double b, r, target;
    double reference; /* what the tolerance is relative to: b, or the first r */
    double rounding;  /* of eps |A| |x|; 0 where that is negligible */
} ResidualNorm;

/* A plain iteration gives way to a scaled one once the scaled residual lags this far behind. */
#define MAX_NORM_LAG 1e3

/* One call of a method. */
typedef struct {
    NormKind norm;    /* that the method watches */
    bool scales_rows; /* the method solves D A x = D b, and r holds D r */
    double targets[NORM_KINDS];
} Run;

typedef struct {
    int64_t iteration;
    double lowest;
} ProgressMark;

/* The lowest relative residual, and the iteration by which it must next have fallen tenfold. */
typedef struct {
    double lowest, lowest_at_last_check;
    int64_t next_check;
    int64_t start;
    ProgressMark older, newer; /* moved on whenever the iterations since the start have doubled */
} Progress;

/* Collective. Called in each iteration, with how many more the recent rate would need. */
typedef bool (*LeaveTest)(void *context, double remaining);

typedef struct {
    Krylov krylov; /* first, so that its hooks can find the rest */
    Matrix *a;
    Wells *wells; /* or NULL */
    NullBases null;
    int null_slot; /* the first of the device scalars for projecting them out */
    Precond *pc;
    Lockstep *lockstep; /* NULL outside a batch */
    const Options *options;
    const SolveRequest *request;
    SolveReport *report;
    double *b, *scratch;
    RowNorms *row_norms;

    double row_factor; /* a power of two that keeps |D b|^2 in range */
    ResidualNorm norms[NORM_KINDS];
    /* r excludes its component in the left null space, of norm `unreachable`; whole_norm and tolerance include it. */
    double whole_norm, unreachable, tolerance;
    /* The tolerance and its reference in the option `norm`. The 2-norms above follow from the ratio of the last r. */
    struct {
        double reference, tolerance;
        double ratio; /* |r|_2 / |r| */
    } asked;
    double diverged; /* the relative residual that counts as divergence */
    double largest_guess;
    bool prefers_scaled;
    bool must_iterate; /* even if the tolerance is met */
    Run run;

    int column;
    ColumnResult *result;
    int64_t stagnation_window; /* if not 0, the residual must fall tenfold within this many iterations */
    Progress progress;
    LeaveTest should_leave; /* or NULL */
    void *leave_context;
    bool is_singular;     /* to rounding, and x is at the limit of fp64 without being a solution */
    bool has_no_solution; /* as exact factors show */
    bool overflowed;      /* so x has been set to zero */
} Iteration;

/* From now on its operators are applied together with those of a batch's other members. */
void iteration_join(Iteration *it, Lockstep *lockstep);

/* A with the wells' term, neither scaled nor projected. */
LinearOperator iteration_operator(Iteration *it);

/* r = scale * (b - A x) for that operator, with its square in SCALAR_NORM. */
void iteration_residual(Iteration *it);

/* Gives the method its operators for it->run. It sees a consistent system: A x is kept out of the left null space. */
void iteration_bind_operators(Iteration *it);

/* out = row_factor D in, and the inverse of that. `out` may be `in`. */
void iteration_scale_rows(const Iteration *it, const double *in, double *out);
void iteration_unscale_rows(const Iteration *it, const double *in, double *out);

/* The norms of those results, which are left in it->scratch. */
double iteration_scaled_norm(Iteration *it, const double *vector);
double iteration_unscaled_norm(Iteration *it, const double *vector);

/* The 1-norm of a vector, which may be it->scratch. Overwrites that. */
double iteration_one_norm(Iteration *it, const double *vector);

static inline bool lacks_iterations(const Iteration *it) { return it->result->iterations < it->options->min_iter; }

static inline double iteration_root_of_rows(const Iteration *it)
{
    return sqrt((double)all_block_rows(it->a->rows) * it->a->rows->block_size);
}

#endif
