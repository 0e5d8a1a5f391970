/* Patterns made from other patterns: products, transposes, and rows from other ranks. */
#include "src/precond/amg/dist_csr.h"

#include "kernels/steps/step.h"

#include <inttypes.h>

Csr csr_begin(Arena *arena, int32_t rows)
{
    return (Csr){.rows = rows, .start = DEVICE_ARRAY(arena, int32_t, (int64_t)rows + 1)};
}

void csr_reserve(Arena *arena, Csr *m, int64_t entries)
{
    if (entries >= INT32_MAX)
        backend_fail(arena->backend, BACKEND_NO_MEMORY,
                     "multigrid needs %" PRId64 " entries in one matrix of a rank, and the limit is %d; use more ranks",
                     entries, INT32_MAX - 1);
    m->entries = entries < INT32_MAX ? (int32_t)entries : 0;
    m->column = DEVICE_ARRAY(arena, int32_t, m->entries);
    m->values = DEVICE_ARRAY(arena, double, m->entries);
}

void csr_allocate(Arena *arena, Csr *m) { csr_reserve(arena, m, MULTIGRID(arena->backend, scan, m->rows, m->start)); }

Csr csr_product(Arena *arena, const Csr *a, const Csr *b, int32_t columns)
{
    Csr c = csr_begin(arena, a->rows);
    MULTIGRID(arena->backend, spgemm_symbolic, a, b, columns, &c);
    csr_allocate(arena, &c);
    MULTIGRID(arena->backend, spgemm_symbolic, a, b, columns, &c);
    return c;
}

Csr csr_transpose(Arena *arena, const Csr *m, int32_t columns, GatherMap *map)
{
    Backend *backend = arena->backend;
    Transposition t = {*m, csr_begin(arena, columns), DEVICE_ARRAY(arena, int32_t, columns),
                       DEVICE_ARRAY(arena, int32_t, m->entries)};
    MULTIGRID(backend, count_columns, m->entries, &t);
    csr_allocate(arena, &t.to);
    MULTIGRID(backend, deal_entries, m->rows, &t);
    MULTIGRID(backend, order_entries, columns, &t);
    arena_drop(arena, t.next);
    *map = (GatherMap){.count = m->entries, .width = 1, .source = t.source};
    return t.to;
}

Status square_create(Arena *arena, const Csr *m, const Numbering *columns, Square *out, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = arena->backend;
    Arena scratch = arena_on(backend);
    const int32_t ghosts = columns->host.ghosts;
    Renumbering renumbering = {.from = m->column, .before = columns->device};
    *out = (Square){*m, *columns, {0}};
    if (ghosts) {
        renumbering.used = DEVICE_ARRAY(&scratch, uint8_t, ghosts);
        MULTIGRID(backend, mark_ghosts, m->entries, &renumbering);
        const uint8_t *used = arena_download(&scratch, renumbering.used, ghosts, sizeof *used);
        int64_t *needed = HOST_ARRAY(&scratch, int64_t, ghosts), count = 0;
        for (int32_t g = 0; needed && g < ghosts; g++)
            if (used[g])
                needed[count++] = columns->host.global[g];
        out->columns = numbering_create(arena, columns->team, columns->offsets, count, needed);
        renumbering.after = out->columns.device;
        renumbering.to = out->m.column = DEVICE_ARRAY(arena, int32_t, m->entries);
        MULTIGRID(backend, renumber, m->entries, &renumbering);
    }
    TRY(numbering_halo(arena, &out->columns, 1, &out->halo, NULL, err));
done:
    arena_free(&scratch);
    return rc;
}

/* For each ghost of a halo, the integer at its place in a device array of its owner's. */
static Status fetch_integers(Arena *scratch, const Halo *halo, const int32_t *integers, const Columns *as_columns,
                             int64_t **fetched, Error *err)
{
    Backend *backend = scratch->backend;
    const int32_t lent = (int32_t)halo->wishes.received;
    const Picking picking = {
        .position = halo->pack.source, .integers = integers, .picked = DEVICE_ARRAY(scratch, int32_t, lent)};
    MULTIGRID(backend, pick_integers, lent, &picking);
    const int32_t *picked = arena_download(scratch, picking.picked, lent, sizeof *picked);
    int64_t *answers = HOST_ARRAY(scratch, int64_t, lent);
    *fetched = HOST_ARRAY(scratch, int64_t, halo->ghosts);
    const Status rc = team_check(halo->wishes.team, backend, err);
    if (rc != STATUS_OK)
        return rc;
    for (int32_t k = 0; k < lent; k++)
        answers[k] = as_columns ? global_column(as_columns, picked[k]) : picked[k];
    return exchange_back(&halo->wishes, backend, answers, sizeof *answers, *fetched, err);
}

/* Makes the halo of the entries in the borrowed rows. `ends` gets each such row's end in the widened matrix. */
static Status borrow_entries(Arena *arena, Arena *scratch, const Halo *rows, Widened *w, int32_t **ends, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = rows->wishes.team;
    int64_t *begin, *end, count = 0;
    TRY(fetch_integers(scratch, rows, w->own.start, NULL, &begin, err));
    TRY(fetch_integers(scratch, rows, w->own.start + 1, NULL, &end, err));
    for (int32_t g = 0; g < rows->ghosts; g++)
        count += end[g] - begin[g];
    w->m = csr_begin(arena, w->own.rows + rows->ghosts);
    csr_reserve(arena, &w->m, w->own.entries + count);
    int *owner = HOST_ARRAY(scratch, int, count);
    int32_t *position = HOST_ARRAY(scratch, int32_t, count), k = 0;
    *ends = HOST_ARRAY(scratch, int32_t, rows->ghosts);
    TRY(team_check(team, arena->backend, err));
    for (int32_t g = 0; g < rows->ghosts; g++) {
        const int lender = rank_holding(rows->wishes.send_start, team->size, g);
        for (int64_t at = begin[g]; at < end[g]; at++, k++) {
            owner[k] = lender;
            position[k] = (int32_t)at;
        }
        (*ends)[g] = w->own.entries + k;
    }
    TRY(halo_of_items(arena, team, 1, k, owner, position, &w->entries, NULL, err));
done:
    return rc;
}

Status widen(Arena *arena, const Csr *m, const Numbering *columns, const Halo *rows, Widened *out, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = arena->backend;
    Arena scratch = arena_on(backend);
    *out = (Widened){*m, *m, *columns, {0}};
    if (rows->wishes.stays)
        return STATUS_OK;
    int32_t *ends;
    int64_t *borrowed;
    TRY(team_check(columns->team, backend, err));
    TRY(borrow_entries(arena, &scratch, rows, out, &ends, err));
    TRY(fetch_integers(&scratch, &out->entries, m->column, &columns->host, &borrowed, err));

    const int32_t count = out->entries.ghosts;
    int64_t *needed = HOST_ARRAY(&scratch, int64_t, (int64_t)count + columns->host.ghosts);
    int32_t *local = HOST_ARRAY(&scratch, int32_t, count);
    TRY(team_check(columns->team, backend, err));
    memcpy(needed, borrowed, sizeof *needed * count);
    memcpy(needed + count, columns->host.global, sizeof *needed * columns->host.ghosts);
    out->columns = numbering_create(arena, columns->team, columns->offsets, count + columns->host.ghosts, needed);
    TRY(team_check(columns->team, backend, err));
    for (int32_t k = 0; k < count; k++)
        local[k] = local_column(&out->columns.host, borrowed[k]);

    MULTIGRID(backend, renumber, m->entries,
              &(Renumbering){m->column, out->m.column, columns->device, out->columns.device, NULL});
    backend->ops->copy(backend, out->m.column + m->entries, local, sizeof *local * count);
    backend->ops->copy(backend, out->m.start, m->start, sizeof *ends * (m->rows + (size_t)1));
    backend->ops->copy(backend, out->m.start + m->rows + 1, ends, sizeof *ends * rows->ghosts);
    TRY(team_check(columns->team, backend, err));
done:
    arena_free(&scratch);
    return rc;
}

void widened_update(Widened *w)
{
    Backend *backend = w->entries.backend;
    if (w->m.values == w->own.values)
        return;
    backend->ops->copy(backend, w->m.values, w->own.values, sizeof(double) * w->own.entries);
    halo_fill(&w->entries, w->m.values, w->own.entries);
}
