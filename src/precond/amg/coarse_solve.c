/* The coarse solve: the coarsest level is inverted as one dense block, and applied as a matrix-vector product. */
#include "src/precond/amg/level.h"

/* A singular matrix with no declared null space, such as a closed incompressible reservoir's, has a coarsest level that
 * is singular up to rounding. This shift of the row-scaled diagonal exceeds that rounding. */
static const double SHIFT = 1e-10;

struct CoarseSolver {
    Backend *backend;
    ScaledCsr scaled;
    const double *inverse_blocks; /* of a level that has them, in place of scaled.row_scale */
    LocalMatrix matrix;
    BlockInverse *inverse;
    bool regular;
};

CoarseSolver *coarse_solver_create(Level *level)
{
    Arena *arena = &level->arena;
    const Csr *m = &level->a.m;
    CoarseSolver *solver = HOST_ARRAY(arena, CoarseSolver, 1);
    const Pattern host = {m->rows, level->block_size, arena_download(arena, m->start, m->rows + 1, sizeof *m->start),
                          arena_download(arena, m->column, m->nnz, sizeof *m->column)};
    double *values = DEVICE_ARRAY(arena, double, csr_numbers(m));
    if (arena->backend->failure != BACKEND_OK)
        return NULL;
    *solver =
        (CoarseSolver){.backend = arena->backend,
                       .scaled = {.m = *m, .row_scale = level->cycle.a.row_scale, .shift = SHIFT, .values = values},
                       .inverse_blocks = level->scaling.args.inverse.values,
                       .matrix = {host, {m->rows, level->block_size, m->start, m->column}, NULL, values}};
    solver->inverse = arena->backend->ops->blocks_create(arena->backend, &solver->matrix, 1,
                                                         (int32_t[]){0, csr_scalar_rows(m)}, false);
    return solver->inverse ? solver : NULL;
}

void coarse_solver_update(CoarseSolver *solver)
{
    if (solver->inverse_blocks)
        AGGREGATION(solver->backend, store_scaled_blocks, csr_scalar_rows(&solver->scaled.m),
                    &(BlockScaling){solver->scaled, solver->inverse_blocks, NULL});
    else
        MULTIGRID(solver->backend, store_scaled, solver->scaled.m.rows, &solver->scaled);
    solver->regular = solver->backend->ops->blocks_invert(solver->inverse).singular < 0;
}

bool coarse_solve(CoarseSolver *solver, const double *b, double *x)
{
    if (solver->regular)
        solver->backend->ops->blocks_apply(solver->inverse, b, x);
    return solver->regular;
}

void coarse_solver_destroy(CoarseSolver *solver)
{
    if (solver)
        solver->backend->ops->blocks_destroy(solver->inverse);
}
