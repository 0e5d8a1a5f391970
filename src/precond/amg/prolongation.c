/* P, by the row kernels of kernels/rowwise/interpolate.h. */
#include "src/precond/amg/level.h"

/* The column map of direct interpolation: the C-points among the finer level's owned rows and ghosts. */
static Status number_direct_columns(Level *level, const int64_t *natural, const int64_t *offsets, ColumnMap *columns,
                                    Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(level->arena.backend);
    const DistCsr *a = &level->finer->a;
    const Team *team = a->columns.team;
    const int32_t ghosts = a->halo.ghosts;
    const bool gives_rows_away = offsets[team->rank] == offsets[team->rank + 1];
    const int64_t given = gives_rows_away ? natural[team->rank + 1] - natural[team->rank] : 0;
    const double *number = arena_download(&scratch, level->coarsening.state + a->m.rows, ghosts, sizeof *number);
    int64_t *needed = HOST_ARRAY(&scratch, int64_t, given + ghosts), count = 0;
    TRY(team_check(team, scratch.backend, err));
    for (; count < given; count++)
        needed[count] = natural[team->rank] + count;
    for (int32_t g = 0; g < ghosts; g++)
        if (number[g] >= 0)
            needed[count++] = (int64_t)number[g];
    *columns = column_map_create(&level->arena, team, offsets, count, needed);
done:
    arena_free(&scratch);
    return rc;
}

static void weigh_direct(Level *level)
{
    Prolongation *p = &level->p;
    p->args.direct = p->direct;
    MULTIGRID(level->arena.backend, direct_weights, p->direct.rows, &p->args);
    halo_fill(&level->finer->a.halo, p->args.coarse_fraction, p->direct.rows);
}

Status prolongation_create(Level *level, const AmgOptions *options, const int64_t *natural, const int64_t *offsets,
                           Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena;
    Backend *backend = arena->backend;
    Prolongation *p = &level->p;
    Interpolation *args = &p->args;
    const DistCsr *a = &level->finer->a;
    const int32_t rows = a->m.rows;
    ColumnMap columns;
    TRY(number_direct_columns(level, natural, offsets, &columns, err));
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
    TRY(column_map_halo(arena, &p->direct_ext.columns, 1, &p->halo, &p->send_indices, err));

    args->direct = p->direct_ext.m;
    MULTIGRID(backend, choose_extended, rows, args);
    csr_allocate(arena, &args->p);
    MULTIGRID(backend, list_extended, rows, args);
    MULTIGRID(backend, extended_weights, rows, args);
    arena_drop(arena, args->chosen);
done:
    return rc;
}

void prolongation_update(Level *level)
{
    weigh_direct(level);
    extended_csr_update(&level->p.direct_ext);
    level->p.args.direct = level->p.direct_ext.m;
    MULTIGRID(level->arena.backend, extended_weights, level->p.direct.rows, &level->p.args);
}
