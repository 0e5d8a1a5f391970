/* LU, and what solves by LU and by QR have in common. */
#include "kernels/dense_arithmetic.h"
#include "src/matrix/dense/factors.h"
#include "src/matrix/dense/parts.h"

#include <float.h>
#include <math.h>

enum { MAX_KEPT_COLUMNS = 16, MAX_REFINEMENTS = 5 };

Status check_factors(DenseWork *w, int32_t found, const char *fault, const char *line)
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

static Status allocate_lu(DenseWork *w, DenseMatrix *a)
{
    const RowRange rows = rows_at_home(&a->shape, w->team->rank, a->shape.rows);
    Lu *lu = arena_object(w->backend, sizeof *lu);
    if (lu) {
        lu->factors = local_rows_new(&lu->arena, a->shape.type, rows, a->shape.columns);
        lu->pivots = DEVICE_ARRAY(&lu->arena, int32_t, rows.count);
        lu->rows = equilibration_create(&lu->arena, a->shape.columns, w->team->rank == a->shape.home);
        for (int side = 0; side < 2; side++)
            lu->weights[side] = HOST_ARRAY(&lu->arena, double, a->shape.columns);
    }
    const Status rc = dense_check(w);
    if (rc == STATUS_OK)
        a->lu = lu;
    else if (lu)
        arena_free(&lu->arena);
    return rc;
}

static void keep_norms(Lu *lu, int32_t n)
{
    const double *row_norms = lu->rows.row_norms, *column_norms = lu->rows.column_norms;
    lu->norm = lu->largest_line = 0;
    for (int32_t k = 0; k < n; k++) {
        lu->norm = hypot(lu->norm, column_norms[k]);
        lu->largest_line = fmax(lu->largest_line, fmax(row_norms[k], column_norms[k]));
        lu->weights[0][k] = 1 / fmax(row_norms[k], DBL_MIN);
        lu->weights[1][k] = 1 / fmax(column_norms[k], DBL_MIN);
    }
}

Status lu_factor(DenseWork *w, DenseMatrix *a, double tolerance)
{
    Status rc;
    if (!a->lu)
        TRY(allocate_lu(w, a));
    Lu *lu = a->lu;
    TRY(local_rows_copy(w, lu->factors, a->values));
    int32_t found = FACTORS_REGULAR;
    if (w->team->rank == a->shape.home) {
        equilibrate(w->backend, &w->scratch, lu->factors.local, &lu->rows);
        w->ops->lu_factor(w->backend, &w->scratch, lu->factors.local, lu->pivots);
        found = lu_singular_column(w->backend, &w->scratch, lu->factors.local, tolerance);
    }
    TRY(check_factors(w, found, "singular", "column"));
    MPI_Bcast(lu->rows.row_norms, a->shape.columns, MPI_DOUBLE, a->shape.home, w->team->comm);
    MPI_Bcast(lu->rows.column_norms, a->shape.columns, MPI_DOUBLE, a->shape.home, w->team->comm);
    keep_norms(lu, a->shape.columns);
    lu->is_tested = tolerance >= 1;
    lu->is_singular = false;
done:
    return rc;
}

/* Swaps the matrix's persistent workspace into the call's context, or back. */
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

/* x = inv(A) x, in that form. With S A = L U, the scaling S comes before L, and after L^T. */
static void lu_solve(DenseWork *w, const Lu *lu, Form form, Dense x)
{
    if (form == FORM_PLAIN)
        equilibration_apply(w->backend, &lu->rows, x);
    w->ops->lu_solve(w->backend, &w->scratch, lu->factors.local, lu->pivots, form, x);
    if (form != FORM_PLAIN)
        equilibration_apply(w->backend, &lu->rows, x);
}

static Status find_residual(DenseWork *w, const DenseMatrix *a, Form form, LocalRows b, LocalRows x, LocalRows residual,
                            double **norms)
{
    double largest;
    Status rc;
    TRY(local_rows_check_result(w, x, "the solution", &largest));
    TRY(local_rows_copy(w, residual, b));
    TRY(product_in_place(w, a, form, -1, x, 1, residual));
    TRY(local_rows_norms(w, residual, NULL, norms));
    for (int32_t column = 0; column < x.local.columns; column++)
        if (!isfinite((*norms)[column]))
            TRY(fail(w->err, STATUS_NOT_FINITE, "column %d of the residual overflows", column + w->index_base));
done:
    return rc;
}

/* x += inv(A) residual. The libraries add only within a product, so each column is multiplied by a 1 x 1 identity. */
static Status refine(const LuSolve *s)
{
    DenseWork *w = s->w;
    const Dense x = s->x.local;
    const LocalRows correction = local_rows_new(&w->arena, x.type, local_range(s->x), x.columns);
    TypedScalar one = typed_scalar(x.type, (Scalar){1, 0});
    const Dense identity = dense_view(arena_upload(&w->arena, &one, 1, sizeof one), x.type, 1, 1);
    const Status rc = local_rows_copy(w, correction, s->residual);
    if (rc != STATUS_OK)
        return rc;
    lu_solve(w, s->a->lu, s->form, correction.local);
    for (int32_t column = 0; x.rows && column < x.columns; column++)
        w->ops->multiply(w->backend, (Scalar){1, 0}, dense_part(correction.local, 0, column, x.rows, 1), FORM_PLAIN,
                         identity, (Scalar){1, 0}, dense_part(x, 0, column, x.rows, 1));
    return dense_check(w);
}

static bool wants_refinement(const LuSolve *s)
{
    bool wants = false;
    for (int32_t column = 0; column < s->x.local.columns; column++)
        wants |= s->norms->verdicts[column] > (s->tolerance->is_named ? DENSE_CONVERGED : DENSE_ROUNDING);
    return wants && !s->a->lu->is_singular;
}

static Status solve_by_lu(LuSolve *s)
{
    Status rc;
    TRY(local_rows_copy(s->w, s->x, s->b));
    lu_solve(s->w, s->a->lu, s->form, s->x.local);
    for (int refinements = 0;; refinements++) {
        TRY(find_residual(s->w, s->a, s->form, s->b, s->x, s->residual, &s->norms->residual));
        TRY(lu_test_convergence(s));
        if (refinements == MAX_REFINEMENTS || !wants_refinement(s))
            break;
        TRY(refine(s));
    }
done:
    return rc;
}

Status dense_solve(DenseWork *w, DenseMatrix *a, DirectMethod method, Form form, const Tolerance *tolerance,
                   const DenseOperand *b_given, const DenseOperand *x_given, DenseNorms *norms)
{
    const NumberType type = a->shape.type;
    const LocalRows x = local_rows_new(&w->arena, type, x_given->mine, x_given->columns);
    const RowRange rows = product_rows(w, a, form);
    void *workspace =
        scratch_reserve(&a->residual, w->backend, (size_t)rows.count * b_given->columns * number_bytes(type));
    const LocalRows residual = {rows.first, dense_view(workspace, type, rows.count, b_given->columns)};
    LocalRows b;
    double largest;
    Status rc;
    norms->verdicts = HOST_ARRAY(&w->arena, DenseVerdict, x_given->columns);
    swap_scratch(w, a);
    TRY(dense_operand(w, b_given, type, "the right-hand side", &b, &largest));
    TRY(local_rows_norms(w, b, NULL, &norms->b));
    if (method == DIRECT_LU) {
        TRY(solve_by_lu(&(LuSolve){.w = w,
                                   .a = a,
                                   .form = form,
                                   .tolerance = tolerance,
                                   .b = b,
                                   .x = x,
                                   .residual = residual,
                                   .norms = norms}));
    } else {
        TRY(local_rows_copy(w, residual, b));
        TRY(qr_solve(w, a, residual, x));
        TRY(find_residual(w, a, form, b, x, residual, &norms->residual));
    }
    TRY(local_rows_export(w, x, x_given->values, x_given->row_major));
done:
    swap_scratch(w, a);
    if (b_given->columns > MAX_KEPT_COLUMNS)
        scratch_free(&a->residual);
    return rc;
}
