/* LU, and what solves by LU and by QR have in common. */
#include "src/matrix/dense/factors.h"
#include "src/matrix/dense/parts.h"

#include <float.h>
#include <math.h>

enum { MOST_KEPT_COLUMNS = 16 };

Status judge_factors(DenseWork *w, int32_t found, const char *fault, const char *line)
{
    Status rc = backend_status(w->backend, w->err);
    if (rc == STATUS_OK && found == FACTORS_OVERFLOWED)
        rc = fail(w->err, STATUS_BAD_INPUT, "the matrix's factors overflow; scale it nearer to 1");
    else if (rc == STATUS_OK && found == 0)
        rc = fail(w->err, STATUS_BAD_INPUT, "the matrix is %s: %s %d is zero", fault, line, w->index_base);
    else if (rc == STATUS_OK && found > 0)
        rc = fail(w->err, STATUS_BAD_INPUT,
                  "the matrix is %s: to within rounding, %s %d is zero or a combination of the %ss before it", fault,
                  line, found + w->index_base, line);
    return team_agree(w->team, rc, w->err);
}

static Status make_room_for_lu(DenseWork *w, DenseMatrix *a)
{
    const Rows rows = rows_at_home(&a->shape, w->team->rank, a->shape.rows);
    Lu *lu = arena_object(w->backend, sizeof *lu);
    if (lu) {
        lu->factors = spread_new(&lu->arena, a->shape.type, rows, a->shape.columns);
        lu->pivots = DEVICE_ARRAY(&lu->arena, int32_t, rows.count);
    }
    const Status rc = dense_check(w);
    if (rc == STATUS_OK)
        a->lu = lu;
    else if (lu)
        arena_free(&lu->arena);
    return rc;
}

Status lu_factor(DenseWork *w, DenseMatrix *a, double tolerance)
{
    Status rc;
    double *norms;
    if (!a->lu)
        TRY(make_room_for_lu(w, a));
    Lu *lu = a->lu;
    TRY(spread_norms(w, a->values, &norms));
    TRY(spread_copy(w, lu->factors, a->values));
    int32_t found = FACTORS_REGULAR;
    if (w->team->rank == a->shape.home)
        w->ops->lu_factor(w->backend, &w->scratch, lu->factors.local, lu->pivots);
    lu->norm = 0;
    for (int32_t column = 0; column < a->shape.columns; column++)
        lu->norm = hypot(lu->norm, norms[column]);
    if (w->team->rank == a->shape.home)
        found = lu_singular_column(w->backend, &w->scratch, lu->factors.local, tolerance);
    TRY(judge_factors(w, found, "singular", "column"));
done:
    return rc;
}

/* Lends the matrix's workspace to the work, or takes it back. */
static void swap_scratch(DenseWork *w, DenseMatrix *a)
{
    const Scratch kept = a->scratch;
    a->scratch = w->scratch;
    w->scratch = kept;
}

Status dense_factor(DenseWork *w, DenseMatrix *a, DirectMethod method, double tolerance)
{
    swap_scratch(w, a);
    const Status rc = method == DIRECT_LU ? lu_factor(w, a, tolerance) : qr_factor(w, a, tolerance);
    swap_scratch(w, a);
    *(method == DIRECT_LU ? &a->has_lu : &a->has_qr) = rc == STATUS_OK;
    return rc;
}

/* Partial pivoting is stable for all but rare matrices, whose factors grow. Their answers must not pass. */
static Status check_stability(DenseWork *w, const DenseMatrix *a, Spread x, const DenseNorms *norms)
{
    const bool fp32 = numbers_are_fp32(a->shape.type);
    const double allowed = 100 * sqrt((double)a->shape.rows) * (fp32 ? FLT_EPSILON : DBL_EPSILON);
    double *x_norms;
    const Status rc = spread_norms(w, x, &x_norms);
    for (int32_t column = 0; rc == STATUS_OK && column < x.local.columns; column++) {
        const double size = a->lu->norm * x_norms[column] + norms->b[column];
        if (norms->residual[column] > allowed * size + (fp32 ? FLT_MIN : DBL_MIN))
            return fail(w->err, STATUS_BAD_INPUT,
                        "LU leaves right-hand side %d a backward error of %.1e: the solution underflows, or the "
                        "factors have grown, which those of least squares cannot",
                        column + w->index_base, norms->residual[column] / size);
    }
    return rc;
}

Status dense_solve(DenseWork *w, DenseMatrix *a, DirectMethod method, Form form, const DenseOperand *b_given,
                   const DenseOperand *x_given, DenseNorms *norms)
{
    const NumberType type = a->shape.type;
    const Spread x = spread_new(&w->arena, type, x_given->mine, x_given->columns);
    const Rows rows = product_rows(w, a, form);
    void *room = scratch_reserve(&a->residual, w->backend, (size_t)rows.count * b_given->columns * number_bytes(type));
    const Spread residual = {rows.first, dense_view(room, type, rows.count, b_given->columns)};
    Spread b;
    double largest;
    Status rc;
    swap_scratch(w, a);
    TRY(dense_operand(w, b_given, type, "the right-hand side", &b, &largest));
    TRY(spread_norms(w, b, &norms->b));
    TRY(spread_copy(w, method == DIRECT_LU ? x : residual, b));
    if (method == DIRECT_LU)
        w->ops->lu_solve(w->backend, &w->scratch, a->lu->factors.local, a->lu->pivots, form, x.local);
    else
        TRY(qr_solve(w, a, residual, x));
    TRY(spread_check_result(w, x, "the solution", &largest));

    TRY(spread_copy(w, residual, b));
    TRY(product_in_place(w, a, form, -1, x, 1, residual));
    TRY(spread_norms(w, residual, &norms->residual));
    for (int32_t column = 0; column < x_given->columns; column++)
        if (!isfinite(norms->residual[column]))
            TRY(fail(w->err, STATUS_BAD_INPUT, "column %d of the residual overflows", column + w->index_base));
    if (method == DIRECT_LU)
        TRY(check_stability(w, a, x, norms));
    TRY(spread_export(w, x, x_given->values, x_given->row_major));
done:
    swap_scratch(w, a);
    if (b_given->columns > MOST_KEPT_COLUMNS)
        scratch_free(&a->residual);
    return rc;
}
