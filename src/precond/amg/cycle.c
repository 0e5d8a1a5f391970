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

static BoundaryRows boundary_create(Arena *arena, const ScaledCsr *m, const Halo *halo, int32_t own_columns)
{
    BoundaryRows b = {.matrix = *m, .own = own_columns};
    if (!halo->ghosts)
        return b;
    b.position = DEVICE_ARRAY(arena, int32_t, (int64_t)m->m.rows + 1);
    MULTIGRID(arena->backend, mark_boundary, m->m.rows, &b);
    b.count = (int32_t)scan_lengths(arena->backend, m->m.rows, b.position);
    b.row = DEVICE_ARRAY(arena, int32_t, b.count);
    b.first_entry = DEVICE_ARRAY(arena, int32_t, b.count);
    MULTIGRID(arena->backend, list_boundary, m->m.rows, &b);
    arena_drop(arena, b.position);
    b.position = NULL;
    return b;
}

void cycle_create(Level *level, int sweeps, bool fp32)
{
    Arena *arena = &level->arena;
    CycleData *c = &level->cycle;
    const int32_t ghosts =
        larger(larger(level->a.halo.ghosts, level->p.halo.ghosts), level->coarser ? level->coarser->r.halo.ghosts : 0);
    const int64_t length = c->length = ((int64_t)level->a.m.rows + ghosts) * level->block_size;
    c->a = scaled_create(arena, &level->a.m, fp32);
    if (!is_aggregated(level)) {
        c->a.row_scale = DEVICE_ARRAY(arena, double, length);
        c->a.remainder = fp32 ? DEVICE_ARRAY(arena, float, level->a.m.rows) : NULL;
    }
    c->a_boundary = boundary_create(arena, &c->a, &level->a.halo, level->a.m.rows);
    c->b.of[0] = DEVICE_ARRAY(arena, double, length);
    /* A single sweep on the finest level goes straight into the caller's vector. */
    for (int v = 0; v < (level->finer || level->solver || sweeps > 1 ? 2 : 1); v++)
        c->vectors[v].of[0] = DEVICE_ARRAY(arena, double, length);
    if (!level->finer)
        return;
    c->p = scaled_create(arena, &level->p.m, fp32);
    c->r = scaled_create(arena, &level->r.m, fp32);
    c->r.row_scale = c->a.row_scale;
    c->r.column_scale = level->finer->cycle.a.row_scale;
    c->p_boundary = boundary_create(arena, &c->p, &level->p.halo, level->a.m.rows);
    c->r_boundary = boundary_create(arena, &c->r, &level->r.halo, level->finer->a.m.rows);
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

void hierarchy_reserve_batch(Hierarchy *h, int capacity)
{
    arena_free(&h->batch_arena);
    h->batch_arena = arena_on(h->arena.backend);
    for (Level *level = h->finest; level; level = level->coarser) {
        CycleData *c = &level->cycle;
        LevelVectors *all[] = {&c->b, &c->vectors[0], &c->vectors[1]};
        for (int v = 0; v < 3; v++)
            for (int k = 1; k < capacity && all[v]->of[0]; k++)
                all[v]->of[k] = DEVICE_ARRAY(&h->batch_arena, double, c->length);
    }
}

/* A cycle's visit to a level, with `count` right-hand sides. */
typedef struct {
    Level *level;
    int count;
} Visit;

/* x = factor * vectors. The first sweep from a zero guess is x = weight * b, which the next SpMV absorbs. */
typedef struct {
    double factor;
    const LevelVectors *vectors;
} Iterate;

static const LevelVectors *spare_vectors(const Level *level, Iterate x)
{
    return &level->cycle.vectors[x.vectors == &level->cycle.vectors[0]];
}

/* out = alpha x + beta b + gamma M x, with the factors of `args`; b may be NULL. The SpMV takes x's ghosts for zero, so
 * that it overlaps the halo exchange, and the boundary rows then add their terms. */
static void multiply(int count, BoundaryRows boundary, Halo *halo, const LevelVectors *x, const LevelVectors *b,
                     SpmmArgs *args, const LevelVectors *out)
{
    Backend *backend = halo->backend;
    const ScaledCsr *m = &boundary.matrix;
    args->vectors.count = count;
    for (int k = 0; k < count; k++) {
        args->vectors.in[k] = x->of[k];
        args->vectors.out[k] = out->of[k];
        args->b[k] = b ? b->of[k] : NULL;
    }
    halo_begin(halo, x->of[0]);
    if (count > 1 && csr_area(&m->m) == 1)
        backend->ops->batch->spmm_axpby(backend, m, args);
    else
        for (int k = 0; k < count; k++)
            csr_spmv(backend, m, &(SpmvArgs){x->of[k], args->b[k], args->alpha, args->beta, args->gamma, out->of[k]});
    boundary.ghosts = halo->incoming;
    boundary.factor = args->gamma;
    for (int k = 0; k < count && !halo->plan.is_local; k++) {
        if (k > 0)
            halo_begin(halo, x->of[k]);
        halo_end(halo);
        boundary.out = out->of[k];
        MULTIGRID(backend, add_boundary, boundary.count * (m->m.height ? m->m.height : 1), &boundary);
    }
}

/* out = keep * x + weight * (b - A x) */
static Iterate relax(Visit at, Iterate x, double keep, double weight, const LevelVectors *out)
{
    Level *level = at.level;
    multiply(at.count, level->cycle.a_boundary, &level->a.halo, x.vectors, &level->cycle.b,
             &(SpmmArgs){.alpha = keep * x.factor, .beta = weight, .gamma = -weight * x.factor}, out);
    return (Iterate){1, out};
}

/* out = x + inv(M) r, by the level's child. x may be NULL, and r may be `out`. */
static Iterate apply_child(Visit at, const LevelVectors *r, const LevelVectors *x, const LevelVectors *out)
{
    for (int k = 0; k < at.count; k++)
        level_solver_apply(at.level->solver, r->of[k], x ? x->of[k] : NULL, out->of[k]);
    return (Iterate){1, out};
}

static Iterate smooth(Visit at, Iterate x, double weight, const LevelVectors *out)
{
    if (!at.level->solver)
        return relax(at, x, 1, weight, out);
    return apply_child(at, relax(at, x, 0, 1, out).vectors, x.vectors, out);
}

static void restrict_residual(Visit at, Iterate x)
{
    Level *coarser = at.level->coarser;
    const LevelVectors *residual = relax(at, x, 0, 1, spare_vectors(at.level, x)).vectors;
    multiply(at.count, coarser->cycle.r_boundary, &coarser->r.halo, residual, NULL, &(SpmmArgs){.gamma = 1},
             &coarser->cycle.b);
}

static Iterate add_correction(Visit at, Iterate x, const LevelVectors *correction)
{
    Level *level = at.level, *coarser = level->coarser;
    const LevelVectors *out = x.vectors == &level->cycle.b ? &level->cycle.vectors[0] : x.vectors;
    multiply(at.count, coarser->cycle.p_boundary, &coarser->p.halo, correction, x.vectors,
             &(SpmmArgs){.beta = x.factor, .gamma = 1}, out);
    return (Iterate){1, out};
}

/* False, with nothing done, if the level is left to the smoother. */
static bool solve_coarsest(const Hierarchy *h, Visit at, const LevelVectors *out)
{
    bool is_solved = h->coarse_solver;
    for (int k = 0; k < at.count && is_solved; k++)
        is_solved = coarse_solve(h->coarse_solver, at.level->cycle.b.of[k], out->of[k]);
    return is_solved;
}

/* Returns the result, which is in `out` unless that is NULL. */
static const LevelVectors *v_cycle(const Hierarchy *h, Visit at, const LevelVectors *out)
{
    const int sweeps = h->options.sweeps;
    Level *level = at.level;
    const LevelVectors *direct = out ? out : &level->cycle.vectors[0];
    if (!level->coarser && h->has_coarse_child)
        return apply_child(at, &level->cycle.b, NULL, direct).vectors;
    if (!level->coarser && solve_coarsest(h, at, direct))
        return direct;
    Iterate x = {h->weights[0], &level->cycle.b};
    if (level->solver)
        x = apply_child(at, &level->cycle.b, NULL, &level->cycle.vectors[0]);
    for (int s = 1; s < sweeps; s++)
        x = smooth(at, x, h->weights[s], spare_vectors(level, x));
    if (level->coarser) {
        restrict_residual(at, x);
        x = add_correction(at, x, v_cycle(h, (Visit){level->coarser, at.count}, NULL));
    }
    for (int s = 0; s < sweeps; s++)
        x = smooth(at, x, h->weights[s], out && s == sweeps - 1 ? out : spare_vectors(level, x));
    return x.vectors;
}

void hierarchy_cycle(Hierarchy *h, const Batch *batch)
{
    const CycleData *c = &h->finest->cycle;
    LevelVectors z;
    for (int k = 0; k < batch->count; k++) {
        if (is_aggregated(h->finest))
            block_diagonal_divide(h->finest, batch->in[k], c->b.of[k]);
        else
            MULTIGRID(h->arena.backend, divide, c->a.m.rows, &(Quotient){batch->in[k], c->a.row_scale, c->b.of[k]});
        z.of[k] = batch->out[k];
    }
    v_cycle(h, (Visit){h->finest, batch->count}, &z);
}
