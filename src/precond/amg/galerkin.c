/* R = P^T, and the Galerkin product R A P. A row of R goes to the rank that owns its coarse point, so agglomeration
 * needs no code of its own. */
#include "src/precond/amg/level.h"

/* The 0/1 matrix J in R = J * pieces, which sums the local and the received pieces of each row of R. */
static Status create_join(Level *level, Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena, scratch = arena_on(arena->backend);
    const Columns *coarse = &level->p.direct_ext.columns.host;
    const int32_t pieces = level->r.pieces.m.rows, count = pieces - coarse->ghosts;
    int32_t *start = HOST_ARRAY(&scratch, int32_t, (int64_t)pieces + 1), *row = HOST_ARRAY(&scratch, int32_t, count);
    double *ones = HOST_ARRAY(&scratch, double, count);
    TRY(team_check(level->finer->a.columns.team, arena->backend, err));
    for (int32_t piece = 0; piece < pieces; piece++)
        start[piece + 1] = start[piece] + (piece < coarse->own || piece >= coarse->own + coarse->ghosts);
    for (int32_t k = 0; k < count; k++) {
        row[k] = k < coarse->own ? k : level->p.send_indices[k - coarse->own];
        ones[k] = 1;
    }
    const Csr row_of_piece = {pieces, count, arena_upload(&scratch, start, (int64_t)pieces + 1, sizeof *start),
                              arena_upload(&scratch, row, count, sizeof *row), NULL};
    GatherMap unwanted;
    level->r.join = csr_transpose(arena, &row_of_piece, coarse->own, &unwanted);
    arena_drop(arena, level->r.join.values);
    level->r.join.values = arena_upload(arena, ones, count, sizeof *ones);
done:
    arena_free(&scratch);
    return rc;
}

static void transpose_values(Level *level, double *values)
{
    Backend *backend = level->arena.backend;
    backend->ops->gather(backend, &level->r.from_p, level->p.args.p.values, false, values);
}

static Status create_restriction(Level *level, Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena, scratch = arena_on(arena->backend);
    Restriction *r = &level->r;
    const ColumnMap *fine = &level->finer->a.columns, *coarse = &level->p.direct_ext.columns;
    const ColumnMap own_rows = column_map_create(arena, fine->team, fine->offsets, 0, NULL);
    Halo back;
    r->m = csr_transpose(arena, &level->p.args.p, all_columns(coarse), &r->from_p);
    TRY(halo_reverse(&scratch, &level->p.halo, coarse->host.own, &back, err));
    transpose_values(level, r->m.values);
    TRY(fetch_external_rows(arena, &r->m, &own_rows, &back, &r->pieces, err));
    if (!back.plan.is_local) {
        TRY(create_join(level, err));
        r->m = MULTIGRID(arena->backend, spgemm, arena, &r->join, &r->pieces.m, all_columns(&r->pieces.columns));
    }
    TRY(column_map_halo(arena, &r->pieces.columns, 1, &r->halo, NULL, err));
done:
    arena_free(&scratch);
    return rc;
}

Status galerkin_create(Level *level, Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena;
    Galerkin *g = &level->galerkin;
    const DistCsr *a = &level->finer->a;
    TRY(create_restriction(level, err));
    TRY(fetch_external_rows(arena, &level->p.args.p, &level->p.direct_ext.columns, &a->halo, &g->p, err));
    const Csr ap = MULTIGRID(arena->backend, spgemm, arena, &a->m, &g->p.m, all_columns(&g->p.columns));
    TRY(fetch_external_rows(arena, &ap, &g->p.columns, &level->r.halo, &g->ap, err));
    g->product = MULTIGRID(arena->backend, spgemm, arena, &level->r.m, &g->ap.m, all_columns(&g->ap.columns));
    TRY(dist_csr_create(arena, &g->product, &g->ap.columns, &level->a, err));
    level->nnz = team_total(a->columns.team, g->product.nnz);
done:
    return rc;
}

void galerkin_update(Level *level)
{
    Backend *backend = level->arena.backend;
    Restriction *r = &level->r;
    Galerkin *g = &level->galerkin;
    transpose_values(level, r->pieces.own.values);
    extended_csr_update(&r->pieces);
    if (r->join.start)
        MULTIGRID(backend, spgemm_numeric, &r->join, &r->pieces.m, all_columns(&r->pieces.columns), &r->m);
    extended_csr_update(&g->p);
    MULTIGRID(backend, spgemm_numeric, &level->finer->a.m, &g->p.m, all_columns(&g->p.columns), &g->ap.own);
    extended_csr_update(&g->ap);
    MULTIGRID(backend, spgemm_numeric, &r->m, &g->ap.m, all_columns(&g->ap.columns), &g->product);
}
