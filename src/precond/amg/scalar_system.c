#include "src/precond/amg/scalar_system.h"

/* The ghosts' global numbers, with each rank's rows numbered consecutively. They ascend, being grouped by owner. */
static Status number_columns(Arena *arena, const Matrix *a, int per_block, int32_t rows, ColumnMap *columns, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    const ExchangePlan *plan = &a->halo.plan;
    const int64_t ghosts = a->halo.ghosts;
    const int32_t *send_indices = arena_download(&scratch, a->halo.pack.source, plan->received, sizeof *send_indices);
    int32_t *position = HOST_ARRAY(&scratch, int32_t, ghosts);
    int64_t *needed = HOST_ARRAY(&scratch, int64_t, ghosts * per_block), *offsets;
    TRY(offsets_create(arena, a->team, rows, &offsets, err));
    TRY(exchange_back(plan, a->backend, send_indices, sizeof *send_indices, position, err));
    for (int64_t g = 0; g < ghosts * per_block; g++)
        needed[g] = offsets[rank_holding(plan->send_start, a->team->size, g / per_block)] +
                    (int64_t)position[plan->order[g / per_block]] * per_block + g % per_block;
    *columns = column_map_create(arena, a->team, offsets, ghosts * per_block, needed);
done:
    arena_free(&scratch);
    return rc;
}

/* Seeding PMIS with the client's row numbers makes the first coarsening the same on any number of ranks. */
static const int64_t *seed_rows(Arena *arena, const Distribution *d, int per_block, int32_t rows)
{
    int64_t *random_seeds = d->team->size > 1 ? HOST_ARRAY(arena, int64_t, rows) : NULL;
    for (int64_t i = 0; random_seeds && i < rows; i++)
        random_seeds[i] = i / per_block < d->rows ? global_row(d, i / per_block) * per_block + i % per_block : -i;
    return random_seeds ? arena_share(arena, random_seeds, rows, sizeof *random_seeds) : NULL;
}

Status scalar_system_create(const Matrix *a, const ScalarExtraction *given, int32_t well_rows, ScalarSystem **out,
                            Error *err)
{
    Status rc = STATUS_OK;
    const int n = a->rows->block_size, per_block = given->left || given->keeps_blocks ? 1 : n;
    const int side = given->keeps_blocks ? n : 0;
    const int32_t rows = a->rows->rows * per_block + well_rows;
    const Pattern *wells = &given->wells.host;
    const int64_t nnz = a->local.blocks * per_block + (wells->rows ? wells->row_start[wells->rows] : 0);
    ScalarSystem *c = arena_object(a->backend, sizeof *c);
    TRY(team_check(a->team, a->backend, err));
    Arena *arena = &c->arena;
    TRY(number_columns(arena, a, per_block, rows, &c->a.columns, err));
    const LocalMatrix *interior = &a->local.interior;
    c->is_copy = per_block > 1 || given->left || given->scales_lone_columns || a->halo.ghosts;
    if (c->is_copy) {
        c->a.m = csr_begin_blocks(arena, rows, side, side);
        csr_reserve(arena, &c->a.m, nnz);
    } else {
        c->a.m = (Csr){rows,
                       (int32_t)nnz,
                       (int32_t *)interior->device.row_start,
                       (int32_t *)interior->device.column,
                       interior->values,
                       side,
                       side};
    }
    c->random_seeds = seed_rows(arena, a->rows, per_block, rows);
    c->args = *given;
    c->args.interior = a->local.interior;
    c->args.boundary = a->local.boundary;
    c->args.out = c->a.m;
    c->args.reduced = given->left ? DEVICE_UNINIT(arena, double, nnz *n) : NULL;
    c->args.zero_diagonal = DEVICE_ARRAY(arena, int32_t, 1);
    if (given->scales_lone_columns) {
        c->args.is_coupled = DEVICE_UNINIT(arena, int32_t, rows);
        c->args.divisors = DEVICE_UNINIT(arena, double, rows);
    }
    if (c->is_copy)
        MULTIGRID(a->backend, extract_pattern, rows, &c->args);
    TRY(column_map_halo(arena, &c->a.columns, csr_column_width(&c->a.m), &c->a.halo, NULL, err));
    *out = c;
    c = NULL;
done:
    scalar_system_destroy(&c);
    return rc;
}

void scalar_system_destroy(ScalarSystem **system)
{
    if (!*system)
        return;
    hierarchy_destroy(&(*system)->hierarchy);
    arena_free(&(*system)->arena);
    *system = NULL;
}

void scalar_system_update(ScalarSystem *c)
{
    Backend *backend = c->arena.backend;
    const int32_t rows = c->a.m.rows;
    if (c->is_copy)
        MULTIGRID(backend, extract_values, rows, &c->args);
    if (!c->args.scales_lone_columns)
        return;
    backend->ops->clear(backend, c->args.is_coupled, (size_t)rows * sizeof *c->args.is_coupled);
    MULTIGRID(backend, mark_coupled_columns, rows, &c->args);
    MULTIGRID(backend, scale_lone_column, rows, &c->args);
}

Status scalar_system_find_zero_diagonal(ScalarSystem *c, int32_t *row, Error *err)
{
    Backend *backend = c->a.halo.backend;
    const int32_t rows = csr_scalar_rows(&c->a.m);
    int32_t *found = c->args.zero_diagonal, from_end = 0;
    backend->ops->clear(backend, found, sizeof *found);
    MULTIGRID(backend, find_zero_diagonal, rows, &c->args);
    backend->ops->copy(backend, &from_end, found, sizeof *found);
    const Status rc = team_check(c->a.columns.team, backend, err);
    *row = from_end ? rows - from_end : -1;
    return rc;
}
