/* A small pivot does not prove rank deficiency, nor does that always leave one. So the tests look for a null vector by
 * inverse iteration, at the cost of a few triangular solves. */
#include "src/matrix/dense/factors.h"

#include "kernels/dense_arithmetic.h"
#include "src/matrix/distribution.h"

/* One step from a random vector underestimates the growth by this factor with a probability of about 1 / this. */
static const double GROWTH_MARGIN = 1e5;

/* With a margin, for the errors that a matrix brings with it. fp32 has fewer digits to spare. */
static const double FP32_ROUNDING = 2 * FLT_EPSILON, FP64_ROUNDING = 4 * DBL_EPSILON;

typedef struct {
    Backend *backend;
    const DenseOps *ops;
    Scratch *scratch;
    Dense factors; /* the leading submatrix under test */
    double noise;  /* the relative error in a number */
    double unit;   /* scales the vectors, against overflow and underflow */
    Dense on_host, on_device;
    double *column_norms, *right, *left, *lower, *upper;
} InverseIteration;

static void take_norms(const InverseIteration *p, Region region, bool of_rows, const double *weights, double *norms)
{
    p->ops->norms(p->backend, p->scratch, p->factors, region, of_rows, weights, norms);
}

/* Solves for the host's vector, in place, with U or with L U. Gives the result's magnitudes. */
static void solve(const InverseIteration *p, bool with_lower, Form form, double *magnitudes)
{
    const int32_t n = p->factors.rows;
    const Dense host = dense_rows(p->on_host, 0, n), device = dense_rows(p->on_device, 0, n);
    p->ops->transfer(p->backend, device, host);
    if (with_lower && form == FORM_PLAIN)
        p->ops->solve_triangle(p->backend, p->factors, REGION_UNIT_LOWER, form, device);
    p->ops->solve_triangle(p->backend, p->factors, REGION_UPPER, form, device);
    if (with_lower && form != FORM_PLAIN)
        p->ops->solve_triangle(p->backend, p->factors, REGION_UNIT_LOWER, form, device);
    p->ops->transfer(p->backend, host, device);
    p->backend->ops->wait(p->backend);
    for (int32_t k = 0; k < n; k++) {
        const Scalar value = scalar_at(host.values, host.type, k);
        magnitudes[k] = hypot(value.re, value.im);
    }
}

static double norm_of_product(const double *x, const double *y, int32_t n)
{
    Squares sum = {0};
    for (int32_t k = 0; k < n; k++)
        add_square(&sum, x[k] * (y ? y[k] : 1));
    return root_of_squares(sum);
}

/* Inverse iteration: v = inv(U) x or inv(L U) x, for random x with |x_k| ~ sizes[k], or 1. Returns |C v|, where C =
 * diag(column_norms). `right` gets |v_k|. */
static double step_right(const InverseIteration *p, bool with_lower, const double *sizes)
{
    for (int32_t k = 0; k < p->factors.rows; k++) {
        const double random = (double)(scrambled(k) >> 11) * 0x1p-53;
        const double value = (random < 0.5 ? random - 1.5 : random + 0.5) * (sizes ? sizes[k] : 1) * p->unit;
        store_scalar(p->on_host.values, p->on_host.type, k, (Scalar){value, 0});
    }
    solve(p, with_lower, FORM_PLAIN, p->right);
    return norm_of_product(p->column_norms, p->right, p->factors.rows);
}

/* Its adjoint step, u = inv(U)^H C^2 v / |C v|, or the same with L U. `left` gets |u_k|. */
static void step_left(const InverseIteration *p, bool with_lower, double length)
{
    for (int32_t k = 0; k < p->factors.rows; k++) {
        const Scalar v = scalar_at(p->on_host.values, p->on_host.type, k);
        const double norm = p->column_norms[k], size = norm / p->unit;
        store_scalar(p->on_host.values, p->on_host.type, k,
                     (Scalar){v.re * norm / length * size, v.im * norm / length * size});
    }
    solve(p, with_lower, FORM_ADJOINT, p->left);
    for (int32_t k = 0; k < p->factors.rows; k++)
        p->left[k] *= p->unit;
}

/* With the columns scaled to norm 1, sigma_min <= 1 / |u|. */
static bool qr_is_singular(const InverseIteration *p)
{
    step_left(p, false, step_right(p, false, NULL));
    return !(p->noise * norm_of_product(p->left, NULL, p->factors.rows) < 1);
}

/* u^H L U v = 1 for the left and right vectors. The matrix counts as singular if rounding could cancel that:
 *     noise * sqrt(sum over i, k, j of |u_i L_ik U_kj v_j|^2) >= 1,
 * which is invariant under scaling of rows and columns. */
static bool lu_is_singular(const InverseIteration *p)
{
    const int32_t n = p->factors.rows;
    if (GROWTH_MARGIN * p->noise * step_right(p, false, NULL) < p->unit)
        return false;
    for (int32_t k = 0; k < n; k++)
        p->right[k] = 1 / fmax(p->column_norms[k], DBL_MIN);
    take_norms(p, REGION_UPPER, true, p->right, p->upper);
    take_norms(p, REGION_UNIT_LOWER, true, p->upper, p->lower);
    const double length = step_right(p, true, p->lower);
    step_left(p, true, length);
    for (int32_t k = 0; k < n; k++)
        p->right[k] /= length;
    take_norms(p, REGION_UNIT_LOWER, false, p->left, p->lower);
    take_norms(p, REGION_UPPER, true, p->right, p->upper);
    return !(p->noise * norm_of_product(p->lower, p->upper, n) < 1);
}

/* By bisection, how many of the first `count` columns, which have nonzero pivots, are independent. */
static int32_t count_regular(InverseIteration *p, int32_t count, bool (*is_singular)(const InverseIteration *))
{
    const Dense whole = p->factors;
    double least = DBL_MAX, most = 0;
    for (int32_t k = 0; k < count; k++) {
        least = fmin(least, p->column_norms[k]);
        most = fmax(most, p->column_norms[k]);
    }
    p->unit = sqrt(sqrt(least) * sqrt(most));
    int32_t regular = 0, singular = count + 1;
    for (int32_t size = count; size > regular; size = regular + (singular - regular) / 2) {
        p->factors = dense_part(whole, 0, 0, size, size);
        *(is_singular(p) ? &singular : &regular) = size;
    }
    return regular;
}

static int32_t search(InverseIteration *p, bool (*is_singular)(const InverseIteration *))
{
    const int32_t n = p->factors.rows;
    const Dense diagonal = {p->factors.values, p->factors.type, 1, n, p->factors.stride + 1};
    double *pivots = p->left;
    take_norms(p, REGION_UPPER, false, NULL, p->column_norms);
    p->ops->norms(p->backend, p->scratch, diagonal, REGION_ALL, false, NULL, pivots);
    int32_t count = 0;
    for (; count < n && pivots[count] != 0; count++)
        if (!isfinite(p->column_norms[count]))
            return FACTORS_OVERFLOWED;
    if (p->noise > 0)
        count = count_regular(p, count, is_singular);
    return count < n ? count : FACTORS_REGULAR;
}

static int32_t singular_column(Backend *backend, Scratch *scratch, Dense factors, double roundings,
                               bool (*is_singular)(const InverseIteration *))
{
    const int32_t n = factors.rows;
    Arena arena = arena_on(backend);
    InverseIteration probe = {.backend = backend,
                              .ops = dense_ops(backend),
                              .scratch = scratch,
                              .factors = factors,
                              .noise = roundings * (numbers_are_fp32(factors.type) ? FP32_ROUNDING : FP64_ROUNDING),
                              .on_host =
                                  dense_view(arena_host(&arena, n, number_bytes(factors.type)), factors.type, n, 1),
                              .on_device = dense_new(&arena, factors.type, n, 1),
                              .column_norms = HOST_ARRAY(&arena, double, n),
                              .right = HOST_ARRAY(&arena, double, n),
                              .left = HOST_ARRAY(&arena, double, n),
                              .lower = HOST_ARRAY(&arena, double, n),
                              .upper = HOST_ARRAY(&arena, double, n)};
    const int32_t column = backend->failure == BACKEND_OK ? search(&probe, is_singular) : FACTORS_REGULAR;
    arena_free(&arena);
    return column;
}

int32_t lu_singular_column(Backend *backend, Scratch *scratch, Dense lu, double tolerance)
{
    return singular_column(backend, scratch, lu, 4 * tolerance, lu_is_singular);
}

int32_t qr_singular_column(Backend *backend, Scratch *scratch, Dense r, int64_t rows, double tolerance)
{
    return singular_column(backend, scratch, r, (8 + sqrt((double)rows)) * tolerance, qr_is_singular);
}
