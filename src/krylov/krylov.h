/* What a Krylov method sees: an operator, a preconditioner and vectors. Each method is written once, for every back
 * end, any number of ranks, and both real and complex systems.
 *
 * A method updates x from the residual r until its own residual meets the target, it breaks down, or it needs a
 * restart. Its caller recomputes the residual, and decides how the solve ends. */
#ifndef KRYLOV_KRYLOV_H
#define KRYLOV_KRYLOV_H

#include "src/krylov/options.h"
#include "src/matrix/distribution.h"
#include "src/matrix/linear_operator.h"

#include <complex.h>

typedef struct Krylov Krylov;

/* A scalar on the host. On the device, those of a real system have no imaginary part. */
typedef double complex Number;

typedef struct {
    int vectors;      /* of length n */
    int scalars;      /* on the device, from FIRST_SCALAR */
    int host_numbers; /* in `dense` */
} WorkspaceSize;

typedef struct {
    WorkspaceSize (*workspace_size)(const KrylovOptions *);
    /* REASON_CONVERGED is a claim. REASON_MAX_ITERATIONS before the limit asks for a restart. */
    StopReason (*run)(Krylov *);
    bool needs_symmetry; /* so the rows are never scaled for it */
    bool is_flexible;    /* it allows a preconditioner that varies */
} Method;

#define METHOD_DECLARE(name, method) extern const Method method;
METHODS(METHOD_DECLARE)

/* Of a position in METHOD_CHOICES other than METHOD_AUTO. */
const Method *method_at(int method);

/* It outlives a solve, so that the next one allocates nothing. */
typedef struct {
    Arena arena;
    WorkspaceSize size;
    int64_t stride;
    double *vectors, *scalars;
    Number *known;               /* host: the scalars as last read */
    double *exchange, *outgoing; /* pinned */
    Number *dense;
} Workspace;

enum { SCALAR_ONE, SCALAR_NORM, SCALAR_SCALED_NORM, SCALAR_DONE, SCALAR_RECORDS, FIRST_SCALAR };

/* Eisenstat's trick for M = M_L M_R, as SparseOps.ilu_left and ilu_eisenstat. Both take the context of Krylov.m. */
typedef struct {
    void (*left)(void *context, const double *r, double *out);
    void (*apply)(void *context, const double *v, double *t, double *w);
} EisenstatOps;

struct Krylov {
    LinearOperator a, m;           /* A and inv(M) */
    const EisenstatOps *eisenstat; /* or NULL; the caller decides whether the trick applies */
    bool capturable;               /* the operators queue the same calls each time, and never synchronise */
    const KrylovOptions *options;

    const Team *team;
    Backend *backend;
    Workspace *space;
    int64_t n; /* real numbers in a vector */
    bool is_complex;
    const double *b;
    double *x, *r;
    double *work; /* the method's own vectors */

    /* r is kept as scale * (b - A x), with a power of two that brings b near 1, so that no square leaves fp64's
     * range. The norms are in those units, and a correction reaches x divided by `scale`. */
    double scale;
    double r_norm, target, diverged; /* r_norm is that at the start of a run */
    int64_t iterations, limit;

    /* Optional. Called after each iteration, in place of `norm <= target`. Only where that holds is `r` valid. */
    bool (*has_converged)(Krylov *, double norm, const double *r);
    /* Optional. For a method that needs symmetry: the norm to use for its residual, in place of the 2-norm. */
    double (*residual_norm)(Krylov *, const double *r);
    /* Optional. In place of the back end's `wait`, before scalars are read. */
    void (*wait)(Krylov *);

    StopReason why;      /* after krylov_continue has returned false */
    bool uses_eisenstat; /* in the last run */
    bool stalled;
    bool interrupted; /* agreed by all ranks: one has failed, stalled or been cancelled */
    CapturedGraph *graph;
    int skip_slot; /* for each Combination */
    int ahead;     /* iterations that the device has run and the method has not yet seen; see recurrence.h */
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

static inline double *work_vector(const Krylov *k, int index) { return k->work + index * k->space->stride; }

static inline Basis work_basis(const Krylov *k, int first, int count)
{
    return (Basis){work_vector(k, first), k->space->stride, count, k->is_complex};
}

static inline size_t scalar_size(const Krylov *k) { return k->is_complex ? sizeof(Number) : sizeof(double); }
static inline double *device_scalar(const Krylov *k, int slot)
{
    return k->space->scalars + (int64_t)slot * (k->is_complex ? 2 : 1);
}

/* Collective. Grows the workspace, if it is too small. */
Status workspace_reserve(Workspace *space, const Distribution *rows, Backend *backend, WorkspaceSize size, Error *err);

/* A solver on vectors of those rows, without its operators. The first `own_vectors` of `space` stay the caller's. */
Krylov krylov_on(const Distribution *rows, Workspace *space, int own_vectors, const KrylovOptions *options);

/* One run of the method, from k->r and k->r_norm. */
StopReason krylov_run(Krylov *k);

/* r = scale * (b - a x), with its square in SCALAR_NORM. */
void krylov_residual(Krylov *k, LinearOperator a, double *r);

/* z = inv(M) v, then w = A z; or the same by Eisenstat's trick. */
void krylov_apply(Krylov *k, const double *v, double *z, double *w);

/* With the dot products summed over all ranks; their slots must be consecutive. krylov_dot conjugates y. */
void krylov_combine(Krylov *k, const Combination *combination);
void krylov_dot(Krylov *k, const double *x, const double *y, int slot);
void krylov_sum_over_ranks(Krylov *k, int first, int count);

/* This rank's part of a vector. `from` may be in host memory. */
static inline void krylov_copy(const Krylov *k, double *to, const double *from)
{
    k->backend->ops->copy(k->backend, to, from, (size_t)k->n * sizeof *to);
}

/* Sets scalars on the device. */
void krylov_write(Krylov *k, int first, int count, const Number *values);

/* Synchronises. The result is indexed by slot, and valid for those below `end` that were summed. */
const Number *krylov_read(Krylov *k, int end);

/* The same for the square of a norm in one slot: its root. */
double krylov_norm(Krylov *k, int slot);

/* Synchronises. The largest magnitude on any rank. */
double krylov_largest(const Krylov *k, const double *vector);

/* Removes from w its components along an orthonormal basis. They go to the slots after `slot`, which gets this rank's
 * part of the square of what is left. */
void krylov_orthogonalise(Krylov *k, const Basis *basis, double *w, int slot);

/* Collective. Whether sums and halos are ordered on the stream until the next read; see stream_comm.h. */
bool krylov_begin_section(Krylov *k);

/* Synchronises. This rank's scalars below `end`, also those that were not summed. */
Number *krylov_fetch(Krylov *k, int end);

/* Whether this rank has failed, stalled or been cancelled. */
bool krylov_must_stop(const Krylov *k);

/* Counts an iteration that ended with this residual norm. If false, return k->why. Where the norm meets k->target, `r`
 * must hold the residual itself. */
bool krylov_continue(Krylov *k, double residual_norm, const double *r);

#endif
