#include "src/precond/amg/scalar_system.h"

/* The ghosts' numbers once each rank's rows are consecutive. They ascend, as the ghosts are grouped by owner. */
static Status number_columns(Arena *arena, const Matrix *a, int side, int32_t rows, Numbering *columns, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    const ExchangePlan *wishes = &a->halo.wishes;
    const int64_t ghosts = a->halo.ghosts;
    const int32_t *lent = arena_download(&scratch, a->halo.pack.source, wishes->received, sizeof *lent);
    int32_t *position = HOST_ARRAY(&scratch, int32_t, ghosts);
    int64_t *needed = HOST_ARRAY(&scratch, int64_t, ghosts * side), *offsets;
    TRY(offsets_create(arena, a->team, rows, &offsets, err));
    TRY(exchange_back(wishes, a->backend, lent, sizeof *lent, position, err));
    for (int64_t g = 0; g < ghosts * side; g++)
        needed[g] = offsets[rank_holding(wishes->send_start, a->team->size, g / side)] +
                    (int64_t)position[wishes->order[g / side]] * side + g % side;
    *columns = numbering_create(arena, a->team, offsets, ghosts * side, needed);
done:
    arena_free(&scratch);
    return rc;
}

/* The client's numbers make the first coarsening the same on any number of ranks. */
static const int64_t *name_rows(Arena *arena, const Distribution *d, int side, int32_t rows)
{
    int64_t *names = d->team->size > 1 ? HOST_ARRAY(arena, int64_t, rows) : NULL;
    for (int64_t i = 0; names && i < rows; i++)
        names[i] = i / side < d->rows ? d->global[i / side] * side + i % side : -i;
    return names ? arena_share(arena, names, rows, sizeof *names) : NULL;
}

Status scalar_system_create(const Matrix *a, const ScalarExtraction *given, int32_t further_rows, ScalarSystem **out,
                            Error *err)
{
    Status rc = STATUS_OK;
    const int n = a->rows->block_size, side = given->left ? 1 : n;
    const int32_t rows = a->rows->rows * side + further_rows;
    const Pattern *wells = &given->wells.host;
    const int64_t entries = a->local.blocks * side + (wells->rows ? wells->row_start[wells->rows] : 0);
    ScalarSystem *c = arena_object(a->backend, sizeof *c);
    TRY(team_check(a->team, a->backend, err));
    Arena *arena = &c->arena;
    TRY(number_columns(arena, a, side, rows, &c->a.columns, err));
    c->a.m = csr_begin(arena, rows);
    csr_reserve(arena, &c->a.m, entries);
    c->names = name_rows(arena, a->rows, side, rows);
    c->steps = *given;
    c->steps.interior = a->local.interior;
    c->steps.boundary = a->local.boundary;
    c->steps.out = c->a.m;
    c->steps.reduced = given->left ? DEVICE_ARRAY(arena, double, entries *n) : NULL;
    c->steps.zero_diagonal = DEVICE_ARRAY(arena, int32_t, 1);
    MULTIGRID(a->backend, extract_pattern, rows, &c->steps);
    TRY(numbering_halo(arena, &c->a.columns, 1, &c->a.halo, NULL, err));
    *out = c;
    c = NULL;
done:
    scalar_system_destroy(&c);
    return rc;
}

void scalar_system_destroy(ScalarSystem **condensed)
{
    if (!*condensed)
        return;
    hierarchy_destroy(&(*condensed)->hierarchy);
    arena_free(&(*condensed)->arena);
    *condensed = NULL;
}

Status scalar_system_update(ScalarSystem *c, int32_t *zero_diagonal, Error *err)
{
    Backend *backend = c->a.halo.backend;
    int32_t *found = c->steps.zero_diagonal, from_end = 0;
    backend->ops->clear(backend, found, sizeof *found);
    MULTIGRID(backend, extract_values, c->a.m.rows, &c->steps);
    backend->ops->copy(backend, &from_end, found, sizeof *found);
    const Status rc = team_check(c->a.columns.team, backend, err);
    *zero_diagonal = from_end ? c->a.m.rows - from_end : -1;
    return rc;
}
