/* The V-cycle. The built-in smoother is Chebyshev's polynomial in inv(D) A, applied root by root as weighted Jacobi
 * sweeps, for a D that keeps the spectral radius at most 1: D_ii = sum_j |a_ij|, or that of block_diagonal.c. */
#include "src/precond/amg/hierarchy.h"
#include "src/precond/amg/level.h"

static int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }

static ScaledCsr scaled_create(Arena *arena, const Csr *m, bool fp32)
{
    return (ScaledCsr){.m = *m,
                       .fp32 = fp32,
                       .values = arena_device_uninit(arena, csr_numbers(m), fp32 ? sizeof(float) : sizeof(double))};
}

void cycle_create(Level *level, int sweeps, bool fp32)
{
    Arena *arena = &level->arena;
    CycleData *c = &level->cycle;
    const int32_t ghosts =
        larger(larger(level->a.halo.ghosts, level->p.halo.ghosts), level->coarser ? level->coarser->r.halo.ghosts : 0);
    const int64_t length = ((int64_t)level->a.m.rows + ghosts) * level->block_size;
    c->a = scaled_create(arena, &level->a.m, fp32);
    if (!is_aggregated(level)) {
        c->a.row_scale = DEVICE_ARRAY(arena, double, length);
        c->a.remainder = fp32 ? DEVICE_ARRAY(arena, float, level->a.m.rows) : NULL;
    }
    c->b = DEVICE_ARRAY(arena, double, length);
    /* A single sweep on the finest level goes straight into the caller's vector. */
    for (int v = 0; v < (level->finer || level->solver || sweeps > 1 ? 2 : 1); v++)
        c->vectors[v] = DEVICE_ARRAY(arena, double, length);
    if (!level->finer)
        return;
    c->p = scaled_create(arena, &level->p.m, fp32);
    c->r = scaled_create(arena, &level->r.m, fp32);
    c->r.row_scale = c->a.row_scale;
    c->r.column_scale = level->finer->cycle.a.row_scale;
}

static void store_blocks(Level *level, const ScaledCsr *out, const double *left, const double *right)
{
    AGGREGATION(level->arena.backend, store_scaled_blocks, csr_scalar_rows(&out->m),
                &(BlockScaling){*out, left, right});
}

static void update_blocks(Level *level)
{
    const double *inverse = level->scaling.args.inverse.values;
    store_blocks(level, &level->cycle.a, inverse, NULL);
    if (!level->finer)
        return;
    store_blocks(level, &level->cycle.p, NULL, NULL);
    store_blocks(level, &level->cycle.r, inverse, level->scaling.finer_diagonal);
}

void cycle_update(Level *level)
{
    if (is_aggregated(level)) {
        update_blocks(level);
        return;
    }
    Backend *backend = level->arena.backend;
    CycleData *c = &level->cycle;
    MULTIGRID(backend, l1_row_norms, c->a.m.rows, &c->a);
    MULTIGRID(backend, store_scaled, c->a.m.rows, &c->a);
    if (!level->finer)
        return;
    halo_fill(&level->r.halo, level->finer->cycle.a.row_scale, c->p.m.rows);
    MULTIGRID(backend, store_scaled, c->p.m.rows, &c->p);
    MULTIGRID(backend, store_scaled, c->r.m.rows, &c->r);
}

/* x = factor * vector. The first sweep from a zero guess is x = weight * b, which the next SpMV absorbs. */
typedef struct {
    double factor, *vector;
} Iterate;

static double *spare_vector(const Level *level, Iterate x)
{
    return level->cycle.vectors[x.vector == level->cycle.vectors[0]];
}

/* out = keep * x + weight * (b - A x) */
static Iterate relax(Level *level, Iterate x, double keep, double weight, double *out)
{
    halo_fill(&level->a.halo, x.vector, level->a.m.rows);
    csr_spmv(level->arena.backend, &level->cycle.a,
             &(SpmvArgs){x.vector, level->cycle.b, keep * x.factor, weight, -weight * x.factor, out});
    return (Iterate){1, out};
}

static Iterate smooth(Level *level, Iterate x, double weight, double *out)
{
    if (!level->solver)
        return relax(level, x, 1, weight, out);
    level_solver_apply(level->solver, relax(level, x, 0, 1, level->solver->r).vector, x.vector, out);
    return (Iterate){1, out};
}

static void restrict_residual(Level *level, Iterate x)
{
    Level *coarser = level->coarser;
    double *residual = relax(level, x, 0, 1, spare_vector(level, x)).vector;
    halo_fill(&coarser->r.halo, residual, level->a.m.rows);
    csr_spmv(level->arena.backend, &coarser->cycle.r, &(SpmvArgs){residual, NULL, 0, 0, 1, coarser->cycle.b});
}

static Iterate add_correction(Level *level, Iterate x, double *correction)
{
    Level *coarser = level->coarser;
    double *out = x.vector == level->cycle.b ? level->cycle.vectors[0] : x.vector;
    halo_fill(&coarser->p.halo, correction, coarser->a.m.rows);
    csr_spmv(level->arena.backend, &coarser->cycle.p, &(SpmvArgs){correction, x.vector, 0, x.factor, 1, out});
    return (Iterate){1, out};
}

/* Returns the result, which is in `out` unless that is NULL. */
static double *v_cycle(const Hierarchy *h, Level *level, double *out)
{
    const int sweeps = h->options.sweeps;
    double *direct = out ? out : level->cycle.vectors[0];
    if (!level->coarser && h->has_coarse_child) {
        level_solver_apply(level->solver, level->cycle.b, NULL, direct);
        return direct;
    }
    if (!level->coarser && h->coarse_solver && coarse_solve(h->coarse_solver, level->cycle.b, direct))
        return direct;
    Iterate x = {h->weights[0], level->cycle.b};
    if (level->solver) {
        x = (Iterate){1, level->cycle.vectors[0]};
        level_solver_apply(level->solver, level->cycle.b, NULL, x.vector);
    }
    for (int s = 1; s < sweeps; s++)
        x = smooth(level, x, h->weights[s], spare_vector(level, x));
    if (level->coarser) {
        restrict_residual(level, x);
        x = add_correction(level, x, v_cycle(h, level->coarser, NULL));
    }
    for (int s = 0; s < sweeps; s++)
        x = smooth(level, x, h->weights[s], out && s == sweeps - 1 ? out : spare_vector(level, x));
    return x.vector;
}

void hierarchy_cycle(Hierarchy *h, const double *r, double *z)
{
    const CycleData *c = &h->finest->cycle;
    if (is_aggregated(h->finest))
        block_diagonal_divide(h->finest, r, c->b);
    else
        MULTIGRID(h->arena.backend, divide, c->a.m.rows, &(Quotient){r, c->a.row_scale, c->b});
    v_cycle(h, h->finest, z);
}
