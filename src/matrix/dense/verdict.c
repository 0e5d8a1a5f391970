/* The stopping test of src/base/tolerance.h for a solve by dense LU. D has the rows' 2-norms. */
#include "kernels/multigrid.h"
#include "src/matrix/dense/factors.h"
#include "src/matrix/dense/parts.h"

#include <float.h>

/* The rounding errors of row i of A x are about eps sqrt(sum of (a_ij x_j)^2). This is that, with a margin. */
static const double ROUNDING_MARGIN = 4;

static double epsilon_of(const DenseMatrix *a) { return numbers_are_fp32(a->shape.type) ? FLT_EPSILON : DBL_EPSILON; }

/* Whether the residual meets the tolerance even if its norms are off by that many times their rounding errors. */
static bool meets_tolerance(const LuSolve *s, int32_t column, double roundings)
{
    const DenseNorms *norms = s->norms;
    const double relative = relative_tolerance(s->tolerance, norms->b[column]);
    const double error = roundings * epsilon_of(s->a) * s->x_norms[column];
    return norms->residual[column] + error * s->a->lu->largest_line <= relative * norms->b[column] &&
           s->scaled_residual[column] + error <= SCALED_TOLERANCE_FACTOR * relative * s->scaled_b[column];
}

static Status take_norms(LuSolve *s)
{
    DenseWork *w = s->w;
    Status rc;
    TRY(spread_norms(w, s->residual, NULL, &s->norms->residual));
    TRY(spread_norms(w, s->residual, s->a->lu->weights[s->form != FORM_PLAIN], &s->scaled_residual));
done:
    return rc;
}

static bool passes_within_rounding(const LuSolve *s, int32_t column)
{
    return meets_tolerance(s, column, 0) && !meets_tolerance(s, column, ROUNDING_MARGIN);
}

/* At home, where x is. */
static Status recompute_accurately(LuSolve *s)
{
    DenseWork *w = s->w;
    const DenseShape *shape = &s->a->shape;
    const Rows home = rows_at_home(shape, w->team->rank, shape->rows);
    const Spread residual = spread_new(&w->arena, shape->type, home, s->x.local.columns);
    Spread a, b;
    Status rc;
    TRY(spread_borrow(w, s->a->values, home, &a));
    TRY(spread_borrow(w, s->b, home, &b));
    TRY(spread_copy(w, residual, s->residual));
    for (int32_t column = 0; column < s->x.local.columns; column++)
        if (passes_within_rounding(s, column))
            RESIDUAL_STEP(w->backend, dense_residual, home.count,
                          &(DenseResidual){a.local, s->form, dense_part(s->x.local, 0, column, home.count, 1).values,
                                           dense_part(b.local, 0, column, home.count, 1).values,
                                           dense_part(residual.local, 0, column, home.count, 1).values});
    TRY(spread_copy(w, s->residual, residual));
    TRY(take_norms(s));
done:
    return rc;
}

/* The factors were tested when they were made, unless dense.tolerance weakened that test. */
static Status find_whether_singular(LuSolve *s)
{
    DenseWork *w = s->w;
    Lu *lu = s->a->lu;
    if (lu->is_tested)
        return STATUS_OK;
    const bool at_home = w->team->rank == s->a->shape.home;
    lu->is_singular = team_total(
        w->team, at_home && lu_singular_column(w->backend, &w->scratch, lu->factors.local, 1) != FACTORS_REGULAR);
    const Status rc = dense_check(w);
    lu->is_tested = rc == STATUS_OK;
    return rc;
}

/* Partial pivoting is stable for all but rare matrices, whose factors grow. Their answers must not pass. */
static Status check_stability(const LuSolve *s, int32_t column)
{
    const DenseMatrix *a = s->a;
    const double allowed = 100 * sqrt((double)a->shape.rows) * epsilon_of(a);
    const double size = a->lu->norm * s->x_norms[column] + s->norms->b[column], residual = s->norms->residual[column];
    if (residual <= allowed * size + (numbers_are_fp32(a->shape.type) ? FLT_MIN : DBL_MIN))
        return STATUS_OK;
    return fail(s->w->err, STATUS_BAD_INPUT,
                "LU leaves right-hand side %d a backward error of %.1e: the solution underflows, or the "
                "factors have grown, which those of least squares cannot",
                column + s->w->index_base, residual / size);
}

static Status judge_column(LuSolve *s, int32_t column)
{
    DenseVerdict *verdict = &s->norms->verdicts[column];
    Status rc;
    TRY(check_stability(s, column));
    *verdict = DENSE_CONVERGED;
    if (meets_tolerance(s, column, ROUNDING_MARGIN))
        return STATUS_OK;
    TRY(find_whether_singular(s));
    /* The residual of a singular matrix's x may be too large a cancellation even for extended precision. */
    const bool is_singular = s->a->lu->is_singular;
    /* | D |A| |x| | <= sqrt(n) |x| */
    const double limit = ROUNDING_MARGIN * epsilon_of(s->a) * sqrt((double)s->a->shape.rows) * s->x_norms[column];
    const bool is_close = s->scaled_residual[column] < fmin(limit, MAX_ROUNDING_RESIDUAL * s->scaled_b[column]);
    if (!meets_tolerance(s, column, is_singular ? ROUNDING_MARGIN * DBL_EPSILON : 0))
        *verdict = is_close && !is_singular ? DENSE_ROUNDING : DENSE_UNSOLVED;
done:
    return rc;
}

Status lu_judge(LuSolve *s)
{
    DenseWork *w = s->w;
    const double *weights = s->a->lu->weights[s->form != FORM_PLAIN];
    const int32_t columns = s->x.local.columns;
    bool is_doubtful = false;
    Status rc;
    TRY(spread_norms(w, s->x, NULL, &s->x_norms));
    TRY(spread_norms(w, s->b, weights, &s->scaled_b));
    TRY(spread_norms(w, s->residual, weights, &s->scaled_residual));
    for (int32_t column = 0; column < columns; column++)
        is_doubtful |= passes_within_rounding(s, column);
    if (is_doubtful)
        TRY(recompute_accurately(s));
    for (int32_t column = 0; column < columns; column++)
        TRY(judge_column(s, column));
done:
    return rc;
}
