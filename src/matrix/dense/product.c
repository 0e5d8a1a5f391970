/* GEMM and SpMM. They run on the ranks that own A's rows; B and C are redistributed as needed. */
#include "src/matrix/dense/parts.h"

#include <float.h>
#include <math.h>

RowRange product_rows(const DenseWork *w, const DenseMatrix *a, Form form)
{
    return form == FORM_PLAIN ? local_range(a->values) : rows_at_home(&a->shape, w->team->rank, a->shape.columns);
}

/* A^T B = the sum over ranks of A_r^T B_r. Rank `home` gathers the terms as the columns of one matrix, and multiplies
 * that by ones, which sums them in a fixed order. */
static Status add_up_terms(DenseWork *w, const DenseMatrix *a, Form form, Scalar alpha, Dense b, Scalar beta, Dense c)
{
    const DenseShape *shape = &a->shape;
    const int64_t size = (int64_t)shape->columns * b.columns, place = w->team->rank - shape->home;
    if (size * shape->ranks > INT32_MAX)
        return fail(w->err, STATUS_NO_MEMORY, "a transposed product on %d ranks can have at most %d numbers",
                    shape->ranks, INT32_MAX / shape->ranks);
    const RowRange mine = {place * size, place >= 0 && place < shape->ranks ? (int32_t)size : 0};
    const LocalRows term = local_rows_new(&w->arena, b.type, mine, 1);
    double *ones = HOST_ARRAY(&w->arena, double, shape->ranks);
    for (int k = 0; ones && k < shape->ranks; k++)
        ones[k] = 1;
    const Dense weights = dense_new(&w->arena, b.type, shape->ranks, 1);
    void *uploaded = arena_upload(&w->arena, ones, shape->ranks, sizeof *ones);
    w->ops->convert(w->backend, weights, dense_view(uploaded, NUMBERS_FP64, shape->ranks, 1), REGION_ALL, FORM_PLAIN);
    if (b.rows)
        w->ops->multiply(w->backend, (Scalar){1, 0}, a->values.local, form, b, (Scalar){0, 0},
                         dense_view(term.local.values, b.type, shape->columns, b.columns));
    LocalRows terms;
    const Status rc = local_rows_fetch(w, term, rows_at_home(shape, w->team->rank, size * shape->ranks), &terms);
    if (rc == STATUS_OK && c.rows)
        w->ops->multiply(w->backend, alpha, dense_view(terms.local.values, b.type, size, shape->ranks), FORM_PLAIN,
                         weights, beta, dense_view(c.values, c.type, size, 1));
    return rc;
}

Status product_in_place(DenseWork *w, const DenseMatrix *a, Form form, double alpha, LocalRows b, double beta,
                        LocalRows c)
{
    const RowRange all = {0, a->values.local.rows ? a->shape.columns : 0};
    const Scalar times = {alpha, 0}, kept = {beta, 0};
    const Status rc = local_rows_fetch(w, b, form == FORM_PLAIN ? all : local_range(a->values), &b);
    if (rc != STATUS_OK)
        return rc;
    if (a->sparse)
        w->ops->multiply_sparse(w->backend, &w->scratch, times, &a->sparse->rows, b.local, kept, c.local);
    else if (form == FORM_PLAIN || a->shape.ranks == 1)
        w->ops->multiply(w->backend, times, a->values.local, form, b.local, kept, c.local);
    else
        return add_up_terms(w, a, form, times, b.local, kept, c.local);
    return STATUS_OK;
}

/* A bound on every intermediate result, in whatever order the library multiplies. */
static double product_bound(const DenseMatrix *a, const DenseProduct *p, double largest_b, double largest_c)
{
    const double terms = 4 * (double)(p->form == FORM_PLAIN ? a->shape.columns : a->shape.rows);
    return terms * fmax(1, fabs(p->alpha)) * fmax(1, a->largest) * fmax(1, largest_b) + 2 * fabs(p->beta) * largest_c;
}

/* Collective. Whether a resident result can be written in place, with no risk of a partial update. */
static bool may_overwrite(DenseWork *w, const DenseMatrix *a, const DenseProduct *p, double bound)
{
    const DenseMatrix *c = p->result.resident;
    const RowRange has = local_range(c->values), wanted = product_rows(w, a, p->form);
    const bool elsewhere = has.count != wanted.count || (has.count && has.first != wanted.first);
    return team_total(w->team, elsewhere) == 0 && c != a && c != p->b.resident &&
           bound < (numbers_are_fp32(c->shape.type) ? FLT_MAX : DBL_MAX);
}

static Status multiply_into_resident(DenseWork *w, const DenseMatrix *a, const DenseProduct *p, LocalRows b,
                                     double largest_b)
{
    DenseMatrix *c = p->result.resident;
    double largest = product_bound(a, p, largest_b, c->largest);
    Status rc;
    if (may_overwrite(w, a, p, largest)) {
        TRY(product_in_place(w, a, p->form, p->alpha, b, p->beta, c->values));
    } else {
        const LocalRows result =
            local_rows_new(&w->arena, c->shape.type, product_rows(w, a, p->form), c->shape.columns);
        if (p->beta != 0)
            TRY(local_rows_copy(w, result, c->values));
        TRY(product_in_place(w, a, p->form, p->alpha, b, p->beta, result));
        TRY(local_rows_check_result(w, result, "the product", &largest));
        TRY(local_rows_copy(w, c->values, result));
    }
    c->largest = largest;
    c->has_lu = c->has_qr = false;
    rc = dense_check(w);
done:
    return rc;
}

Status dense_multiply(DenseWork *w, const DenseMatrix *a, const DenseProduct *p)
{
    LocalRows b, c;
    double largest;
    Status rc;
    TRY(dense_operand(w, &p->b, a->shape.type, "B", &b, &largest));
    if (p->result.resident)
        return multiply_into_resident(w, a, p, b, largest);
    if (p->beta != 0)
        TRY(dense_operand(w, &p->c, a->shape.type, "C", &c, &largest));
    else
        c = local_rows_new(&w->arena, a->shape.type, p->result.mine, p->result.columns);
    TRY(product_in_place(w, a, p->form, p->alpha, b, p->beta, c));
    if (p->right) {
        const LocalRows inner =
            local_rows_new(&w->arena, a->shape.type, local_range(p->right->values), b.local.columns);
        TRY(product_in_place(w, p->right, FORM_PLAIN, 1, b, 0, inner));
        TRY(product_in_place(w, p->left, FORM_PLAIN, p->alpha, inner, 1, c));
    }
    TRY(local_rows_check_result(w, c, "the product", &largest));
    TRY(local_rows_export(w, c, p->result.values, p->result.row_major));
done:
    return rc;
}
