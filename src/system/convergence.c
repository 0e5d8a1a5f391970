#include "src/system/convergence.h"

#include "kernels/residual.h"

#include <float.h>

/* Rounding errors below this fraction of the residual hardly affect convergence. */
static const double NEGLIGIBLE = 1e-3;

/* In long rows, the rounding error of A x may exceed eps |A| |x|, but not by this factor. */
static const double ROUNDING_MARGIN = 8;

/* Up to this ratio of the largest row norm to the smallest, one row_factor keeps |D b|^2 in range for every b. */
static const double MAX_SPREAD_FOR_ANY_B = 1e100;

/* A factor on eps for a matrix-free operator: |A| is estimated from its diagonal, and it has no accurate residual. */
static const double MATRIX_FREE_ROUNDING = 16;

/* y = |A| |x| for the whole operator. */
static void abs_operator(Iteration *it, const double *x, double *y)
{
    matrix_abs_apply(it->a, x, y);
    if (it->wells)
        wells_add_abs(it->wells, it->options->transpose, x, y);
}

Status convergence_prepare(Iteration *it, int64_t version, Error *err)
{
    Status rc = STATUS_OK;
    RowNorms *rows = it->row_norms;
    if (rows->is_set && rows->version == version)
        return STATUS_OK;
    rows->is_set = false;
    if (!rows->values) {
        rows->arena = arena_on(it->krylov.backend);
        rows->values = DEVICE_ARRAY(&rows->arena, double, it->krylov.n);
    }
    TRY(team_check(it->a->team, it->krylov.backend, err));
    abs_operator(it, NULL, rows->values);
    rows->largest = krylov_largest(&it->krylov, rows->values);
    RESIDUAL_STEP(it->krylov.backend, scale_rows, (int32_t)it->krylov.n,
                  &(RowScaling){.row_norms = rows->values, .empty_norm = INFINITY, .factor = 1, .out = it->scratch});
    const double largest_inverse = krylov_largest(&it->krylov, it->scratch);
    rows->smallest = largest_inverse > 0 ? 1 / largest_inverse : 1;
    TRY(team_check(it->a->team, it->krylov.backend, err));
    rows->is_set = true;
    rows->version = version;
    rows->conditioning = CONDITIONING_UNKNOWN;
done:
    return rc;
}

/* Both norms of a vector whose square is in SCALAR_NORM, with one wait for the device. Overwrites it->scratch. */
static void read_norms(Iteration *it, const double *vector, double norms[NORM_KINDS])
{
    iteration_scale_rows(it, vector, it->scratch);
    krylov_dot(&it->krylov, it->scratch, it->scratch, SCALAR_SCALED_NORM);
    const Number *s = krylov_read(&it->krylov, FIRST_SCALAR);
    norms[NORM_PLAIN] = sqrt(creal(s[SCALAR_NORM]));
    norms[NORM_SCALED] = sqrt(creal(s[SCALAR_SCALED_NORM]));
}

/* Moves the part of r that lies in the left null space from the norms to it->unreachable. */
static void project_residual(Iteration *it)
{
    ResidualNorm *plain = &it->norms[NORM_PLAIN];
    krylov_orthogonalise(&it->krylov, it->null.left, it->krylov.r, it->null_slot);
    krylov_sum_over_ranks(&it->krylov, it->null_slot, 1);
    const Number *s = krylov_read(&it->krylov, it->null_slot + 1 + it->null.left->count) + it->null_slot;
    for (int v = 1; v <= it->null.left->count; v++)
        it->unreachable = hypot(it->unreachable, cabs(s[v]));
    plain->r = sqrt(creal(s[0]));
    it->norms[NORM_SCALED].r = iteration_scaled_norm(it, it->krylov.r);
    /* If the tolerance can be met, the method gets what is left of it, less a margin for rounding. */
    if (it->unreachable < it->tolerance)
        plain->target *= 0.999 * sqrt(1 - pow(it->unreachable / it->tolerance, 2));
}

/* `norms` are those of it->krylov.r, before the left null space is projected out. */
static void set_norms(Iteration *it, const double norms[NORM_KINDS])
{
    it->norms[NORM_PLAIN].r = it->whole_norm = norms[NORM_PLAIN];
    it->norms[NORM_PLAIN].target = it->tolerance = it->asked.tolerance * it->asked.ratio;
    it->norms[NORM_SCALED].r = norms[NORM_SCALED];
    it->unreachable = 0;
    if (it->null.left)
        project_residual(it);
}

/* Needs |r|^2 in SCALAR_NORM. */
static void read_residual_norms(Iteration *it, double norms[NORM_KINDS])
{
    read_norms(it, it->krylov.r, norms);
    const double ratio = it->options->norm == ONE_NORM ? norms[NORM_PLAIN] / iteration_one_norm(it, it->krylov.r) : 1;
    it->asked.ratio = isnormal(ratio) ? ratio : 1;
}

static void update_norms(Iteration *it)
{
    double norms[NORM_KINDS];
    read_residual_norms(it, norms);
    set_norms(it, norms);
}

static void choose_row_factor(Iteration *it)
{
    const RowNorms *rows = it->row_norms;
    it->row_factor = 1 / power_of_two_inverse(sqrt(rows->smallest) * sqrt(rows->largest));
    if (rows->largest <= MAX_SPREAD_FOR_ANY_B * rows->smallest)
        return;
    it->row_factor = 1;
    iteration_scale_rows(it, it->krylov.r, it->scratch);
    it->row_factor = power_of_two_inverse(krylov_largest(&it->krylov, it->scratch));
}

static void set_targets(Iteration *it)
{
    ResidualNorm *scaled = &it->norms[NORM_SCALED];
    const double relative =
        relative_tolerance(&it->options->solver.krylov.tolerance, it->asked.reference / it->krylov.scale);
    it->asked.tolerance = relative * it->asked.reference;
    scaled->target = SCALED_TOLERANCE_FACTOR * relative * scaled->reference;
}

void convergence_set_tolerance(Iteration *it)
{
    double b[NORM_KINDS];
    choose_row_factor(it);
    read_residual_norms(it, b);
    for (NormKind kind = 0; kind < NORM_KINDS; kind++)
        it->norms[kind] = (ResidualNorm){.b = b[kind], .reference = b[kind]};
    it->asked.reference = b[NORM_PLAIN] / it->asked.ratio;
    set_targets(it);
    set_norms(it, b);
}

/* Each norm keeps b where that is smaller, so that a poor guess cannot loosen the test. */
void convergence_refer_to_residual(Iteration *it)
{
    ResidualNorm *plain = &it->norms[NORM_PLAIN], *scaled = &it->norms[NORM_SCALED];
    if (it->whole_norm == 0)
        return;
    plain->reference = fmin(plain->b, it->whole_norm);
    scaled->reference = fmin(scaled->b, scaled->r);
    it->asked.reference = fmin(it->asked.reference, it->whole_norm / it->asked.ratio);
    set_targets(it);
    plain->target = it->tolerance = it->asked.tolerance * it->asked.ratio;
    if (it->null.left) /* its share of the tolerance has changed */
        convergence_measure(it);
}

void convergence_measure(Iteration *it)
{
    iteration_residual(it);
    update_norms(it);
    it->norms[NORM_PLAIN].rounding = it->norms[NORM_SCALED].rounding = 0;
}

static bool rounding_matters(const Iteration *it, const double rounding[NORM_KINDS], bool strict)
{
    bool matters = false;
    for (NormKind kind = 0; kind < NORM_KINDS; kind++) {
        const ResidualNorm *norm = &it->norms[kind];
        matters |= rounding[kind] > (strict ? NEGLIGIBLE * norm->r : fabs(norm->target - norm->r) / ROUNDING_MARGIN);
    }
    return matters;
}

/* Recomputes r in extended precision, except for the wells' term. */
static void measure_accurately(Iteration *it)
{
    matrix_accurate_residual(it->a, it->b, it->krylov.x, it->krylov.r);
    if (it->wells) {
        krylov_combine(&it->krylov, &(Combination){.out = it->scratch});
        wells_subtract(it->wells, it->options->transpose, it->krylov.x, it->scratch);
    }
    krylov_combine(&it->krylov, &(Combination){.out = it->krylov.r,
                                               .terms = {{it->krylov.r, TIMES(it->krylov.scale)},
                                                         {it->wells ? it->scratch : NULL, TIMES(-it->krylov.scale)}},
                                               .dots = {{SCALAR_NORM, NULL}}});
    update_norms(it);
    /* This residual's own error is eps^2 |A| |x|, which matters once eps |A| |x| > |b|. */
    for (ResidualNorm *norm = it->norms; norm < it->norms + NORM_KINDS; norm++)
        if (norm->rounding > norm->b)
            norm->r = fmax(norm->r, DBL_EPSILON * norm->rounding);
    it->whole_norm = fmax(it->whole_norm, it->norms[NORM_PLAIN].r);
}

void convergence_resolve_rounding(Iteration *it, bool strict)
{
    if (!isfinite(it->norms[NORM_PLAIN].r))
        return;
    /* The errors are about eps |A| |x|, and no row of D |A| |x| exceeds the largest number in x. */
    const double epsilon = DBL_EPSILON * (it->a->matrix_free ? MATRIX_FREE_ROUNDING : 1);
    const double bound =
        epsilon * iteration_root_of_rows(it) * (krylov_largest(&it->krylov, it->krylov.x) * it->krylov.scale);
    if (!rounding_matters(it, (double[]){bound * it->row_norms->largest, bound * it->row_factor}, strict))
        return;
    abs_operator(it, it->krylov.x, it->scratch);
    krylov_combine(&it->krylov, &(Combination){.out = it->scratch,
                                               .terms = {{it->scratch, TIMES(epsilon * it->krylov.scale)}},
                                               .dots = {{SCALAR_NORM, NULL}}});
    double rounding[NORM_KINDS];
    read_norms(it, it->scratch, rounding);
    for (NormKind kind = 0; kind < NORM_KINDS; kind++)
        it->norms[kind].rounding = rounding[kind];
    if (rounding_matters(it, rounding, strict) && !it->a->matrix_free)
        measure_accurately(it);
}

bool meets_tolerance(const Iteration *it)
{
    const ResidualNorm *plain = &it->norms[NORM_PLAIN], *scaled = &it->norms[NORM_SCALED];
    return plain->r <= plain->target && scaled->r <= scaled->target;
}

bool is_converged(const Iteration *it) { return meets_tolerance(it) && it->whole_norm <= it->tolerance; }

bool is_at_rounding_limit(const Iteration *it)
{
    const ResidualNorm *plain = &it->norms[NORM_PLAIN], *scaled = &it->norms[NORM_SCALED];
    return plain->r <= fmax(plain->target, plain->rounding) && scaled->r <= fmax(scaled->target, scaled->rounding) &&
           isfinite(plain->r) && isfinite(scaled->r);
}

/* For a left null vector u, no x makes |D r| smaller than |u' b| / |inv(D) u|. */
bool is_inconsistent(Iteration *it)
{
    const ResidualNorm *plain = &it->norms[NORM_PLAIN], *scaled = &it->norms[NORM_SCALED];
    const Basis *basis = it->null.left;
    if (!basis)
        return false;
    if (it->unreachable > fmax(it->tolerance, plain->rounding))
        return true;
    const double allowed = fmax(scaled->target, scaled->rounding);
    if (it->unreachable / it->row_norms->smallest * it->row_factor <= allowed)
        return false;
    for (int v = 0; v < basis->count; v++) {
        const double *u = basis->first + v * basis->stride;
        krylov_combine(&it->krylov,
                       &(Combination){.terms = {{it->b, TIMES(it->krylov.scale)}}, .dots = {{SCALAR_NORM, u}}});
        const double component = cabs(krylov_read(&it->krylov, FIRST_SCALAR)[SCALAR_NORM]);
        if (component > allowed * iteration_unscaled_norm(it, u))
            return true;
    }
    return false;
}

double residual_merit(const Iteration *it)
{
    const double plain = relative_norm(&it->norms[NORM_PLAIN]), scaled = relative_norm(&it->norms[NORM_SCALED]);
    return isfinite(plain + scaled) ? fmax(plain, scaled / SCALED_TOLERANCE_FACTOR) : INFINITY;
}
