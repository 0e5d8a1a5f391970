/* Least squares by TSQR. Each rank factors its rows of a level in panels, whose stacked R factors are the next level.
 * Once each rank has one panel, the next level is gathered on rank `home`. The last level is one panel, which gives R.
 * Of a wide matrix, the adjoint is factored on rank `home`, as one panel. */
#include "src/matrix/dense/factors.h"
#include "src/matrix/dense/parts.h"

#include <sys/param.h>

/* A level has at most 2/5 of the rows of the one before, or is gathered. */
enum { MIN_ASPECT = 4, MAX_LEVELS = 64 };

typedef struct {
    LocalRows factors;
    Dense tau;         /* a column for each panel */
    RowRange triangle; /* this rank's rows of the next level, before that moves */
} QrLevel;

struct Qr {
    Arena arena;       /* the first level, which is as large as the matrix */
    Arena later;       /* all else */
    int32_t height, n; /* of a panel */
    int count;
    QrLevel levels[MAX_LEVELS];
};

static bool is_wide(const DenseMatrix *a) { return a->shape.rows < a->shape.columns; }

static int32_t panel_count(const Qr *qr, Dense a) { return (int32_t)(((int64_t)a.rows + qr->height - 1) / qr->height); }

static Dense panel(const Qr *qr, Dense a, int32_t k)
{
    return dense_rows(a, k * qr->height, MIN(qr->height, a.rows - k * qr->height));
}

static void *tau_of(const QrLevel *level, int32_t k) { return dense_part(level->tau, 0, k, 1, 1).values; }

/* Stacks the first n rows of each panel of `a`, or all where it has fewer, and sends them to the next level. */
static Status pass_tops(DenseWork *w, const Qr *qr, const QrLevel *level, Dense a, Region region, LocalRows next)
{
    const LocalRows tops = local_rows_new(&w->arena, a.type, level->triangle, a.columns);
    for (int32_t k = 0; k < panel_count(qr, a); k++) {
        const int32_t rows = MIN(panel(qr, a, k).rows, qr->n);
        w->ops->convert(w->backend, dense_rows(tops.local, k * qr->n, rows), dense_rows(panel(qr, a, k), 0, rows),
                        region, FORM_PLAIN);
    }
    const Status rc = local_rows_copy(w, next, tops);
    arena_drop(&w->arena, tops.local.values);
    return rc;
}

static void factor_panels(DenseWork *w, Qr *qr, QrLevel *level)
{
    const Dense a = level->factors.local;
    level->tau = dense_new(&qr->later, a.type, qr->n, panel_count(qr, a));
    level->triangle.count = 0;
    for (int32_t k = 0; level->tau.values && k < panel_count(qr, a); k++) {
        w->ops->qr_factor(w->backend, &w->scratch, panel(qr, a, k), tau_of(level, k));
        level->triangle.count += MIN(panel(qr, a, k).rows, qr->n);
    }
    level->triangle.first = team_total_before(w->team, level->triangle.count);
}

static Status factor_levels(DenseWork *w, const DenseMatrix *a, Qr *qr)
{
    Status rc = STATUS_OK;
    for (qr->count = 1;; qr->count++) {
        QrLevel *level = &qr->levels[qr->count - 1], *next = level + 1;
        const int32_t panels = panel_count(qr, level->factors.local);
        factor_panels(w, qr, level);
        TRY(dense_check(w));
        if (team_total(w->team, panels != (w->team->rank == a->shape.home)) == 0)
            break;
        const RowRange at_home = rows_at_home(&a->shape, w->team->rank, team_total(w->team, level->triangle.count));
        const bool moves = team_max(w->team, panels) == 1;
        next->factors = local_rows_new(&qr->later, a->shape.type, moves ? at_home : level->triangle, qr->n);
        TRY(pass_tops(w, qr, level, level->factors.local, REGION_UPPER, next->factors));
    }
done:
    return rc;
}

static Status allocate_qr(DenseWork *w, DenseMatrix *a)
{
    Qr *qr = arena_object(w->backend, sizeof *qr);
    if (qr) {
        const int64_t n = qr->n = (int32_t)MIN(a->shape.rows, a->shape.columns);
        const RowRange adjoint = rows_at_home(&a->shape, w->team->rank, a->shape.columns);
        qr->height = is_wide(a) ? a->shape.columns : MIN(MAX(w->ops->panel_numbers / n, MIN_ASPECT * n), INT32_MAX);
        qr->later = arena_on(w->backend);
        qr->levels->factors =
            local_rows_new(&qr->arena, a->shape.type, is_wide(a) ? adjoint : local_range(a->values), qr->n);
    }
    const Status rc = dense_check(w);
    if (rc == STATUS_OK)
        a->qr = qr;
    else
        qr_destroy(qr);
    return rc;
}

static Status copy_adjoint(DenseWork *w, const DenseMatrix *a, Dense to)
{
    LocalRows whole;
    const Status rc = local_rows_fetch(w, a->values, rows_at_home(&a->shape, w->team->rank, a->shape.rows), &whole);
    if (rc == STATUS_OK)
        w->ops->convert(w->backend, to, whole.local, REGION_ALL, FORM_ADJOINT);
    return rc;
}

static Dense triangle(const Qr *qr) { return dense_rows(qr->levels[qr->count - 1].factors.local, 0, qr->n); }

Status qr_factor(DenseWork *w, DenseMatrix *a, double tolerance)
{
    Status rc;
    if (!a->qr)
        TRY(allocate_qr(w, a));
    Qr *qr = a->qr;
    const LocalRows first = qr->levels->factors;
    arena_free(&qr->later);
    TRY(is_wide(a) ? copy_adjoint(w, a, first.local) : local_rows_copy(w, first, a->values));
    TRY(factor_levels(w, a, qr));
    int32_t found = FACTORS_REGULAR;
    if (w->team->rank == a->shape.home)
        found =
            qr_singular_column(w->backend, &w->scratch, triangle(qr), MAX(a->shape.rows, a->shape.columns), tolerance);
    TRY(check_factors(w, found, "rank-deficient", is_wide(a) ? "row" : "column"));
done:
    return rc;
}

void qr_destroy(Qr *qr)
{
    if (!qr)
        return;
    arena_free(&qr->later);
    arena_free(&qr->arena);
}

/* x = Q [inv(adjoint(R)) b; 0], where x is zero on entry. */
static Status solve_wide(DenseWork *w, const Qr *qr, LocalRows b, LocalRows x)
{
    const LocalRows top = {0, dense_rows(x.local, 0, MIN(qr->n, x.local.rows))};
    const Status rc = local_rows_copy(w, top, b);
    if (rc == STATUS_OK && x.local.rows) {
        w->ops->solve_triangle(w->backend, triangle(qr), REGION_UPPER, FORM_ADJOINT, top.local);
        w->ops->qr_reflect(w->backend, &w->scratch, qr->levels->factors.local, tau_of(qr->levels, 0), FORM_PLAIN,
                           x.local);
    }
    return rc;
}

Status qr_solve(DenseWork *w, const DenseMatrix *a, LocalRows b, LocalRows x)
{
    const Qr *qr = a->qr;
    Status rc = STATUS_OK;
    if (is_wide(a))
        return solve_wide(w, qr, b, x);
    for (const QrLevel *level = qr->levels; level < qr->levels + qr->count; level++) {
        const bool last = level == qr->levels + qr->count - 1;
        for (int32_t k = 0; k < panel_count(qr, b.local); k++)
            w->ops->qr_reflect(w->backend, &w->scratch, panel(qr, level->factors.local, k), tau_of(level, k),
                               FORM_ADJOINT, panel(qr, b.local, k));
        const LocalRows next =
            last ? x : local_rows_new(&w->arena, b.local.type, local_range(level[1].factors), b.local.columns);
        TRY(pass_tops(w, qr, level, b.local, REGION_ALL, next));
        b = next;
    }
    if (x.local.rows)
        w->ops->solve_triangle(w->backend, triangle(qr), REGION_UPPER, FORM_PLAIN, x.local);
done:
    return rc;
}
