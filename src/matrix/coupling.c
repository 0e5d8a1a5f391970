/* The strength of block (i, j) is min(1, |(inv(A_ii) A_ij)_uu|), whatever the units of equations and unknowns. u is the
 * unknown whose couplings come closest to cancelling the diagonal, such as a reservoir's pressure: cutting those costs
 * the most iterations. */
#include "src/matrix/coupling.h"

#include "kernels/arithmetic.h"

#include <string.h>

typedef struct {
    int n, unknown;
    const double *values;
    double *inverse;  /* of each diagonal block; zero where there is none */
    double *followed; /* for each row and unknown, the sum of its couplings */
    float *strength;
} Couplings;

static double coupling(const Couplings *c, int64_t block, int64_t row, int unknown)
{
    const int64_t area = (int64_t)c->n * c->n;
    return own_coupling(c->n, c->inverse + row * area, c->values + block * area, unknown, false);
}

static void invert_diagonal(void *context, int32_t block, int32_t row, int32_t column)
{
    const Couplings *c = context;
    const int64_t area = (int64_t)c->n * c->n;
    double scale[MAX_BLOCK], *inverse = c->inverse + row * area;
    int pivot[MAX_BLOCK];
    if (row == column && !block_invert(c->n, c->values + block * area, inverse, scale, pivot))
        memset(inverse, 0, (size_t)area * sizeof *inverse);
}

static void add_couplings(void *context, int32_t block, int32_t row, int32_t column)
{
    const Couplings *c = context;
    for (int unknown = 0; row != column && unknown < c->n; unknown++)
        c->followed[(int64_t)row * c->n + unknown] -= coupling(c, block, row, unknown);
}

static void store_strength(void *context, int32_t block, int32_t row, int32_t column)
{
    const Couplings *c = context;
    c->strength[block] = row == column ? 0 : (float)fmin(1, fabs(coupling(c, block, row, c->unknown)));
}

static int most_coupled_unknown(const Matrix *a, const Couplings *c)
{
    double distance[MAX_BLOCK] = {0};
    for (int64_t i = 0; i < scalar_rows(a->rows); i++)
        distance[i % c->n] += fmin(1, fabs(1 - c->followed[i]));
    MPI_Allreduce(MPI_IN_PLACE, distance, c->n, MPI_DOUBLE, MPI_SUM, a->team->comm);
    int best = 0;
    for (int unknown = 1; unknown < c->n; unknown++)
        best = distance[unknown] < distance[best] ? unknown : best;
    return best;
}

Status coupling_strengths(const Matrix *a, Arena *arena, float **strength, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    Couplings c = {.n = a->rows->block_size, .values = matrix_host_values(a, &scratch)};
    c.inverse = HOST_ARRAY(&scratch, double, scalar_rows(a->rows) * c.n);
    c.followed = HOST_ARRAY(&scratch, double, scalar_rows(a->rows));
    c.strength = *strength = HOST_ARRAY(arena, float, a->local.blocks);
    TRY(team_check(a->team, a->backend, err));
    matrix_visit(a, invert_diagonal, &c);
    matrix_visit(a, add_couplings, &c);
    c.unknown = most_coupled_unknown(a, &c);
    matrix_visit(a, store_strength, &c);
done:
    arena_free(&scratch);
    return rc;
}
