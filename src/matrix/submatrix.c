#include "src/matrix/submatrix.h"

#include "kernels/arithmetic.h"
#include "kernels/cancellation.h"
#include "src/matrix/assembly.h"

#include <inttypes.h>
#include <string.h>

static int count_chosen(const bool *chosen, int side, int64_t block_row)
{
    int count = 0;
    for (int i = 0; i < side; i++)
        count += chosen[block_row * side + i];
    return count;
}

/* Collective. */
static int subset_block_size(const Distribution *d, const bool *chosen)
{
    int most = 1, least = MAX_BLOCK;
    for (int32_t row = 0; row < d->rows; row++) {
        const int count = count_chosen(chosen, client_block_size(d), row);
        most = count > most ? count : most;
        least = count && count < least ? count : least;
    }
    const double largest = team_max(d->team, most), smallest = team_min(d->team, least);
    return largest == smallest ? (int)largest : 1;
}

/* The subset's input ranges are the chosen rows of the whole's. */
static Status distribute(const Distribution *d, const bool *chosen, Distribution **out, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = d->arena.backend;
    Arena scratch = arena_on(backend);
    const int side = client_block_size(d);
    const MatrixShape shape = {
        .block_size = subset_block_size(d, chosen), .index_base = d->index_base, .is_complex = d->parts == 2};
    bool *at_home = HOST_ARRAY(&scratch, bool, home_rows(d) * side);
    int *owner = d->owner ? HOST_ARRAY(&scratch, int, home_rows(d) * side) : NULL;
    int64_t *home, count = 0;
    TRY(team_check(d->team, backend, err));
    TRY(exchange_back(&d->to_owners, backend, chosen, side * sizeof *chosen, at_home, err));
    for (int64_t row = 0; row < home_rows(d); row++)
        for (int left = count_chosen(at_home, side, row); left > 0; left -= shape.block_size, count++)
            if (owner)
                owner[count] = d->owner[row];
    TRY(offsets_create(&scratch, d->team, count, &home, err));
    TRY(distribution_create(backend, d->team, &shape, home, owner, out, err));
done:
    arena_free(&scratch);
    return rc;
}

/* Appends the places of the ghosts to those of the rank's own rows. */
static Status fetch_ghost_places(const Matrix *a, SubsetPlace *place, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    const ExchangePlan *plan = &a->halo.plan;
    if (plan->is_local)
        return STATUS_OK;
    const int64_t n = a->rows->block_size;
    const size_t size = n * sizeof *place;
    const int32_t *sent_row = arena_download(&scratch, a->halo.pack.source, plan->received, sizeof *sent_row);
    SubsetPlace *sent = arena_host(&scratch, plan->received, size), *arrived = arena_host(&scratch, plan->sent, size);
    TRY(team_check(a->team, a->backend, err));
    for (int64_t k = 0; k < plan->received; k++)
        memcpy(sent + k * n, place + sent_row[k] * n, size);
    TRY(exchange_back(plan, a->backend, sent, size, arrived, err));
    for (int64_t ghost = 0; ghost < a->halo.ghosts; ghost++)
        memcpy(place + (a->rows->rows + ghost) * n, arrived + plan->order[ghost] * n, size);
done:
    arena_free(&scratch);
    return rc;
}

static Status check_positions(const Matrix *a, Error *err)
{
    const int64_t values = a->local.blocks * a->rows->block_size * a->rows->block_size;
    if (values < INT32_MAX)
        return STATUS_OK;
    return fail(err, STATUS_NO_MEMORY,
                "rank %d cannot split its %" PRId64 " values, as the limit is %d; use more ranks", a->team->rank,
                values, INT32_MAX - 1);
}

Status subset_create(const Matrix *whole, const bool *chosen, RowSubset *out, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = whole->rows;
    *out = (RowSubset){.arena = arena_on(whole->backend), .whole = whole};
    int64_t *offsets;
    TRY(team_agree(d->team, check_positions(whole, err), err));
    TRY(distribute(d, chosen, &out->rows, err));
    const int64_t count = scalar_rows(out->rows), n = out->rows->block_size;
    int32_t *row_of = HOST_ARRAY(&out->arena, int32_t, count);
    int64_t *origin = HOST_ARRAY(&out->rows->arena, int64_t, count / d->parts);
    SubsetPlace *place = HOST_ARRAY(&out->arena, SubsetPlace, ((int64_t)d->rows + whole->halo.ghosts) * d->block_size);
    matrix_fetch_pattern(whole);
    TRY(offsets_create(&out->arena, d->team, count, &offsets, err));
    for (int32_t row = 0, next = 0; row < scalar_rows(d); row++) {
        place[row] = (SubsetPlace){-1, -1};
        if (!chosen[row / d->parts])
            continue;
        place[row] = (SubsetPlace){global_row(out->rows, next / n) * n + next % n, offsets[d->team->rank] + next};
        origin[next / d->parts] = client_row(d, row);
        row_of[next++] = row;
    }
    out->rows->origin = origin;
    out->offsets = offsets;
    out->row_of = row_of;
    out->place = place;
    out->from_whole = (GatherMap){count, 1, .source = arena_share(&out->arena, row_of, count, sizeof *row_of)};
    TRY(team_check(d->team, whole->backend, err));
    TRY(fetch_ghost_places(whole, place, err));
done:
    return rc;
}

void subset_trim(RowSubset *subset)
{
    arena_drop(&subset->arena, subset->place);
    subset->place = NULL;
}

void subset_release(RowSubset *subset)
{
    distribution_destroy(&subset->rows);
    arena_free(&subset->arena);
}

/* One scalar row's entries in a row of the interior or boundary part. Only counts them while `out` has no arrays. */
static void take_row(const Matrix *a, bool is_boundary, int32_t listed, int within, const SubsetPlace *place,
                     SubPattern *out)
{
    const Pattern *part = is_boundary ? &a->local.boundary.host : &a->local.interior.host;
    const int32_t n = a->rows->block_size, first_column = is_boundary ? a->rows->rows : 0;
    const int32_t first_block = is_boundary ? (int32_t)a->local.interior_blocks : 0;
    for (int32_t k = part->row_start[listed]; k < part->row_start[listed + 1]; k++)
        for (int32_t j = 0; j < n; j++) {
            const int32_t column = (first_column + part->column[k]) * n + j;
            if (place[column].number < 0)
                continue;
            if (out->column) {
                out->column[out->count] = column;
                out->source[out->count] = ((first_block + k) * n + within) * n + j;
            }
            out->count++;
        }
}

static void take_rows(const RowSubset *rows, const RowSubset *columns, SubPattern *out)
{
    const Matrix *a = rows->whole;
    const int32_t n = a->rows->block_size, boundary_rows = a->local.boundary.host.rows;
    out->count = 0;
    for (int32_t i = 0, listed = 0; i < out->rows && not_cancelled(i); out->start[++i] = out->count) {
        const int32_t row = rows->row_of[i] / n, within = rows->row_of[i] % n;
        while (listed < boundary_rows && a->local.boundary_rows[listed] < row)
            listed++;
        take_row(a, false, row, within, columns->place, out);
        if (listed < boundary_rows && a->local.boundary_rows[listed] == row)
            take_row(a, true, listed, within, columns->place, out);
    }
}

SubPattern subpattern_of(Arena *arena, const RowSubset *rows, const RowSubset *columns)
{
    SubPattern out = {.rows = (int32_t)scalar_rows(rows->rows)};
    out.start = HOST_ARRAY(arena, int32_t, (int64_t)out.rows + 1);
    if (!arena->failed)
        take_rows(rows, columns, &out);
    out.column = HOST_UNINIT(arena, int32_t, out.count);
    out.source = HOST_UNINIT(arena, int32_t, out.count);
    if (!arena->failed && !is_cancelled())
        take_rows(rows, columns, &out);
    return out;
}

/* The entries are assembled as a client's would be, which also sums the two matrices. */
Status submatrix_create(const RowSubset *subset, Coo extra, Submatrix *out, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *whole = subset->whole;
    Arena scratch = arena_on(whole->backend);
    *out = (Submatrix){.arena = arena_on(whole->backend), .whole = whole};
    const SubPattern own = subpattern_of(&scratch, subset, subset);
    const int64_t count = own.count + extra.count;
    int64_t *row = HOST_UNINIT(&scratch, int64_t, count), *column = HOST_UNINIT(&scratch, int64_t, count);
    TRY(team_check(whole->team, whole->backend, err));
    for (int32_t i = 0; i < own.rows; i++)
        for (int32_t k = own.start[i]; k < own.start[i + 1]; k++) {
            row[k] = subset->place[subset->row_of[i]].number;
            column[k] = subset->place[own.column[k]].number;
        }
    for (int64_t k = 0; k < extra.count; k++) {
        row[own.count + k] = extra.row[k];
        column[own.count + k] = extra.column[k];
    }
    out->from_whole =
        (GatherMap){own.count, 1, .source = arena_upload(&out->arena, own.source, own.count, sizeof(int32_t))};
    TRY(team_check(whole->team, whole->backend, err));
    const MatrixShape shape = {.block_size = subset->rows->block_size, .entry_size = 1};
    TRY(matrix_create(whole->backend, subset->rows, &shape,
                      &(MatrixEntries){.count = count, .row = row, .column = column}, &out->a, err));
done:
    arena_free(&scratch);
    return rc;
}

void submatrix_update(Submatrix *s, const GatherMap *extra, const double *values)
{
    Backend *backend = s->a->backend;
    Arena scratch = arena_on(backend);
    Assembly *local = &s->a->local;
    double *entries =
        local->map.source ? DEVICE_UNINIT(&scratch, double, s->a->entry_plan.received) : local->interior.values;
    if (backend->failure == BACKEND_OK) {
        backend->ops->gather(backend, &s->from_whole, s->whole->local.interior.values, false, entries);
        if (extra)
            backend->ops->gather(backend, extra, values, false, entries + s->from_whole.count);
        if (local->map.source)
            backend->ops->gather(backend, &local->map, entries, false, local->interior.values);
    }
    s->a->version++;
    arena_free(&scratch);
}

void submatrix_release(Submatrix *submatrix)
{
    matrix_destroy(&submatrix->a);
    arena_free(&submatrix->arena);
}

/* A complex entry x + iy is stored as [x -y; y x], so its first column is the number itself. */
GatherMap diagonal_map(Arena *arena, const Matrix *a)
{
    const Pattern *interior = &a->local.interior.host;
    const int32_t n = a->rows->block_size, parts = a->rows->parts;
    Error err;
    if (check_positions(a, &err) != STATUS_OK)
        backend_fail(a->backend, BACKEND_NO_MEMORY, "%s", err.message);
    int32_t *source = HOST_ARRAY(arena, int32_t, scalar_rows(a->rows));
    if (a->backend->failure != BACKEND_OK || !matrix_fetch_pattern(a))
        return (GatherMap){0};
    for (int32_t row = 0; row < interior->rows; row++) {
        const int32_t block =
            find_column(interior->column, interior->row_start[row], interior->row_start[row + 1], row);
        for (int32_t i = 0; i < n; i++)
            source[row * n + i] = (block * n + i) * n + i - i % parts;
    }
    return (GatherMap){scalar_rows(a->rows), 1,
                       .source = arena_share(arena, source, scalar_rows(a->rows), sizeof *source)};
}

double *diagonal_fetch(Arena *arena, const Matrix *a, const GatherMap *map)
{
    double *on_device = DEVICE_UNINIT(arena, double, map->count);
    if (a->backend->failure != BACKEND_OK)
        return NULL;
    a->backend->ops->gather(a->backend, map, a->local.interior.values, false, on_device);
    return a->backend->is_gpu ? arena_download(arena, on_device, map->count, sizeof *on_device) : on_device;
}
