/* One cycle of GMRES, preconditioned from the right: Arnoldi with classical Gram-Schmidt. The flexible form keeps every
 * preconditioned vector. */
#include "kernels/residual.h"
#include "src/krylov/lookahead.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* An Arnoldi step leaves a record of scalars: the square of what is left of w, and then the components removed. The
 * first record begins at W_W. */
enum { INVERSE_NORM = FIRST_SCALAR, W_W, WEIGHTS };

/* Classical Gram-Schmidt runs again when it leaves less than this share of a vector. */
static const double REORTHOGONALISE_BELOW = 1e-3;

/* The Hessenberg least-squares problem, kept triangular by Givens rotations. */
typedef struct {
    int capacity;
    Number *triangle; /* by columns of capacity + 1 */
    Number *cosine, *sine, *rhs, *spare;
} LeastSquares;

static int cycle_length(const KrylovOptions *options)
{
    return options->max_iter ? MIN(options->max_iter, restart_of(options)) : restart_of(options);
}

static WorkspaceSize size_plain(const KrylovOptions *options)
{
    const int m = cycle_length(options);
    const int records = MAX(1, MIN(options->check_interval, m));
    return (WorkspaceSize){.vectors = m + 2, .scalars = 1 + records * (m + 2), .host_numbers = (m + 1) * (m + 4)};
}

static WorkspaceSize size_flexible(const KrylovOptions *options)
{
    WorkspaceSize size = size_plain(options);
    size.vectors += cycle_length(options) - 1;
    return size;
}

static Number *column_of(const LeastSquares *problem, int j)
{
    return problem->triangle + (int64_t)j * (problem->capacity + 1);
}

/* Makes w, which is work vector j + 1, orthogonal to those before it. */
static void orthogonalise(Krylov *k, int j, int slot)
{
    const Basis basis = work_basis(k, 0, j + 1);
    krylov_orthogonalise(k, &basis, work_vector(k, j + 1), slot);
    krylov_sum_over_ranks(k, slot, 1);
}

/* Adds the record of step j to its column h. Returns the share of w that is left. */
static double add_record(const Number *record, int j, Number *h)
{
    const double left = creal(record[0]);
    double removed = 0;
    for (int i = 0; i <= j; i++) {
        h[i] += record[1 + i];
        removed += creal(conj(record[1 + i]) * record[1 + i]);
    }
    h[j + 1] = sqrt(left);
    return sqrt(left / (left + removed));
}

typedef struct {
    Krylov *krylov;
    bool is_flexible;
    Lookahead lookahead;
    int first, end; /* the steps whose records the host has. Each but the last has had its w normalised */
} Arnoldi;

static int record_slot(const Arnoldi *arnoldi, int j) { return W_W + (j - arnoldi->first) * (arnoldi->end + 1); }

/* Runs `count` steps from step `first` on, whose vector is factor * next, and synchronises once. */
static void run_steps(Arnoldi *arnoldi, int first, int count, const double *next, double factor)
{
    Krylov *k = arnoldi->krylov;
    const int m = cycle_length(k->options);
    Coefficient to_unit = TIMES(factor);
    arnoldi->first = first;
    arnoldi->end = first + count;
    krylov_begin_section(k);
    for (int j = first; j < arnoldi->end; j++) {
        double *v = work_vector(k, j);
        if (j > first) {
            RESIDUAL_STEP(
                k->backend, inverse_root, 1,
                &(InverseRoot){device_scalar(k, record_slot(arnoldi, j - 1)), device_scalar(k, INVERSE_NORM)});
            to_unit = (Coefficient)RATIO(1, INVERSE_NORM, SCALAR_ONE);
        }
        krylov_combine(k, &(Combination){.out = v, .terms = {{j > first ? v : next, to_unit}}});
        krylov_apply(k, v, work_vector(k, m + 1 + (arnoldi->is_flexible ? j : 0)), work_vector(k, j + 1));
        orthogonalise(k, j, record_slot(arnoldi, j));
    }
    krylov_read(k, record_slot(arnoldi, arnoldi->end));
}

/* Column j of the Hessenberg matrix. Its step begins with next / norm. */
static void next_column(Arnoldi *arnoldi, int j, const double *next, double norm, Number *h)
{
    Krylov *k = arnoldi->krylov;
    if (j == arnoldi->end)
        run_steps(arnoldi, j, lookahead_next(&arnoldi->lookahead, k, cycle_length(k->options) - j), next, 1 / norm);
    memset(h, 0, (size_t)(j + 2) * sizeof *h);
    if (!(add_record(k->space->known + record_slot(arnoldi, j), j, h) < REORTHOGONALISE_BELOW))
        return;
    if (j + 1 < arnoldi->end) { /* the later steps have built on this w, so they are dropped */
        run_steps(arnoldi, j, 1, work_vector(k, j), 1);
        arnoldi->lookahead.queued = 0;
    }
    orthogonalise(k, j, W_W);
    add_record(krylov_read(k, WEIGHTS + j + 1) + W_W, j, h);
}

/* Takes column j into the triangle. False, with nothing else changed, if it adds no direction. */
static bool rotate(const LeastSquares *problem, int j)
{
    Number *h = column_of(problem, j);
    for (int i = 0; i < j; i++) {
        const Number upper = conj(problem->cosine[i]) * h[i] + conj(problem->sine[i]) * h[i + 1];
        h[i + 1] = problem->cosine[i] * h[i + 1] - problem->sine[i] * h[i];
        h[i] = upper;
    }
    const double length = hypot(cabs(h[j]), cabs(h[j + 1]));
    if (!isnormal(length))
        return false;
    problem->cosine[j] = h[j] / length;
    problem->sine[j] = h[j + 1] / length;
    h[j] = length;
    problem->rhs[j + 1] = -problem->sine[j] * problem->rhs[j];
    problem->rhs[j] *= conj(problem->cosine[j]);
    return true;
}

/* Leaves the weights in `rhs`. False if they are not finite. */
static bool solve_triangle(const LeastSquares *problem, int columns)
{
    for (int j = columns - 1; j >= 0; j--) {
        const Number *h = column_of(problem, j);
        problem->rhs[j] /= creal(h[j]);
        if (!isfinite(cabs(problem->rhs[j])))
            return false;
        for (int i = 0; i < j; i++)
            problem->rhs[i] -= h[i] * problem->rhs[j];
    }
    return true;
}

/* k->r = the sum of weights[i] times basis vector i */
static void combine_basis(Krylov *k, const Basis *basis, const Number *weights)
{
    krylov_write(k, WEIGHTS, basis->count, weights);
    krylov_combine(k, &(Combination){.out = k->r});
    k->backend->ops->multi_axpy(k->backend, k->n, basis, 1, device_scalar(k, WEIGHTS), k->r, device_scalar(k, W_W));
}

/* k->r = V Q^H (0, ..., 0, rhs[columns]), for the rotations Q. The last vector of V still has the norm `last_norm`. */
static void form_residual(Krylov *k, const LeastSquares *problem, int columns, double last_norm)
{
    const Basis basis = work_basis(k, 0, columns + 1);
    Number *weights = problem->spare, upper = problem->rhs[columns];
    for (int i = columns - 1; i >= 0; i--) {
        weights[i + 1] = conj(problem->cosine[i]) * upper;
        upper *= -conj(problem->sine[i]);
    }
    weights[0] = upper;
    weights[columns] = last_norm > 0 ? weights[columns] / last_norm : 0;
    combine_basis(k, &basis, weights);
}

static void correct_x(Krylov *k, const LeastSquares *problem, int columns, bool flexible)
{
    double *z = work_vector(k, problem->capacity + 1);
    const Basis basis = work_basis(k, flexible ? problem->capacity + 1 : 0, columns);
    combine_basis(k, &basis, problem->rhs);
    if (!flexible)
        linear_operator_apply(k->m, k->r, z);
    /* A dot product shows whether the correction is finite. */
    const double *correction = flexible ? k->r : z;
    krylov_dot(k, correction, work_vector(k, 0), W_W);
    if (isfinite(cabs(krylov_read(k, WEIGHTS)[W_W])))
        krylov_combine(k, &(Combination){.out = k->x, .terms = {{k->x, TIMES(1)}, {correction, TIMES(1 / k->scale)}}});
}

static StopReason cycle(Krylov *k, bool flexible)
{
    const int64_t m = cycle_length(k->options);
    Number *dense = k->space->dense;
    const LeastSquares problem = {(int)m,        dense + 4 * (m + 1), dense,
                                  dense + m + 1, dense + 2 * (m + 1), dense + 3 * (m + 1)};
    StopReason why = REASON_MAX_ITERATIONS;
    const double *next = k->r;
    double norm = k->r_norm;
    problem.rhs[0] = norm;
    int columns = 0;
    Arnoldi arnoldi = {k, flexible, .lookahead = lookahead_begin(k)};
    /* A whole cycle has not converged, so the next needs no slow start. */
    if (k->iterations % m == 0)
        arnoldi.lookahead.queued = (int)MIN(k->iterations, m);
    for (bool more = true; more && columns < m;) {
        Number *h = column_of(&problem, columns);
        next_column(&arnoldi, columns, next, norm, h);
        next = work_vector(k, columns + 1);
        norm = creal(h[columns + 1]);
        const bool useful = rotate(&problem, columns);
        columns += useful;
        const double residual_norm = cabs(problem.rhs[columns]);
        lookahead_take(&arnoldi.lookahead, residual_norm);
        if (residual_norm <= k->target)
            form_residual(k, &problem, columns, useful && columns == arnoldi.end ? norm : 1);
        more = krylov_continue(k, residual_norm, k->r) && useful;
        if (!more)
            why = useful ? k->why : isfinite(norm) ? REASON_BREAKDOWN : REASON_NOT_FINITE;
    }
    if (!solve_triangle(&problem, columns))
        return REASON_BREAKDOWN;
    if (columns)
        correct_x(k, &problem, columns, flexible);
    return why;
}

static StopReason run_plain(Krylov *k) { return cycle(k, false); }
static StopReason run_flexible(Krylov *k) { return cycle(k, true); }

const Method method_gmres = {.workspace_size = size_plain, .run = run_plain};
const Method method_fgmres = {.workspace_size = size_flexible, .run = run_flexible, .is_flexible = true};

/* Iterative refinement with the factors of pc=lu. Minimising the residual lets it converge also where they are poor,
 * or leave out the wells. */
const Method method_lu = {.workspace_size = size_flexible, .run = run_flexible, .is_flexible = true};
