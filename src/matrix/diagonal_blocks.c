#include "src/matrix/diagonal_blocks.h"

#include "kernels/arithmetic.h"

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

typedef struct {
    const Matrix *a;
    uint64_t *hash;
} RowHashes;

/* A sum does not depend on the order of the columns. A collision would only make one block larger. */
static void hash_column(void *context, int32_t block, int32_t row, int32_t column)
{
    const RowHashes *hashes = context;
    hashes->hash[row] += scrambled(matrix_global_column(hashes->a, column));
    (void)block;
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
    const bool from_pattern = !shape->variable_block_count && shape->block_size == 1;
    RowHashes hashes = {a, from_pattern ? HOST_ARRAY(arena, uint64_t, a->rows->rows) : NULL};
    *starts = HOST_ARRAY(arena, bool, scalar_rows(a->rows));
    TRY(team_check(a->team, arena->backend, err));
    if (from_pattern) {
        matrix_visit(a, hash_column, &hashes);
        mark_runs(a, hashes.hash, rows_stay, *starts);
    } else if (shape->variable_block_count) {
        TRY(team_agree(a->team, mark_client_blocks(a->rows, shape, client_sizes, rows_stay, *starts, err), err));
    } else {
        for (int64_t row = 0; row < a->rows->rows; row++)
            (*starts)[row * a->rows->block_size] = true;
    }
done:
    arena_drop(arena, hashes.hash);
    return rc;
}
