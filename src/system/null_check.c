#include "src/system/null_check.h"

#include <math.h>

/* The limit of |A v| / |A z|, for a null vector v and a random unit vector z. Data rounded to fp32 passes. */
static const double MAX_DEFECT = 1e-6;

typedef struct {
    Iteration *it;
    double scale;   /* brings the operator's products near 1 */
    double typical; /* the norm of such a scaled product with a random unit vector */
} NullTest;

typedef struct {
    int vector; /* the first that fails, or -1 */
    double defect;
} NullTestResult;

/* Leaves the scaled product with the probe in it->b. */
static NullTest null_test_begin(Iteration *it, const double *probe)
{
    linear_operator_apply(iteration_operator(it), probe, it->b);
    const double largest = krylov_largest(&it->krylov, it->b);
    const double scale = largest > 0 ? 1 / largest : 1;
    krylov_combine(&it->krylov,
                   &(Combination){.out = it->b, .terms = {{it->b, TIMES(scale)}}, .dots = {{SCALAR_NORM, NULL}}});
    return (NullTest){it, scale, krylov_norm(&it->krylov, SCALAR_NORM) / iteration_root_of_rows(it)};
}

static NullTestResult test_from_right(const NullTest *setup, const Basis *basis)
{
    Iteration *it = setup->it;
    for (int v = 0; v < basis->count && team_not_cancelled(it->krylov.team, v); v++) {
        linear_operator_apply(iteration_operator(it), basis->first + v * basis->stride, it->krylov.r);
        krylov_combine(&it->krylov,
                       &(Combination){.terms = {{it->krylov.r, TIMES(setup->scale)}}, .dots = {{SCALAR_NORM, NULL}}});
        const double norm = krylov_norm(&it->krylov, SCALAR_NORM);
        if (!(norm <= MAX_DEFECT * setup->typical))
            return (NullTestResult){v, norm / setup->typical};
    }
    return (NullTestResult){-1, 0};
}

/* For a random z, v^H A z is about as large as the norm of A^H v, so this needs no transposed matrix. */
static NullTestResult test_from_left(const NullTest *setup, const Basis *basis)
{
    Iteration *it = setup->it;
    for (int v = 0; v < basis->count && team_not_cancelled(it->krylov.team, v); v++) {
        krylov_dot(&it->krylov, it->b, basis->first + v * basis->stride, SCALAR_NORM);
        const double size = cabs(krylov_read(&it->krylov, FIRST_SCALAR)[SCALAR_NORM]);
        if (!(size <= MAX_DEFECT * setup->typical))
            return (NullTestResult){v, size / setup->typical};
    }
    return (NullTestResult){-1, 0};
}

static Status require(const Iteration *it, const NullSpace *space, bool of_transpose, NullTestResult result, Error *err)
{
    if (result.vector < 0)
        return STATUS_OK;
    char which[40] = "the constant vector";
    if (space->origin[result.vector] != FROM_CONSTANTS)
        snprintf(which, sizeof which, "vector %d", space->origin[result.vector] + it->a->rows->index_base);
    return fail(
        err, STATUS_BAD_INPUT,
        "%s of the declared null space is not a null vector of the %smatrix: its product is %.1e times that of a "
        "random vector, and the limit is %.0e",
        which, of_transpose ? "transposed " : "", result.defect, MAX_DEFECT);
}

/* For a Hermitian or symmetric matrix, the left null space is the right one or its conjugate. NULL if neither is. */
static const Basis *basis_from_other_side(const NullTest *setup, const NullSpace *space,
                                          NullTestResult (*test)(const NullTest *, const Basis *))
{
    if (test(setup, &space->basis).vector < 0)
        return &space->basis;
    return space->basis.is_complex && test(setup, &space->conjugate).vector < 0 ? &space->conjugate : NULL;
}

Status null_check(Iteration *it, NullSpace *const declared[2], NullBases *found, Error *err)
{
    Status rc = STATUS_OK;
    const bool transposed = it->options->transpose;
    const NullSpace *right = declared[transposed], *left = declared[!transposed];
    *found = (NullBases){0};
    if (!right && !left)
        return STATUS_OK;
    const NullTest setup = null_test_begin(it, (right ? right : left)->probe);
    found->right = right ? &right->basis : basis_from_other_side(&setup, left, test_from_right);
    found->left = left ? &left->conjugate : basis_from_other_side(&setup, right, test_from_left);
    if (right)
        rc = require(it, right, transposed, test_from_right(&setup, found->right), err);
    if (left && rc == STATUS_OK)
        rc = require(it, left, !transposed, test_from_left(&setup, found->left), err);
    /* After a failure of the device the result means nothing. */
    const Status device = team_check(it->a->team, it->krylov.backend, err);
    return device == STATUS_OK ? rc : device;
}
