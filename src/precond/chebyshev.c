/* Chebyshev iteration on inv(D) A z = inv(D) r from z = 0, where D is A's diagonal. It needs SpMVs but no dot products,
 * and is a fixed polynomial, which is symmetric where A is. */
#include "src/precond/precond.h"

#include "kernels/arithmetic.h"
#include "src/base/stream_comm.h"

#include <math.h>

enum { POWER_STEPS = 30 };
enum { ONE, SQUARE, SCALARS };

/* The power method approaches the largest eigenvalue from below. */
static const double MARGIN = 1.1;

typedef struct {
    Arena arena;
    Precond *jacobi;
    double *scalars, *residual, *correction, *other;
    double largest;
} Chebyshev;

static Coefficient times(double factor) { return (Coefficient){factor, ONE, ONE, ONE, ONE}; }

static void combine(const Precond *pc, const Combination *combination)
{
    const Chebyshev *c = pc->state;
    pc->a->backend->ops->combine(pc->a->backend, scalar_rows(pc->a->rows), combination, c->scalars);
}

/* SpMV changes only the matrix's buffers. */
static Matrix *matrix_of(const Precond *pc) { return (Matrix *)pc->a; }

static Status analyse(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const int64_t n = scalar_rows(pc->a->rows);
    Chebyshev *c = pc->state = arena_object(pc->a->backend, sizeof *c);
    TRY(team_check(pc->a->team, pc->a->backend, err));
    c->scalars = arena_upload(&c->arena, (const double[SCALARS]){[ONE] = 1}, SCALARS, sizeof(double));
    c->residual = DEVICE_ARRAY(&c->arena, double, n);
    c->correction = DEVICE_ARRAY(&c->arena, double, n);
    c->other = DEVICE_ARRAY(&c->arena, double, n);
    TRY(team_check(pc->a->team, pc->a->backend, err));
    TRY(matrix_prepare(matrix_of(pc), pc->options.kernels, err));
    TRY(precond_add_fixed_child(pc, PRECOND_INDEX(precond_jacobi), pc->a, &c->jacobi, err));
done:
    return rc;
}

/* Collective. */
static double norm_of(const Precond *pc, const double *vector)
{
    const Chebyshev *c = pc->state;
    Backend *backend = pc->a->backend;
    double square = 0;
    combine(pc, &(Combination){.terms = {{vector, times(1)}}, .dots = {{SQUARE, NULL}}});
    backend->ops->copy(backend, &square, c->scalars + SQUARE, sizeof square);
    backend->ops->wait(backend);
    MPI_Allreduce(MPI_IN_PLACE, &square, 1, MPI_DOUBLE, MPI_SUM, pc->a->team->comm);
    return sqrt(square);
}

/* The start depends on the rows' numbers alone, so that any number of ranks finds the same bound. */
static Status bound_spectrum(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    Chebyshev *c = pc->state;
    const Distribution *d = pc->a->rows;
    Backend *backend = pc->a->backend;
    Arena scratch = arena_on(backend);
    double *start = HOST_ARRAY(&scratch, double, scalar_rows(d));
    TRY(team_check(d->team, backend, err));
    for (int64_t i = 0; i < scalar_rows(d); i++)
        start[i] = (double)(int64_t)scrambled(client_row(d, i) - d->index_base) * 0x1p-63;
    backend->ops->copy(backend, c->correction, start, (size_t)scalar_rows(d) * sizeof *start);
    double norm = norm_of(pc, c->correction);
    for (int step = 0; step < POWER_STEPS && isnormal(norm) && team_not_cancelled(d->team, step); step++) {
        combine(pc, &(Combination){.out = c->other, .terms = {{c->correction, times(1 / norm)}}});
        matrix_apply(matrix_of(pc), pc->options.kernels, c->other, c->residual);
        precond_apply(c->jacobi, c->residual, c->correction);
        norm = norm_of(pc, c->correction);
    }
    TRY(team_check(d->team, backend, err));
    if (!isfinite(norm))
        TRY(fail(err, STATUS_PRECONDITIONER, "chebyshev: the matrix, divided by its diagonal, overflows"));
    /* The eigenvalues' mean is 1. */
    c->largest = MARGIN * fmax(norm, 1);
done:
    arena_free(&scratch);
    return rc;
}

static Status setup(Precond *pc, Error *err)
{
    const Chebyshev *c = pc->state;
    const Status rc = precond_setup(c->jacobi, err);
    if (rc != STATUS_OK)
        return rc;
    pc->fp32 = c->jacobi->fp32;
    pc->bytes = pc->options.degree * c->jacobi->bytes;
    return bound_spectrum(pc, err);
}

/* In a section, some ranks may replay a graph while others run this code, so the hosts must not wait for each other. */
static bool goes_on(const Team *team, int step) { return in_stream_section(team) || team_not_cancelled(team, step); }

static void apply(Precond *pc, const double *r, double *z)
{
    const Chebyshev *c = pc->state;
    const int degree = pc->options.degree;
    /* Aiming lower would lift the smallest eigenvalues little more, and let others come near zero. */
    const double smallest = c->largest / (2.0 * degree * degree);
    const double centre = (c->largest + smallest) / 2, radius = (c->largest - smallest) / 2;
    /* The iterates take turns in two vectors, and the last is in z. */
    double *now = degree % 2 ? z : c->other, *before = degree % 2 ? c->other : z, rho = radius / centre;
    precond_apply(c->jacobi, r, c->correction);
    combine(pc, &(Combination){.out = now, .terms = {{c->correction, times(1 / centre)}}});
    for (int step = 1; step < degree && goes_on(pc->a->team, step); step++) {
        const double next_rho = 1 / (2 * centre / radius - rho), momentum = rho * next_rho;
        matrix_apply(matrix_of(pc), pc->options.kernels, now, c->residual);
        combine(pc, &(Combination){.out = c->residual, .terms = {{r, times(1)}, {c->residual, times(-1)}}});
        precond_apply(c->jacobi, c->residual, c->correction);
        combine(pc, &(Combination){.out = before,
                                   .terms = {{now, times(1 + momentum)},
                                             {c->correction, times(2 * next_rho / radius)},
                                             {step > 1 ? before : NULL, times(-momentum)}}});
        double *const next = before;
        before = now;
        now = next;
        rho = next_rho;
    }
}

static void release(Precond *pc)
{
    Chebyshev *c = pc->state;
    arena_free(&c->arena);
}

const PrecondOps precond_chebyshev = {.flags = PC_DIAGONAL_SUFFICES | PC_NO_SHIFT,
                                      .analyse = analyse,
                                      .setup = setup,
                                      .apply = apply,
                                      .release = release};
