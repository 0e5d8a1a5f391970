/* R = P^T, and the Galerkin product R A P. A row of R goes to the rank that owns its coarse point, so agglomeration
 * needs no code of its own. */
#include "src/precond/amg/level.h"

/* The matrix J of identities in R = J * pieces, which sums the local and the received pieces of each row of R. */
static Status create_join(Arena *arena, const Prolongation *p, Restriction *r, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(arena->backend);
    const Columns *coarse = &p->columns.host;
    const int32_t pieces = r->pieces.m.rows, count = pieces - coarse->ghosts;
    const int64_t side = csr_column_width(&p->m), area = side * side;
    int32_t *start = HOST_ARRAY(&scratch, int32_t, (int64_t)pieces + 1), *row = HOST_ARRAY(&scratch, int32_t, count);
    double *identities = HOST_ARRAY(&scratch, double, count *area);
    TRY(team_check(p->columns.team, arena->backend, err));
    for (int32_t piece = 0; piece < pieces; piece++)
        start[piece + 1] = start[piece] + (piece < coarse->own || piece >= coarse->own + coarse->ghosts);
    for (int32_t k = 0; k < count; k++) {
        row[k] = k < coarse->own ? k : p->send_indices[k - coarse->own];
        for (int i = 0; i < side; i++)
            identities[k * area + i * side + i] = 1;
    }
    const Csr row_of_piece = {pieces, count, arena_upload(&scratch, start, (int64_t)pieces + 1, sizeof *start),
                              .column = arena_upload(&scratch, row, count, sizeof *row)};
    GatherMap unwanted;
    r->join = csr_transpose(arena, &row_of_piece, coarse->own, &unwanted);
    arena_drop(arena, r->join.values);
    r->join.values = arena_upload(arena, identities, count * area, sizeof *identities);
    r->join.height = r->join.width = p->m.width;
done:
    arena_free(&scratch);
    return rc;
}

Status restriction_create(Arena *arena, const Prolongation *p, const ColumnMap *fine, Restriction *r, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(arena->backend);
    const ColumnMap own_rows = column_map_create(arena, fine->team, fine->offsets, 0, NULL);
    Halo back;
    r->m = csr_transpose(arena, &p->m, all_columns(&p->columns), &r->from_p);
    TRY(halo_reverse(&scratch, &p->halo, 1, p->columns.host.own, &back, err));
    csr_transpose_values(arena->backend, &p->m, &r->from_p, &r->m);
    TRY(fetch_external_rows(arena, &r->m, &own_rows, &back, &r->pieces, err));
    if (!back.plan.is_local) {
        TRY(create_join(arena, p, r, err));
        r->m = csr_multiply(arena, &r->join, &r->pieces.m, all_columns(&r->pieces.columns));
    }
    TRY(column_map_halo(arena, &r->pieces.columns, csr_column_width(&r->m), &r->halo, NULL, err));
done:
    arena_free(&scratch);
    return rc;
}

void restriction_update(Backend *backend, const Prolongation *p, Restriction *r)
{
    csr_transpose_values(backend, &p->m, &r->from_p, &r->pieces.own);
    extended_csr_update(&r->pieces);
    if (r->join.start)
        csr_multiply_numeric(backend, &r->join, &r->pieces.m, all_columns(&r->pieces.columns), &r->m);
}

Status galerkin_create(Level *level, Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena;
    Galerkin *g = &level->galerkin;
    const DistCsr *a = &level->finer->a;
    TRY(restriction_create(arena, &level->p, &a->columns, &level->r, err));
    TRY(fetch_external_rows(arena, &level->p.m, &level->p.columns, &a->halo, &g->p, err));
    const Csr ap = csr_multiply(arena, &a->m, &g->p.m, all_columns(&g->p.columns));
    TRY(fetch_external_rows(arena, &ap, &g->p.columns, &level->r.halo, &g->ap, err));
    g->product = csr_multiply(arena, &level->r.m, &g->ap.m, all_columns(&g->ap.columns));
    TRY(dist_csr_create(arena, &g->product, &g->ap.columns, &level->a, err));
    level->nnz = team_total(a->columns.team, csr_numbers(&g->product));
done:
    return rc;
}

void galerkin_update(Level *level)
{
    Backend *backend = level->arena.backend;
    Restriction *r = &level->r;
    Galerkin *g = &level->galerkin;
    restriction_update(backend, &level->p, r);
    extended_csr_update(&g->p);
    csr_multiply_numeric(backend, &level->finer->a.m, &g->p.m, all_columns(&g->p.columns), &g->ap.own);
    extended_csr_update(&g->ap);
    csr_multiply_numeric(backend, &r->m, &g->ap.m, all_columns(&g->ap.columns), &g->product);
}
