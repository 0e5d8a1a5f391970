/* Classical AMG's P, by the row kernels of kernels/rowwise/interpolate.h. */
#include "src/precond/amg/level.h"

static void weigh_direct(Level *level)
{
    Classical *p = &level->classical;
    p->args.direct = p->direct;
    MULTIGRID(level->arena.backend, direct_weights, p->direct.rows, &p->args);
    halo_fill(&level->finer->a.halo, p->args.coarse_fraction, p->direct.rows);
}

Status interpolation_create(Level *level, const AmgOptions *options, const int64_t *natural, const int64_t *offsets,
                            Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena;
    Backend *backend = arena->backend;
    Classical *p = &level->classical;
    Interpolation *args = &p->args;
    const DistCsr *a = &level->finer->a;
    const int32_t rows = a->m.rows;
    ColumnMap columns;
    TRY(coarse_columns_create(level, natural, offsets, &columns, err));
    *args = (Interpolation){.a = a->m,
                            .strength = level->coarsening.strength,
                            .is_coarse = level->coarsening.is_coarse,
                            .coarse_number = level->coarsening.state,
                            .coarse = columns.device,
                            .direct = csr_begin(arena, rows),
                            .coarse_fraction = DEVICE_ARRAY(arena, double, all_columns(&a->columns)),
                            .max_row_nnz = options->weights,
                            .chosen = DEVICE_UNINIT(arena, int32_t, (int64_t)rows * options->weights),
                            .p = csr_begin(arena, rows)};
    MULTIGRID(backend, count_direct, rows, args);
    csr_allocate(arena, &args->direct);
    MULTIGRID(backend, list_direct, rows, args);
    p->direct = args->direct;
    TRY(team_check(columns.team, backend, err));
    weigh_direct(level);
    TRY(fetch_external_rows(arena, &p->direct, &columns, &a->halo, &p->direct_ext, err));
    level->p.columns = p->direct_ext.columns;
    TRY(column_map_halo(arena, &level->p.columns, 1, &level->p.halo, &level->p.send_indices, err));

    args->direct = p->direct_ext.m;
    MULTIGRID(backend, choose_extended, rows, args);
    csr_allocate(arena, &args->p);
    MULTIGRID(backend, list_extended, rows, args);
    MULTIGRID(backend, extended_weights, rows, args);
    arena_drop(arena, args->chosen);
    level->p.m = args->p;
done:
    return rc;
}

void interpolation_update(Level *level)
{
    weigh_direct(level);
    extended_csr_update(&level->classical.direct_ext);
    level->classical.args.direct = level->classical.direct_ext.m;
    MULTIGRID(level->arena.backend, extended_weights, level->classical.direct.rows, &level->classical.args);
}
