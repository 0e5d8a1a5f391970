#include "src/system/convergence.h"

#include "kernels/multigrid.h"

#include <float.h>

/* Rounding errors below this share of a residual hardly slow its fall. */
static const double NEGLIGIBLE = 1e-3;

/* In long rows they may exceed eps |A| |x|, but not by this factor. */
static const double ROUNDING_MARGIN = 8;

/* Up to this spread of the rows' norms, one factor keeps the squares of D b in range for every b. */
static const double MAX_SPREAD_FOR_ANY_B = 1e100;

/* Of a matrix-free operator only the diagonal is known, and its product has no form in extended precision. */
static const double MATRIX_FREE_ROUNDING = 16;

/* y = |A| |x| for the whole operator. */
static void abs_operator(Krylov *k, const double *x, double *y)
{
    matrix_abs_apply(k->a, x, y);
    if (k->wells)
        wells_add_abs(k->wells, k->options->transpose, x, y);
}

Status convergence_prepare(Krylov *k, int64_t version, Error *err)
{
    Status rc = STATUS_OK;
    RowNorms *rows = k->row_norms;
    if (rows->is_set && rows->version == version)
        return STATUS_OK;
    rows->is_set = false;
    if (!rows->values) {
        rows->arena = arena_on(k->backend);
        rows->values = DEVICE_ARRAY(&rows->arena, double, k->n);
    }
    TRY(team_check(k->a->team, k->backend, err));
    abs_operator(k, NULL, rows->values);
    rows->largest = krylov_largest(k, rows->values);
    RESIDUAL_STEP(k->backend, scale_rows, (int32_t)k->n,
                  &(RowScaling){.row_norms = rows->values, .empty_norm = INFINITY, .factor = 1, .out = k->scratch});
    const double largest_inverse = krylov_largest(k, k->scratch);
    rows->smallest = largest_inverse > 0 ? 1 / largest_inverse : 1;
    TRY(team_check(k->a->team, k->backend, err));
    rows->is_set = true;
    rows->version = version;
    rows->conditioning = CONDITIONING_UNKNOWN;
done:
    return rc;
}

/* Both norms of a vector whose square is in SCALAR_NORM, with one wait for the device. Overwrites k->scratch. */
static void read_norms(Krylov *k, const double *vector, double norms[NORM_KINDS])
{
    krylov_scale_rows(k, vector, k->scratch);
    krylov_dot(k, k->scratch, k->scratch, SCALAR_SCALED_NORM);
    const Number *s = krylov_read(k, FIRST_SCALAR);
    norms[NORM_PLAIN] = sqrt(creal(s[SCALAR_NORM]));
    norms[NORM_SCALED] = sqrt(creal(s[SCALAR_SCALED_NORM]));
}

/* Moves the part of r that lies in the left null space from the norms to k->unreachable. */
static void project_residual(Krylov *k)
{
    ResidualNorm *plain = &k->norms[NORM_PLAIN];
    krylov_orthogonalise(k, k->null.left, k->r, k->null_slot);
    krylov_sum_over_ranks(k, k->null_slot, 1);
    const Number *s = krylov_read(k, k->null_slot + 1 + k->null.left->count) + k->null_slot;
    for (int v = 1; v <= k->null.left->count; v++)
        k->unreachable = hypot(k->unreachable, cabs(s[v]));
    plain->r = sqrt(creal(s[0]));
    k->norms[NORM_SCALED].r = krylov_scaled_norm(k, k->r);
    /* If the tolerance can be met, the method gets what is left of it, less a margin for rounding. */
    if (k->unreachable < k->tolerance)
        plain->target *= 0.999 * sqrt(1 - pow(k->unreachable / k->tolerance, 2));
}

/* With the whole residual in k->r. */
static void set_norms(Krylov *k, const double norms[NORM_KINDS])
{
    k->norms[NORM_PLAIN].r = k->whole_norm = norms[NORM_PLAIN];
    k->norms[NORM_PLAIN].target = k->tolerance;
    k->norms[NORM_SCALED].r = norms[NORM_SCALED];
    k->unreachable = 0;
    if (k->null.left)
        project_residual(k);
}

/* The same, with its square in SCALAR_NORM. */
static void take_norms(Krylov *k)
{
    double norms[NORM_KINDS];
    read_norms(k, k->r, norms);
    set_norms(k, norms);
}

static void choose_row_factor(Krylov *k)
{
    const RowNorms *rows = k->row_norms;
    k->row_factor = 1 / power_of_two_inverse(sqrt(rows->smallest) * sqrt(rows->largest));
    if (rows->largest <= MAX_SPREAD_FOR_ANY_B * rows->smallest)
        return;
    k->row_factor = 1;
    krylov_scale_rows(k, k->r, k->scratch);
    k->row_factor = power_of_two_inverse(krylov_largest(k, k->scratch));
}

void convergence_set_tolerance(Krylov *k)
{
    double b[NORM_KINDS];
    choose_row_factor(k);
    read_norms(k, k->r, b);
    const double relative = relative_tolerance(&k->options->tolerance, b[NORM_PLAIN] / k->scale);
    k->tolerance = relative * b[NORM_PLAIN];
    k->norms[NORM_PLAIN] = (ResidualNorm){.b = b[NORM_PLAIN]};
    k->norms[NORM_SCALED] =
        (ResidualNorm){.b = b[NORM_SCALED], .target = SCALED_TOLERANCE_FACTOR * relative * b[NORM_SCALED]};
    set_norms(k, b);
}

void convergence_measure(Krylov *k)
{
    krylov_residual(k, k->r);
    take_norms(k);
    k->norms[NORM_PLAIN].rounding = k->norms[NORM_SCALED].rounding = 0;
}

static bool rounding_matters(const Krylov *k, const double rounding[NORM_KINDS], bool strict)
{
    bool matters = false;
    for (NormKind kind = 0; kind < NORM_KINDS; kind++) {
        const ResidualNorm *norm = &k->norms[kind];
        matters |= rounding[kind] > (strict ? NEGLIGIBLE * norm->r : fabs(norm->target - norm->r) / ROUNDING_MARGIN);
    }
    return matters;
}

/* The wells' term stays in fp64. */
static void measure_accurately(Krylov *k)
{
    matrix_accurate_residual(k->a, k->b, k->x, k->r);
    if (k->wells) {
        krylov_combine(k, &(Combination){.out = k->scratch});
        wells_subtract(k->wells, k->options->transpose, k->x, k->scratch);
    }
    krylov_combine(k,
                   &(Combination){.out = k->r,
                                  .terms = {{k->r, TIMES(k->scale)}, {k->wells ? k->scratch : NULL, TIMES(-k->scale)}},
                                  .dots = {{SCALAR_NORM, NULL}}});
    take_norms(k);
    /* Its own errors are eps times those of fp64, and count once x is so large that they reach the last digit of b. */
    for (ResidualNorm *norm = k->norms; norm < k->norms + NORM_KINDS; norm++)
        if (norm->rounding > norm->b)
            norm->r = fmax(norm->r, DBL_EPSILON * norm->rounding);
    k->whole_norm = fmax(k->whole_norm, k->norms[NORM_PLAIN].r);
}

void convergence_resolve_rounding(Krylov *k, bool strict)
{
    if (!isfinite(k->norms[NORM_PLAIN].r))
        return;
    /* The errors are about eps |A| |x|, and no row of D |A| |x| exceeds the largest number in x. */
    const double epsilon = DBL_EPSILON * (k->a->matrix_free ? MATRIX_FREE_ROUNDING : 1);
    const double bound = epsilon * krylov_root_of_rows(k) * (krylov_largest(k, k->x) * k->scale);
    if (!rounding_matters(k, (double[]){bound * k->row_norms->largest, bound * k->row_factor}, strict))
        return;
    abs_operator(k, k->x, k->scratch);
    krylov_combine(k, &(Combination){.out = k->scratch,
                                     .terms = {{k->scratch, TIMES(epsilon * k->scale)}},
                                     .dots = {{SCALAR_NORM, NULL}}});
    double rounding[NORM_KINDS];
    read_norms(k, k->scratch, rounding);
    for (NormKind kind = 0; kind < NORM_KINDS; kind++)
        k->norms[kind].rounding = rounding[kind];
    if (rounding_matters(k, rounding, strict) && !k->a->matrix_free)
        measure_accurately(k);
}

bool meets_tolerance(const Krylov *k)
{
    const ResidualNorm *plain = &k->norms[NORM_PLAIN], *scaled = &k->norms[NORM_SCALED];
    return plain->r <= plain->target && scaled->r <= scaled->target;
}

bool is_at_rounding_limit(const Krylov *k)
{
    const ResidualNorm *plain = &k->norms[NORM_PLAIN], *scaled = &k->norms[NORM_SCALED];
    return plain->r <= fmax(plain->target, plain->rounding) && scaled->r <= fmax(scaled->target, scaled->rounding) &&
           isfinite(plain->r) && isfinite(scaled->r);
}

/* For a left null vector u, no x makes |D r| smaller than |u' b| / |inv(D) u|. */
bool is_inconsistent(Krylov *k)
{
    const ResidualNorm *plain = &k->norms[NORM_PLAIN], *scaled = &k->norms[NORM_SCALED];
    const Basis *basis = k->null.left;
    if (!basis)
        return false;
    if (k->unreachable > fmax(k->tolerance, plain->rounding))
        return true;
    const double allowed = fmax(scaled->target, scaled->rounding);
    if (k->unreachable / k->row_norms->smallest * k->row_factor <= allowed)
        return false;
    for (int v = 0; v < basis->count; v++) {
        const double *u = basis->first + v * basis->stride;
        krylov_combine(k, &(Combination){.terms = {{k->b, TIMES(k->scale)}}, .dots = {{SCALAR_NORM, u}}});
        const double component = cabs(krylov_read(k, FIRST_SCALAR)[SCALAR_NORM]);
        if (component > allowed * krylov_unscaled_norm(k, u))
            return true;
    }
    return false;
}

double residual_merit(const Krylov *k)
{
    const double plain = relative_norm(&k->norms[NORM_PLAIN]), scaled = relative_norm(&k->norms[NORM_SCALED]);
    return isfinite(plain + scaled) ? fmax(plain, scaled / SCALED_TOLERANCE_FACTOR) : INFINITY;
}
