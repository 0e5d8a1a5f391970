#include "src/precond/amg/condensed.h"

/* The ghosts' numbers once each rank's rows are consecutive. They ascend, as the ghosts are grouped by owner. */
static Status number_columns(Arena *arena, const Matrix *a, int side, Numbering *columns, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    const Route *wishes = &a->halo.wishes;
    const int64_t ghosts = a->halo.ghosts;
    const int32_t *lent = download(&scratch, a->halo.pack.source, wishes->received, sizeof *lent);
    int32_t *position = HOST_ARRAY(&scratch, int32_t, ghosts);
    int64_t *needed = HOST_ARRAY(&scratch, int64_t, ghosts * side), *offsets;
    TRY(offsets_create(arena, a->team, (int64_t)a->rows->rows * side, &offsets, err));
    TRY(route_back(wishes, a->backend, lent, sizeof *lent, position, err));
    for (int64_t g = 0; g < ghosts * side; g++)
        needed[g] = offsets[rank_holding(wishes->send_start, a->team->size, g / side)] +
                    (int64_t)position[wishes->order[g / side]] * side + g % side;
    *columns = numbering_create(arena, a->team, offsets, ghosts * side, needed);
done:
    arena_free(&scratch);
    return rc;
}

/* The client's numbers make the first coarsening the same on any number of ranks. */
static const int64_t *name_rows(Arena *arena, const Distribution *d, int side)
{
    const int64_t rows = (int64_t)d->rows * side;
    int64_t *names = d->team->size > 1 ? HOST_ARRAY(arena, int64_t, rows) : NULL;
    for (int64_t i = 0; names && i < rows; i++)
        names[i] = d->global[i / side] * side + i % side;
    return names ? arena_share(arena, names, rows, sizeof *names) : NULL;
}

Status condensed_create(Arena *arena, const Matrix *a, const double *left, const double *right, Condensed *out,
                        Error *err)
{
    Status rc = STATUS_OK;
    const int n = a->rows->block_size, side = left ? 1 : n;
    Csr *m = &out->a.m;
    TRY(number_columns(arena, a, side, &out->a.columns, err));
    *m = csr_begin(arena, a->rows->rows * side);
    csr_reserve(arena, m, a->local.blocks * side);
    out->names = name_rows(arena, a->rows, side);
    out->steps = (Condensing){.interior = a->local.interior,
                              .boundary = a->local.boundary,
                              .out = *m,
                              .left = left,
                              .right = right,
                              .reduced = left ? DEVICE_ARRAY(arena, double, a->local.blocks *n) : NULL,
                              .zero_diagonal = DEVICE_ARRAY(arena, int32_t, 2)};
    MULTIGRID(a->backend, condense_pattern, m->rows, &out->steps);
    TRY(numbering_halo(arena, &out->a.columns, 1, &out->a.halo, NULL, err));
done:
    return rc;
}

Status condensed_update(Condensed *c, int32_t *zero_diagonal, Error *err)
{
    Backend *backend = c->a.halo.backend;
    int32_t *found = c->steps.zero_diagonal, from_end = 0;
    backend->ops->copy(backend, found, found + 1, sizeof *found);
    MULTIGRID(backend, condense_values, c->a.m.rows, &c->steps);
    backend->ops->copy(backend, &from_end, found, sizeof *found);
    const Status rc = team_check(c->a.columns.team, backend, err);
    *zero_diagonal = from_end ? c->a.m.rows - from_end : -1;
    return rc;
}
