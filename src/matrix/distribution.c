#include "src/matrix/distribution.h"

#include "kernels/cancellation.h"

#include <inttypes.h>
#include <math.h>

/* Sends each row's number to its owner. */
static Status list_rows(Distribution *d, const int *owner, Error *err)
{
    Status rc = STATUS_OK;
    int64_t *numbers = HOST_ARRAY(&d->arena, int64_t, home_rows(d));
    int *owner_copy = HOST_ARRAY(&d->arena, int, home_rows(d));
    TRY(team_check(d->team, d->arena.backend, err));
    for (int64_t row = 0; row < home_rows(d); row++) {
        numbers[row] = d->home[d->team->rank] + row;
        owner_copy[row] = owner[row];
    }
    d->owner = owner_copy;
    d->listed = exchange_forward(&d->to_owners, &d->arena, numbers, sizeof *numbers, err);
    TRY(d->listed ? STATUS_OK : err->status);
    arena_drop(&d->arena, numbers);
done:
    return rc;
}

Status distribution_create(Backend *backend, const Team *team, const MatrixShape *shape, const int64_t *home,
                           const int *owner, Distribution **out, Error *err)
{
    Status rc = STATUS_OK;
    Distribution *d = arena_object(backend, sizeof *d);
    int64_t *home_copy = d ? HOST_ARRAY(&d->arena, int64_t, team->size + 1) : NULL;
    TRY(team_check(team, backend, err));
    for (int rank = 0; rank <= team->size; rank++)
        home_copy[rank] = home[rank];
    d->team = team;
    d->parts = shape_parts(shape);
    d->block_size = shape->block_size * d->parts;
    d->index_base = shape->index_base;
    d->home = home_copy;
    TRY(exchange_plan_create(&d->arena, team, home_rows(d), owner, &d->to_owners, err));
    d->diagonal_block_count = d->rows = (int32_t)d->to_owners.received;
    if (scalar_rows(d) >= INT32_MAX)
        rc = fail(err, STATUS_NO_MEMORY, "rank %d would own %" PRId64 " rows, and the limit is %d; use more ranks",
                  team->rank, scalar_rows(d), INT32_MAX - 1);
    TRY(team_agree(team, rc, err));
    if (owner && !d->to_owners.is_local)
        TRY(list_rows(d, owner, err));
    *out = d;
    d = NULL;
done:
    distribution_destroy(&d);
    return rc;
}

Status row_owners(Arena *arena, const Distribution *d, int64_t count, const int64_t *rows, int **owners, Error *err)
{
    if (d->owner)
        return distributed_lookup(arena, d->team, d->home, d->owner, count, rows, owners, err);
    *owners = HOST_ARRAY(arena, int, count);
    for (int64_t k = 0; *owners && k < count && not_cancelled(k); k++)
        (*owners)[k] = rank_holding(d->home, d->team->size, rows[k]);
    return team_check(d->team, arena->backend, err);
}

void distribution_destroy(Distribution **distribution)
{
    if (*distribution)
        arena_free(&(*distribution)->arena);
    *distribution = NULL;
}

Status distribution_set_diagonal_blocks(Distribution *d, const bool *starts, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(d->arena.backend);
    const bool *owned = exchange_forward(&d->to_owners, &scratch, starts, d->block_size * sizeof *starts, err);
    TRY(owned ? STATUS_OK : err->status);
    int32_t count = 0;
    for (int32_t row = 0; row < scalar_rows(d); row++)
        count += owned[row];
    int32_t *start = HOST_ARRAY(&d->arena, int32_t, (int64_t)count + 1);
    TRY(team_check(d->team, d->arena.backend, err));
    for (int32_t row = 0, k = 0; row < scalar_rows(d); row++)
        if (owned[row])
            start[k++] = row;
    start[count] = (int32_t)scalar_rows(d);
    d->diagonal_block_count = count;
    d->diagonal_block_start = start;
done:
    arena_free(&scratch);
    return rc;
}

int64_t client_row(const Distribution *d, int64_t scalar_row)
{
    if (d->origin)
        return d->origin[scalar_row / d->parts];
    return (global_row(d, scalar_row / d->block_size) * d->block_size + scalar_row % d->block_size) / d->parts +
           d->index_base;
}

int64_t first_client_row(const Distribution *d, int64_t global_scalar_row)
{
    const double first = team_min(d->team, global_scalar_row < 0 ? INFINITY : (double)global_scalar_row);
    if (isinf(first))
        return -1;
    const int64_t row = (int64_t)first, local = local_row(d, row / d->block_size);
    return team_total(d->team, local < 0 ? 0 : client_row(d, local * d->block_size + row % d->block_size));
}

Status vector_import(const Distribution *d, const double *at_home, double *on_device, Error *err)
{
    Backend *backend = d->arena.backend;
    Arena scratch = arena_on(backend);
    const double *owned = exchange_forward(&d->to_owners, &scratch, at_home, d->block_size * sizeof *at_home, err);
    if (owned)
        backend->ops->copy(backend, on_device, owned, (size_t)scalar_rows(d) * sizeof *owned);
    backend->ops->wait(backend);
    arena_free(&scratch);
    return owned ? STATUS_OK : err->status;
}

Status vector_export(const Distribution *d, const double *on_device, double *at_home, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = d->arena.backend;
    Arena scratch = arena_on(backend);
    double *owned = d->to_owners.is_local ? at_home : HOST_ARRAY(&scratch, double, scalar_rows(d));
    if (!scratch.failed)
        backend->ops->copy(backend, owned, on_device, (size_t)scalar_rows(d) * sizeof *owned);
    TRY(team_check(d->team, backend, err));
    if (!d->to_owners.is_local)
        TRY(exchange_back(&d->to_owners, backend, owned, d->block_size * sizeof *owned, at_home, err));
done:
    arena_free(&scratch);
    return rc;
}
