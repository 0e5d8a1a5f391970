/* The scaling of a level of smoothed aggregation: its diagonal blocks D, times the spectral radius of inv(D) A. The
 * bound that l1 scaling gives is twice too high for elasticity, so the radius is estimated by Lanczos's iteration. */
#include "src/precond/amg/level.h"

#include <math.h>

enum { LANCZOS_STEPS = 10 };

/* The estimate is from below. */
static const double MARGIN = 1.08;

Status block_diagonal_create(Level *level, int sweeps, const double *weights, const int64_t *random_seeds,
                             bool transposed, Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena;
    Scaling *s = &level->scaling;
    const Csr *a = &level->a.m;
    const int64_t n = a->height, columns = n * all_columns(&level->a.columns);
    s->args = (BlockDiagonal){.a = *a,
                              .is_referenced = transposed ? DEVICE_ARRAY(arena, double, columns) : NULL,
                              .scale = DEVICE_UNINIT(arena, double, columns),
                              .entry = DEVICE_UNINIT(arena, double, n * a->rows),
                              .diagonal = DEVICE_UNINIT(arena, double, n *n * a->rows),
                              .inverse = csr_begin_blocks(arena, a->rows, a->height, a->width),
                              .first_weight = weights[0],
                              .last_weight = weights[sweeps - 1],
                              .first = level->a.columns.host.first,
                              .random_seeds = random_seeds,
                              .graph = DEVICE_UNINIT(arena, double, a->nnz)};
    csr_reserve(arena, &s->args.inverse, a->rows);
    AGGREGATION(arena->backend, list_diagonal, a->rows, &s->args);
    for (int v = 0; v < 3; v++)
        s->vectors[v] = DEVICE_ARRAY(arena, double, columns);
    s->scalars = arena_upload(arena, (double[]){1, 0}, 2, sizeof(double));
    if (transposed)
        TRY(halo_reverse(arena, &level->a.halo, a->width, a->rows, &s->to_owners, err));
    if (level->finer) {
        const ColumnMap *fine = &level->r.pieces.columns;
        const int side = level->r.m.width;
        const int64_t length = (int64_t)side * all_columns(fine);
        s->args.restriction = level->r.m;
        s->args.finer_scale = s->finer_scale = DEVICE_UNINIT(arena, double, length);
        s->finer_diagonal = DEVICE_UNINIT(arena, double, length *side);
        TRY(column_map_halo(arena, fine, side * side, &s->finer_diagonal_halo, NULL, err));
    }
    TRY(team_check(level->a.columns.team, arena->backend, err));
    block_diagonal_update(level);
done:
    return rc;
}

void block_diagonal_divide(Level *level, const double *u, double *z)
{
    const Csr *inverse = &level->scaling.args.inverse;
    csr_spmv(level->arena.backend, &(ScaledCsr){.m = *inverse, .values = inverse->values},
             &(SpmvArgs){.x = u, .gamma = 1, .out = z});
}

/* Collective. */
static double dot(Level *level, const double *u, const double *v)
{
    Backend *backend = level->arena.backend;
    double *on_device = level->scaling.scalars + 1, sum = 0;
    backend->ops->multi_dot(backend, csr_scalar_rows(&level->a.m), &(Basis){u, 0, 1, false}, v, on_device);
    backend->ops->copy(backend, &sum, on_device, sizeof sum);
    backend->ops->wait(backend);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, level->a.columns.team->comm);
    return sum;
}

/* Of a symmetric tridiagonal matrix, by bisection; at least 1. beta[k] couples rows k - 1 and k. */
static double largest_eigenvalue(int n, const double *alpha, const double *beta)
{
    double low = 1, high = 1;
    for (int k = 0; k < n; k++)
        high = fmax(high, alpha[k] + (k ? beta[k] : 0) + beta[k + 1]);
    for (int step = 0; step < 40; step++) {
        const double middle = (low + high) / 2;
        double pivot = 1; /* of middle I - T, which is definite above the spectrum */
        for (int k = 0; k < n && pivot > 0; k++)
            pivot = middle - alpha[k] - (k ? beta[k] * beta[k] / pivot : 0);
        *(pivot > 0 ? &high : &low) = middle;
    }
    return high;
}

/* Lanczos's iteration for A inv(D), in the inner product of inv(D), which may be negative definite. Its vector is
 * u / beta. */
static double spectral_radius(Level *level)
{
    Backend *backend = level->arena.backend;
    Scaling *s = &level->scaling;
    const Csr *a = &level->a.m;
    double *u = s->vectors[0], *before = s->vectors[1], *z = s->vectors[2];
    double alpha[LANCZOS_STEPS], beta[LANCZOS_STEPS + 1];
    s->args.noise = u;
    AGGREGATION(backend, make_noise, csr_scalar_rows(a), &s->args);
    block_diagonal_divide(level, u, z);
    const double square = dot(level, u, z), sign = square < 0 ? -1 : 1;
    beta[0] = sqrt(fabs(square));
    int k = 0;
    for (; k < LANCZOS_STEPS && beta[k] > 1e-8; k++) {
        double *next = before;
        halo_fill(&level->a.halo, z, a->rows);
        csr_spmv(backend, &(ScaledCsr){.m = *a, .values = a->values},
                 &(SpmvArgs){
                     .x = z, .b = before, .beta = k ? -beta[k] / beta[k - 1] : 0, .gamma = 1 / beta[k], .out = next});
        alpha[k] = sign * dot(level, next, z) / beta[k];
        const Combination update = {.out = next,
                                    .terms = {{next, {.factor = 1}}, {u, {.factor = -alpha[k] / beta[k]}}}};
        backend->ops->combine(backend, csr_scalar_rows(a), &update, s->scalars);
        block_diagonal_divide(level, next, z);
        beta[k + 1] = sqrt(fabs(dot(level, next, z)));
        if (!isfinite(alpha[k] + beta[k + 1]))
            break;
        before = u;
        u = next;
    }
    /* Rounded, so that back ends and rank counts whose dot products differ in the last bits build the same levels. */
    return ceil(64 * MARGIN * largest_eigenvalue(k, alpha, beta)) / 64;
}

static void mark_referenced(Level *level)
{
    Backend *backend = level->arena.backend;
    Scaling *s = &level->scaling;
    backend->ops->clear(backend, s->args.is_referenced,
                        sizeof(double) * level->a.m.width * all_columns(&level->a.columns));
    AGGREGATION(backend, mark_referenced, csr_scalar_rows(&level->a.m), &s->args);
    halo_add_to_owners(&level->a.halo, &s->to_owners, s->args.is_referenced);
}

static void fetch_from_finer(Level *level, Halo *halo, const double *own, double *with_ghosts)
{
    const int32_t nodes = level->finer->a.m.rows;
    halo->backend->ops->copy(halo->backend, with_ghosts, own, sizeof(double) * halo->block_size * nodes);
    halo_fill(halo, with_ghosts, nodes);
}

void block_diagonal_update(Level *level)
{
    Backend *backend = level->arena.backend;
    Scaling *s = &level->scaling;
    const int32_t nodes = level->a.m.rows, rows = csr_scalar_rows(&level->a.m);
    if (s->args.is_referenced)
        mark_referenced(level);
    if (level->finer) {
        fetch_from_finer(level, &level->r.halo, level->finer->scaling.args.scale, s->finer_scale);
        fetch_from_finer(level, &s->finer_diagonal_halo, level->finer->scaling.args.diagonal, s->finer_diagonal);
    }
    AGGREGATION(backend, find_decoupled, rows, &s->args);
    halo_fill(&level->a.halo, s->args.scale, nodes);
    AGGREGATION(backend, invert_diagonal, nodes, &s->args);
    s->args.radius = spectral_radius(level);
    AGGREGATION(backend, finish_diagonal, rows, &s->args);
}
