#include "src/matrix/diagonal_blocks.h"

#include <inttypes.h>

enum { MAX_RUN = 64 };

static Status mark_client_blocks(const Distribution *d, const MatrixShape *shape, const int32_t *sizes, bool rows_stay,
                                 bool *starts, Error *err)
{
    const int64_t first = d->home[d->team->rank] * shape->block_size, end = first + scalar_rows(d) / d->parts;
    int64_t row = 0;
    for (int64_t k = 0; k < shape->variable_block_count; row += sizes[k++]) {
        if (sizes[k] < 1 || sizes[k] > MAX_BLOCK / d->parts)
            return fail(err, STATUS_BAD_INPUT, "variable block %" PRId64 " has size %d; sizes run from 1 to %d",
                        k + d->index_base, sizes[k], MAX_BLOCK / d->parts);
        if (row >= first && row < end)
            starts[(row - first) * d->parts] = true;
        if (rows_stay && row < first && row + sizes[k] > first && first < end)
            return fail(err, STATUS_BAD_INPUT,
                        "the row range of rank %d begins inside variable block %" PRId64 " (rows %" PRId64
                        " to %" PRId64 "); a block cannot be split between ranks",
                        d->team->rank, k + d->index_base, row + d->index_base, row + sizes[k] - 1 + d->index_base);
    }
    if (row != shape->rows)
        return fail(err, STATUS_BAD_INPUT,
                    "the variable block sizes add up to %" PRId64 ", but the matrix has %" PRId64 " rows", row,
                    shape->rows);
    return STATUS_OK;
}

static RowSet ghost_columns(Arena *arena, const Matrix *a)
{
    return (RowSet){a->halo.ghosts, 0, arena_share(arena, a->halo.global, a->halo.ghosts, sizeof(int64_t))};
}

/* Collective. Whether the previous rank's last row may be like this one's first. An empty rank cannot tell. */
static bool may_continue_a_run(const Matrix *a, const uint64_t *hash)
{
    const Team *team = a->team;
    const int32_t rows = a->rows->rows;
    uint64_t first = 0, last = 0, before = 0;
    if (rows) {
        a->backend->ops->copy(a->backend, &first, hash, sizeof first);
        a->backend->ops->copy(a->backend, &last, hash + rows - 1, sizeof last);
        a->backend->ops->wait(a->backend);
    }
    MPI_Sendrecv(&last, 1, MPI_UINT64_T, team->rank + 1 < team->size ? team->rank + 1 : MPI_PROC_NULL, 0, &before, 1,
                 MPI_UINT64_T, team->rank ? team->rank - 1 : MPI_PROC_NULL, 0, team->comm, MPI_STATUS_IGNORE);
    return !rows || (team->rank && before == first);
}

/* Collective. Rows with the same hash are taken to have the same pattern: a collision only makes one block larger.
 * `*hash` stays NULL if no two neighbours are alike. */
static Status hash_rows(const Matrix *a, bool rows_stay, Arena *arena, const uint64_t **hash, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = a->backend;
    const int32_t rows = a->rows->rows;
    uint64_t *on_device = DEVICE_ARRAY(arena, uint64_t, rows);
    int32_t *found = DEVICE_ARRAY(arena, int32_t, 1);
    ASSEMBLY_STEP(backend, hash_rows, rows, &(RowHashes){a->local.interior, owned_rows(a->rows), on_device});
    ASSEMBLY_STEP(backend, hash_rows, a->local.boundary.host.rows,
                  &(RowHashes){a->local.boundary, ghost_columns(arena, a), on_device});
    ASSEMBLY_STEP(backend, find_equal_neighbours, rows ? rows - 1 : 0, &(EqualNeighbours){on_device, found});
    const int32_t *any = arena_download(arena, found, 1, sizeof *found);
    TRY(team_check(a->team, backend, err));
    const bool across_ranks = !rows_stay && may_continue_a_run(a, on_device);
    if (team_total(a->team, *any || across_ranks))
        *hash = arena_download(arena, on_device, rows, sizeof *on_device);
    TRY(team_check(a->team, backend, err));
done:
    return rc;
}

/* A run that reaches the end of a rank's range continues in the next, so the blocks do not depend on the ranks. */
static void mark_runs(const Matrix *a, const uint64_t *hash, bool rows_stay, bool *starts)
{
    const Team *team = a->team;
    struct {
        uint64_t hash, length;
    } run = {0, 0};
    if (!rows_stay && team->rank > 0)
        MPI_Recv(&run, 2, MPI_UINT64_T, team->rank - 1, 0, team->comm, MPI_STATUS_IGNORE);
    for (int32_t row = 0; row < a->rows->rows; row++) {
        const bool begins = !run.length || run.length == MAX_RUN || hash[row] != run.hash;
        starts[(int64_t)row * a->rows->parts] = begins;
        run.length = begins ? 1 : run.length + 1;
        run.hash = hash[row];
    }
    if (!rows_stay && team->rank + 1 < team->size)
        MPI_Send(&run, 2, MPI_UINT64_T, team->rank + 1, 0, team->comm);
}

Status mark_diagonal_blocks(const Matrix *a, const MatrixShape *shape, const int32_t *client_sizes, bool rows_stay,
                            Arena *arena, bool **starts, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    const uint64_t *hash = NULL;
    *starts = NULL;
    if (!shape->variable_block_count && shape->block_size == 1)
        TRY(hash_rows(a, rows_stay, &scratch, &hash, err));
    if (!shape->variable_block_count && !hash)
        goto done;
    *starts = HOST_ARRAY(arena, bool, scalar_rows(a->rows));
    TRY(team_check(a->team, arena->backend, err));
    if (hash)
        mark_runs(a, hash, rows_stay, *starts);
    else
        TRY(team_agree(a->team, mark_client_blocks(a->rows, shape, client_sizes, rows_stay, *starts, err), err));
done:
    arena_free(&scratch);
    return rc;
}
