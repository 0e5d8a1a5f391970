/* With E = inv(D) C, the term is two SpMVs: t = E x, then y -= B^T t; or, transposed, t = B x, then y -= E^T t. Each
 * rank multiplies with its own cells, and t is summed over the ranks for the wells that span several. */
#include "src/matrix/wells.h"

#include "kernels/residual.h"
#include "src/base/stream_comm.h"
#include "src/matrix/assembly.h"

#include <stdlib.h>

typedef struct {
    int32_t row, column, entry;
} CooEntry;

/* One of the two SpMVs. It has one pattern, with values for the plain term and for the transposed one. */
typedef struct {
    CooEntry *places;
    LocalMatrix matrix[2];
    Spmv *spmv[2];
} Factor;

struct Wells {
    Arena arena;
    const Team *team;
    int32_t unknowns, shared, count;
    Factor to_wells, to_cells;
    double *t;
    double *exchange; /* pinned: the shared part of t */
    double *sorted;   /* host: one factor's values */
    Arena listing;    /* holds the entries */
    WellEntries entries;
};

static int compare_places(const void *left, const void *right)
{
    const CooEntry *a = left, *b = right;
    if (a->row != b->row)
        return a->row < b->row ? -1 : 1;
    return a->column != b->column ? a->column - b->column : a->entry - b->entry;
}

/* As a boundary part, which lists only the rows that have entries, and adds to its result. */
static void factor_create(Arena *arena, int32_t count, const int32_t *row, const int32_t *column, Factor *factor)
{
    CooEntry *places = factor->places = HOST_ARRAY(arena, CooEntry, count);
    int32_t *start = HOST_ARRAY(arena, int32_t, (int64_t)count + 1), *row_of = HOST_ARRAY(arena, int32_t, count);
    int32_t *sorted_column = HOST_ARRAY(arena, int32_t, count), rows = 0;
    if (arena->failed)
        return;
    for (int32_t e = 0; e < count; e++)
        places[e] = (CooEntry){row[e], column[e], e};
    qsort(places, (size_t)count, sizeof *places, compare_places);
    for (int32_t e = 0; e < count; e++) {
        if (!e || places[e].row != places[e - 1].row)
            row_of[rows++] = places[e].row;
        start[rows] = e + 1;
        sorted_column[e] = places[e].column;
    }
    LocalMatrix pattern = {.host = {rows, 1, start, sorted_column},
                           .row_of = arena_share(arena, row_of, rows, sizeof *row_of)};
    share_pattern(arena, &pattern);
    for (int side = 0; side < 2; side++) {
        factor->matrix[side] = pattern;
        factor->matrix[side].values = DEVICE_ARRAY(arena, double, count);
        if (!arena->failed)
            factor->spmv[side] = arena->backend->ops->native->spmv_create(arena->backend, &factor->matrix[side]);
    }
}

static Wells *wells_create(const Distribution *rows, const WellEntries *entries)
{
    Wells *wells = arena_object(rows->arena.backend, sizeof *wells);
    if (!wells)
        return NULL;
    wells->team = rows->team;
    wells->unknowns = entries->unknowns;
    wells->shared = entries->shared;
    wells->count = entries->count;
    wells->t = DEVICE_ARRAY(&wells->arena, double, entries->unknowns);
    wells->exchange = arena_pinned(&wells->arena, entries->shared, sizeof(double));
    wells->sorted = HOST_ARRAY(&wells->arena, double, entries->count);
    factor_create(&wells->arena, entries->count, entries->unknown, entries->row, &wells->to_wells);
    factor_create(&wells->arena, entries->count, entries->row, entries->unknown, &wells->to_cells);
    return wells;
}

void wells_destroy(Wells **pointer)
{
    Wells *wells = *pointer;
    if (!wells)
        return;
    for (int side = 0; side < 2; side++) {
        wells->arena.backend->ops->native->spmv_destroy(wells->to_wells.spmv[side]);
        wells->arena.backend->ops->native->spmv_destroy(wells->to_cells.spmv[side]);
    }
    arena_free(&wells->listing);
    arena_free(&wells->arena);
    *pointer = NULL;
}

static bool has_pattern(const Wells *wells, const WellEntries *entries)
{
    bool same = wells && wells->unknowns == entries->unknowns && wells->shared == entries->shared &&
                wells->count == entries->count;
    for (int32_t e = 0; same && e < entries->count; e++) {
        const CooEntry *place = &wells->to_wells.places[e];
        same = place->row == entries->unknown[place->entry] && place->column == entries->row[place->entry];
    }
    return same;
}

static void fill(const Wells *wells, const Factor *factor, bool transposed, double sign, const double *values)
{
    Backend *backend = wells->arena.backend;
    for (int32_t e = 0; e < wells->count; e++)
        wells->sorted[e] = sign * values[factor->places[e].entry];
    backend->ops->copy(backend, factor->matrix[transposed].values, wells->sorted,
                       (size_t)wells->count * sizeof *values);
    backend->ops->wait(backend);
}

Status wells_set(const Distribution *rows, const WellsInput *input, Wells **wells, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = rows->arena.backend;
    Arena scratch = arena_on(backend);
    Wells *spare = NULL;
    WellEntries entries;
    if (!input->count) {
        wells_destroy(wells);
        return STATUS_OK;
    }
    TRY(well_entries_list(rows, input, &scratch, &entries, err));
    const bool changed = !has_pattern(*wells, &entries);
    if (changed)
        spare = wells_create(rows, &entries);
    TRY(team_check(rows->team, backend, err));
    if (changed) {
        wells_destroy(wells);
        *wells = spare;
        spare = NULL;
    }
    arena_free(&(*wells)->listing);
    (*wells)->listing = scratch;
    (*wells)->entries = entries;
    scratch = arena_on(backend);
    fill(*wells, &(*wells)->to_wells, false, 1, entries.e);
    fill(*wells, &(*wells)->to_cells, false, -1, entries.b);
    fill(*wells, &(*wells)->to_wells, true, 1, entries.b);
    fill(*wells, &(*wells)->to_cells, true, -1, entries.e);
    TRY(team_check(rows->team, backend, err));
done:
    wells_destroy(&spare);
    arena_free(&scratch);
    return rc;
}

const WellEntries *wells_entries(const Wells *wells) { return &wells->entries; }

static void clear_t(Wells *wells)
{
    Backend *backend = wells->arena.backend;
    backend->ops->clear(backend, wells->t, (size_t)wells->unknowns * sizeof *wells->t);
}

static void sum_shared_t(Wells *wells)
{
    Backend *backend = wells->arena.backend;
    const size_t bytes = (size_t)wells->shared * sizeof *wells->t;
    if (!wells->shared)
        return;
    if (in_stream_section(wells->team)) {
        stream_sum(wells->team, wells->t, wells->shared);
        return;
    }
    backend->ops->copy(backend, wells->exchange, wells->t, bytes);
    backend->ops->wait(backend);
    MPI_Allreduce(MPI_IN_PLACE, wells->exchange, wells->shared, MPI_DOUBLE, MPI_SUM, wells->team->comm);
    backend->ops->copy(backend, wells->t, wells->exchange, bytes);
}

void wells_subtract(Wells *wells, bool transposed, const double *x, double *y)
{
    const SparseOps *ops = wells->arena.backend->ops->native;
    clear_t(wells);
    ops->spmv(wells->to_wells.spmv[transposed], x, wells->t);
    sum_shared_t(wells);
    ops->spmv(wells->to_cells.spmv[transposed], wells->t, y);
}

void wells_add_abs(Wells *wells, bool transposed, const double *x, double *y)
{
    const LocalMatrix *first = &wells->to_wells.matrix[transposed], *second = &wells->to_cells.matrix[transposed];
    clear_t(wells);
    RESIDUAL_STEP(wells->arena.backend, abs_product, first->host.rows, &(AbsProduct){*first, x, wells->t});
    sum_shared_t(wells);
    RESIDUAL_STEP(wells->arena.backend, abs_product, second->host.rows, &(AbsProduct){*second, wells->t, y});
}
