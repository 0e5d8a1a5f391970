/* The benchmark's baseline: the libraries' calls alone, timed on the device, with the data in place and the workspace
 * allocated beforehand. */
#include "src/matrix/dense/dense.h"

#include <math.h>

enum { RUNS = 4 };

typedef struct {
    DenseWork *w;
    Dense a, copy, b;
    void *extra; /* pivots, or tau */
} BaselineArgs;

static void factor(void *context)
{
    const BaselineArgs *c = context;
    c->w->ops->lu_factor(c->w->backend, &c->w->scratch, c->copy, c->extra);
}

static void multiply(void *context)
{
    const BaselineArgs *c = context;
    c->w->ops->multiply(c->w->backend, (Scalar){1, 0}, c->a, FORM_PLAIN, c->a, (Scalar){0, 0}, c->copy);
}

static void least_squares(void *context)
{
    const BaselineArgs *c = context;
    DenseWork *w = c->w;
    w->ops->qr_factor(w->backend, &w->scratch, c->copy, c->extra);
    w->ops->qr_reflect(w->backend, &w->scratch, c->copy, c->extra, FORM_ADJOINT, c->b);
    w->ops->solve_triangle(w->backend, dense_rows(c->copy, 0, c->a.columns), REGION_UPPER, FORM_PLAIN,
                           dense_rows(c->b, 0, c->a.columns));
}

Status dense_time_libraries(DenseWork *w, const DenseMatrix *matrix, Baseline baseline, double *seconds)
{
    static void (*const bodies[])(void *) = {factor, multiply, least_squares};
    const Dense a = matrix->values.local;
    BaselineArgs calls = {w, a, dense_new(&w->arena, a.type, a.rows, a.columns),
                          dense_new(&w->arena, a.type, a.rows, 1), dense_new(&w->arena, a.type, a.columns, 1).values};
    double best = a.rows ? INFINITY : 0;
    Status rc = dense_check(w);
    for (int run = 0; run < RUNS && rc == STATUS_OK; run++) {
        if (a.rows) {
            w->ops->transfer(w->backend, calls.copy, a);
            w->ops->transfer(w->backend, calls.b, dense_part(a, 0, 0, a.rows, 1));
            best = fmin(best, w->backend->ops->time(w->backend, bodies[baseline], &calls));
        }
        rc = dense_check(w);
    }
    *seconds = team_max(w->team, best);
    arena_free(&w->arena);
    return rc;
}
