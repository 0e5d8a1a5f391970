/* Operations on CSR: the transpose, products, and fetching off-rank rows. */
#include "src/precond/amg/dist_csr.h"

#include "kernels/rowwise/common.h"

Csr csr_transpose(Arena *arena, const Csr *m, int32_t columns, GatherMap *map)
{
    Backend *backend = arena->backend;
    Transposition t = {*m, csr_begin_blocks(arena, columns, m->width, m->height), DEVICE_ARRAY(arena, int32_t, columns),
                       DEVICE_UNINIT(arena, int32_t, m->nnz)};
    MULTIGRID(backend, count_columns, m->nnz, &t);
    csr_allocate(arena, &t.to);
    MULTIGRID(backend, scatter_entries, m->rows, &t);
    MULTIGRID(backend, sort_entries, columns, &t);
    arena_drop(arena, t.next);
    *map = (GatherMap){.count = m->nnz, .width = 1, .source = t.source};
    return t.to;
}

void csr_transpose_values(Backend *backend, const Csr *m, const GatherMap *map, const Csr *transposed)
{
    if (csr_area(m) > 1)
        AGGREGATION(backend, transpose_block, m->nnz, &(BlockTransposition){map->source, m->values, *transposed});
    else
        backend->ops->gather(backend, map, m->values, false, transposed->values);
}

static bool has_blocks(const Csr *a, const Csr *b) { return csr_area(a) > 1 || csr_area(b) > 1; }

/* The pattern of a product of blocks is that of scalars, which cost a fraction of them. */
Csr csr_multiply(Arena *arena, const Csr *a, const Csr *b, int32_t columns)
{
    Csr c = MULTIGRID(arena->backend, spgemm, arena, a, b, columns);
    c.height = a->height;
    c.width = b->width;
    if (has_blocks(a, b)) {
        arena_drop(arena, c.values);
        c.values = DEVICE_UNINIT(arena, double, csr_numbers(&c));
        csr_multiply_numeric(arena->backend, a, b, columns, &c);
    }
    return c;
}

void csr_multiply_numeric(Backend *backend, const Csr *a, const Csr *b, int32_t columns, const Csr *c)
{
    if (has_blocks(a, b))
        AGGREGATION(backend, spgemm_numeric, a, b, columns, c);
    else
        MULTIGRID(backend, spgemm_numeric, a, b, columns, c);
}

void csr_spmv(Backend *backend, const ScaledCsr *m, const SpmvArgs *args)
{
    if (csr_area(&m->m) > 1)
        AGGREGATION(backend, spmv_axpby, m, args);
    else
        MULTIGRID(backend, spmv_axpby, m, args);
}

Status dist_csr_create(Arena *arena, const Csr *m, const ColumnMap *columns, DistCsr *out, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = arena->backend;
    Arena scratch = arena_on(backend);
    const int32_t ghosts = columns->host.ghosts;
    Renumbering renumbering = {.from = m->column, .before = columns->device};
    *out = (DistCsr){*m, *columns, {0}};
    if (ghosts) {
        renumbering.used = DEVICE_ARRAY(&scratch, uint8_t, ghosts);
        MULTIGRID(backend, mark_ghosts, m->nnz, &renumbering);
        const uint8_t *used = arena_download(&scratch, renumbering.used, ghosts, sizeof *used);
        int64_t *needed = HOST_ARRAY(&scratch, int64_t, ghosts), count = 0;
        for (int32_t g = 0; needed && g < ghosts; g++)
            if (used[g])
                needed[count++] = columns->host.global[g];
        out->columns = column_map_create(arena, columns->team, columns->offsets, count, needed);
        renumbering.after = out->columns.device;
        renumbering.to = out->m.column = DEVICE_ARRAY(arena, int32_t, m->nnz);
        MULTIGRID(backend, renumber, m->nnz, &renumbering);
    }
    TRY(column_map_halo(arena, &out->columns, csr_column_width(m), &out->halo, NULL, err));
done:
    arena_free(&scratch);
    return rc;
}

/* For each ghost of a halo, fetches its owner's integers[position]; as a global column if `as_columns` is given. */
static Status fetch_integers(Arena *scratch, const Halo *halo, const int32_t *integers, const Columns *as_columns,
                             int64_t **fetched, Error *err)
{
    Backend *backend = scratch->backend;
    const int32_t sent = (int32_t)halo->plan.received;
    const Picking picking = {
        .position = halo->pack.source, .integers = integers, .picked = DEVICE_ARRAY(scratch, int32_t, sent)};
    MULTIGRID(backend, pick_integers, sent, &picking);
    const int32_t *picked = arena_download(scratch, picking.picked, sent, sizeof *picked);
    int64_t *answers = HOST_ARRAY(scratch, int64_t, sent);
    *fetched = HOST_ARRAY(scratch, int64_t, halo->ghosts);
    const Status rc = team_check(halo->plan.team, backend, err);
    if (rc != STATUS_OK)
        return rc;
    for (int32_t k = 0; k < sent; k++)
        answers[k] = as_columns ? global_column(as_columns, picked[k]) : picked[k];
    return exchange_back(&halo->plan, backend, answers, sizeof *answers, *fetched, err);
}

/* The halo of the nonzeros in the off-rank rows. `ends` gets each such row's end in the extended matrix. */
static Status create_value_halo(Arena *arena, Arena *scratch, const Halo *rows, ExtendedCsr *w, int32_t **ends,
                                Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = rows->plan.team;
    int64_t *begin, *end, count = 0;
    TRY(fetch_integers(scratch, rows, w->own.start, NULL, &begin, err));
    TRY(fetch_integers(scratch, rows, w->own.start + 1, NULL, &end, err));
    for (int32_t g = 0; g < rows->ghosts; g++)
        count += end[g] - begin[g];
    w->m = csr_begin_blocks(arena, w->own.rows + rows->ghosts, w->own.height, w->own.width);
    csr_reserve(arena, &w->m, w->own.nnz + count);
    int *owner = HOST_ARRAY(scratch, int, count);
    int32_t *position = HOST_ARRAY(scratch, int32_t, count), k = 0;
    *ends = HOST_ARRAY(scratch, int32_t, rows->ghosts);
    TRY(team_check(team, arena->backend, err));
    for (int32_t g = 0; g < rows->ghosts; g++) {
        const int sender = rank_holding(rows->plan.send_start, team->size, g);
        for (int64_t at = begin[g]; at < end[g]; at++, k++) {
            owner[k] = sender;
            position[k] = (int32_t)at;
        }
        (*ends)[g] = w->own.nnz + k;
    }
    TRY(halo_of_items(arena, team, csr_area(&w->own), k, owner, position, &w->value_halo, NULL, err));
done:
    return rc;
}

Status fetch_external_rows(Arena *arena, const Csr *m, const ColumnMap *columns, const Halo *rows, ExtendedCsr *out,
                           Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = arena->backend;
    Arena scratch = arena_on(backend);
    *out = (ExtendedCsr){*m, *m, *columns, {0}};
    if (rows->plan.is_local)
        return STATUS_OK;
    int32_t *ends;
    int64_t *received;
    TRY(team_check(columns->team, backend, err));
    TRY(create_value_halo(arena, &scratch, rows, out, &ends, err));
    TRY(fetch_integers(&scratch, &out->value_halo, m->column, &columns->host, &received, err));

    const int32_t count = out->value_halo.ghosts;
    int64_t *needed = HOST_ARRAY(&scratch, int64_t, (int64_t)count + columns->host.ghosts);
    int32_t *local = HOST_ARRAY(&scratch, int32_t, count);
    TRY(team_check(columns->team, backend, err));
    memcpy(needed, received, sizeof *needed * count);
    memcpy(needed + count, columns->host.global, sizeof *needed * columns->host.ghosts);
    out->columns = column_map_create(arena, columns->team, columns->offsets, count + columns->host.ghosts, needed);
    TRY(team_check(columns->team, backend, err));
    for (int32_t k = 0; k < count; k++)
        local[k] = local_column(&out->columns.host, received[k]);

    MULTIGRID(backend, renumber, m->nnz,
              &(Renumbering){m->column, out->m.column, columns->device, out->columns.device, NULL});
    backend->ops->copy(backend, out->m.column + m->nnz, local, sizeof *local * count);
    backend->ops->copy(backend, out->m.start, m->start, sizeof *ends * (m->rows + (size_t)1));
    backend->ops->copy(backend, out->m.start + m->rows + 1, ends, sizeof *ends * rows->ghosts);
    TRY(team_check(columns->team, backend, err));
    extended_csr_update(out);
done:
    arena_free(&scratch);
    return rc;
}

void extended_csr_update(ExtendedCsr *w)
{
    Backend *backend = w->value_halo.backend;
    if (w->m.values == w->own.values)
        return;
    backend->ops->copy(backend, w->m.values, w->own.values, sizeof(double) * csr_numbers(&w->own));
    halo_fill(&w->value_halo, w->m.values, w->own.nnz);
}
