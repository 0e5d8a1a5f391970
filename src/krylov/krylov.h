/* What a Krylov method sees. Each is written once, for every back end, any number of ranks, and both real and complex
 * systems.
 *
 * A method improves x from the residual r until it believes that it has converged, breaks down, or wants a restart.
 * The driver then recomputes the residual, and alone decides how the solve ends. */
#ifndef KRYLOV_KRYLOV_H
#define KRYLOV_KRYLOV_H

#include "src/krylov/options.h"
#include "src/krylov/report.h"
#include "src/krylov/request.h"
#include "src/matrix/wells.h"

#include <complex.h>

typedef struct Krylov Krylov;

/* A scalar on the host. On the device, those of a real system have no imaginary part. */
typedef double complex Number;

typedef struct {
    int vectors;      /* of length n, besides b, x, r and the scratch vector */
    int scalars;      /* on the device, from FIRST_SCALAR */
    int host_numbers; /* in `dense` */
} Needs;

typedef struct {
    Needs (*needs)(const Options *);
    /* REASON_CONVERGED is a claim. REASON_MAX_ITERATIONS before the limit asks for a restart. */
    StopReason (*run)(Krylov *);
    bool needs_symmetry; /* so the rows are never scaled for it */
} Method;

#define METHOD_DECLARE(name, method) extern const Method method;
METHODS(METHOD_DECLARE)

/* It outlives a solve, so that the next one allocates nothing. */
typedef struct {
    Arena arena;
    Needs size;
    int64_t stride;
    double *vectors, *scalars;
    Number *known;               /* host: the scalars as last read */
    double *exchange, *outgoing; /* pinned */
    Number *dense;
} Workspace;

enum { VECTOR_B, VECTOR_X, VECTOR_R, VECTOR_SCRATCH, FIRST_VECTOR };
enum { SCALAR_ONE, SCALAR_NORM, SCALAR_SCALED_NORM, FIRST_SCALAR };

/* Orthonormal bases, or NULL where none is known. */
typedef struct {
    const Basis *right; /* of vectors that the operator takes to zero */
    const Basis *left;  /* of vectors that are orthogonal to all its products */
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
    double rounding; /* of eps |A| |x|; 0 where that is negligible */
} ResidualNorm;

/* A plain iteration gives way to a scaled one once the scaled residual lags this far behind. */
#define MAX_NORM_LAG 1e3

/* One call of a method. */
typedef struct {
    NormKind norm;    /* that the method watches */
    bool scales_rows; /* the method solves D A x = D b, and k->r holds D r */
    double targets[NORM_KINDS];
} Run;

/* How far the relative residual has come, and when it must next have gained a digit. */
typedef struct {
    double lowest, lowest_at_last_check;
    int64_t next_check;
} Progress;

struct Krylov {
    Matrix *a;
    Wells *wells; /* or NULL */
    NullBases null;
    int null_slot; /* the scalars from here on serve to project them out */
    Precond *pc;
    Backend *backend;
    const Options *options;
    const SolveRequest *request;
    SolveReport *report;
    Workspace *space;
    int64_t n; /* real numbers in a vector */
    bool is_complex;
    double *b, *x, *r, *scratch;
    RowNorms *row_norms;

    /* r is kept as scale * (b - A x), with a power of two that brings b near 1, so that no square leaves fp64's
     * range; row_factor does the same for D b. The norms are in those units, and a correction reaches x divided by
     * `scale`. */
    double scale, row_factor;
    ResidualNorm norms[NORM_KINDS];
    /* r leaves out what lies in the left null space, which no x can reach. These judge the whole plain residual. */
    double whole_norm, unreachable, tolerance;
    double diverged; /* a relative residual */
    double largest_guess;
    bool prefers_scaled;
    bool must_iterate; /* even if the tolerance is met */
    Run run;

    int column;
    ColumnResult *result;
    int64_t limit;    /* of result->iterations, for now */
    int64_t patience; /* if not 0, the limit is cut short once this many iterations have not gained a digit */
    Progress progress;
    bool is_singular;   /* to rounding, and x is at the limit of fp64 without being a solution */
    bool overflowed;    /* so x has been set to zero */
    StopReason why;     /* after krylov_goes_on has said no */
    bool in_split_form; /* see split.h */
    bool stalled;
    bool interrupted; /* agreed by all ranks: one has failed, stalled or been cancelled */
    Recording *recording;
};

/* The coefficient `factor`, or that times the ratio of two scalars. */
#define TIMES(factor)                                                                                                  \
    {                                                                                                                  \
        factor, SCALAR_ONE, SCALAR_ONE, SCALAR_ONE, SCALAR_ONE                                                         \
    }
#define RATIO(factor, over, under)                                                                                     \
    {                                                                                                                  \
        factor, over, under, SCALAR_ONE, SCALAR_ONE                                                                    \
    }

static inline double *work_vector(const Krylov *k, int index)
{
    return k->space->vectors + (FIRST_VECTOR + index) * k->space->stride;
}

static inline Basis work_basis(const Krylov *k, int first, int count)
{
    return (Basis){work_vector(k, first), k->space->stride, count, k->is_complex};
}

static inline size_t scalar_size(const Krylov *k) { return k->is_complex ? sizeof(Number) : sizeof(double); }
static inline double *device_scalar(const Krylov *k, int slot)
{
    return k->space->scalars + (int64_t)slot * k->a->rows->parts;
}

/* y = A x, with the wells' term. */
void krylov_operator(Krylov *k, const double *x, double *y);

/* The same for the methods, to whom every system is consistent: y is kept out of the left null space. */
void krylov_multiply(Krylov *k, const double *x, double *y);

/* r = scale * (b - A x), with its square in SCALAR_NORM. */
void krylov_residual(Krylov *k, double *r);

/* z = inv(M) v, where M is scaled as the rows of this run are. */
void krylov_precondition(Krylov *k, const double *v, double *z);

/* That, and then w = A z, scaled likewise; or the same in split form. */
void krylov_apply(Krylov *k, const double *v, double *z, double *w);

/* With the dot products summed over all ranks; their slots must be consecutive. krylov_dot conjugates y. */
void krylov_combine(Krylov *k, const Combination *combination);
void krylov_dot(Krylov *k, const double *x, const double *y, int slot);
void krylov_sum_over_ranks(Krylov *k, int first, int count);

/* Sets scalars on the device. */
void krylov_write(Krylov *k, int first, int count, const Number *values);

/* Waits for the device. The result is indexed by slot, and valid for those below `end` that were summed. */
const Number *krylov_read(Krylov *k, int end);

/* The same for the square of a norm in one slot: its root. */
double krylov_norm(Krylov *k, int slot);

/* Waits for the device. The largest magnitude on any rank. */
double krylov_largest(const Krylov *k, const double *vector);

/* out = row_factor D in, and the inverse of that. `out` may be `in`. */
void krylov_scale_rows(const Krylov *k, const double *in, double *out);
void krylov_unscale_rows(const Krylov *k, const double *in, double *out);

/* The norms of those results, which are left in k->scratch. */
double krylov_scaled_norm(Krylov *k, const double *vector);
double krylov_unscaled_norm(Krylov *k, const double *vector);

static inline double krylov_root_of_rows(const Krylov *k)
{
    return sqrt((double)all_block_rows(k->a->rows) * k->a->rows->block_size);
}

/* Removes from w its components along an orthonormal basis. They go to the slots after `slot`, which gets this rank's
 * part of the square of what is left. */
void krylov_orthogonalise(Krylov *k, const Basis *basis, double *w, int slot);

/* Runs one iteration's `step`, which reads nothing back, so that a GPU can replay it. */
void krylov_repeat(Krylov *k, void (*step)(void *krylov));

static inline double run_target(const Krylov *k) { return k->run.targets[k->run.norm]; }

/* Counts an iteration that ended with this residual, in the norm of k->run. If false, return k->why. Where the norm
 * meets run_target, `r` must hold the residual itself. */
bool krylov_goes_on(Krylov *k, double residual_norm, const double *r);

/* For the driver. */
Status workspace_reserve(Workspace *space, const Matrix *a, Needs needs, Error *err);
void krylov_record(Krylov *k, double relative_residual);

/* With the residual in k->r. The first run after k->run.norm has been set to NORM_KINDS starts to watch the progress.
 */
void krylov_begin_run(Krylov *k, NormKind norm, bool may_scale_rows);

#endif
