/* The coarsest level is inverted as one dense block, so that solving with it is one small product. */
#include "src/precond/amg/level.h"

/* A matrix that is singular without saying so, such as a closed incompressible reservoir's, has a coarsest level that
 * is singular but for rounding. This share of the diagonal lies above that rounding. */
static const double SHIFT = 1e-10;

struct Bottom {
    Backend *backend;
    Scaled scaled;
    LocalMatrix matrix;
    BlockInverse *inverse;
    bool regular;
};

Bottom *bottom_create(Level *level)
{
    Arena *arena = &level->arena;
    const Csr *m = &level->a.m;
    Bottom *bottom = HOST_ARRAY(arena, Bottom, 1);
    const Pattern host = {m->rows, 1, arena_download(arena, m->start, m->rows + 1, sizeof *m->start),
                          arena_download(arena, m->column, m->entries, sizeof *m->column)};
    double *values = DEVICE_ARRAY(arena, double, m->entries);
    if (arena->backend->failure != BACKEND_OK)
        return NULL;
    *bottom = (Bottom){.backend = arena->backend,
                       .scaled = {.m = *m, .row_scale = level->cycle.a.row_scale, .shift = SHIFT, .values = values},
                       .matrix = {host, {m->rows, 1, m->start, m->column}, NULL, values}};
    bottom->inverse =
        arena->backend->ops->blocks_create(arena->backend, &bottom->matrix, 1, (int32_t[]){0, m->rows}, false);
    return bottom->inverse ? bottom : NULL;
}

void bottom_update(Bottom *bottom)
{
    MULTIGRID(bottom->backend, store_scaled, bottom->scaled.m.rows, &bottom->scaled);
    bottom->regular = bottom->backend->ops->blocks_invert(bottom->inverse).singular < 0;
}

bool bottom_solve(Bottom *bottom, const double *b, double *x)
{
    if (bottom->regular)
        bottom->backend->ops->blocks_apply(bottom->inverse, b, x);
    return bottom->regular;
}

void bottom_destroy(Bottom *bottom)
{
    if (bottom)
        bottom->backend->ops->blocks_destroy(bottom->inverse);
}
