#include "src/matrix/upload.h"

#include "src/matrix/assembly.h"
#include "src/matrix/diagonal_blocks.h"
#include "src/matrix/nodes.h"

#include <inttypes.h>

static Status choose_homes(const Team *team, const MatrixShape *shape, const int64_t *ranges, int64_t *home, Error *err)
{
    const int64_t block_rows = shape->rows / shape->block_size;
    for (int rank = 0; rank <= team->size; rank++)
        home[rank] = block_rows / team->size * rank + (rank < block_rows % team->size ? rank : block_rows % team->size);
    if (!shape->row_range_count)
        return STATUS_OK;
    if (ranges[0] != 0 || ranges[team->size] != shape->rows)
        return fail(err, STATUS_BAD_INPUT,
                    "the row ranges run from %" PRId64 " to %" PRId64 ", and must run from 0 to %" PRId64, ranges[0],
                    ranges[team->size], shape->rows);
    for (int rank = 0; rank < team->size; rank++) {
        if (ranges[rank + 1] < ranges[rank])
            return fail(err, STATUS_BAD_INPUT,
                        "the row range of rank %d ends at %" PRId64 ", before its start at %" PRId64, rank,
                        ranges[rank + 1], ranges[rank]);
        if (ranges[rank] % shape->block_size)
            return fail(err, STATUS_BAD_INPUT,
                        "the row range of rank %d starts at %" PRId64 ", which is no multiple of the block size %d",
                        rank, ranges[rank], shape->block_size);
        home[rank] = ranges[rank] / shape->block_size;
    }
    return STATUS_OK;
}

static Status place(Backend *backend, const Team *team, const MatrixShape *shape, const MatrixEntries *entries,
                    MatrixValues values, const int64_t *home, const int *owner, Distribution **rows, Matrix **a,
                    Error *err)
{
    Status rc = STATUS_OK;
    TRY(distribution_create(backend, team, shape, home, owner, rows, err));
    (*rows)->node_size = shape->node_size;
    TRY(matrix_create(backend, *rows, shape, entries, a, err));
    TRY(matrix_set_values(*a, values, err));
done:
    return rc;
}

static bool any_row_moves(const Distribution *d, const int *owner)
{
    int64_t moving = 0;
    for (int64_t row = 0; row < d->rows; row++)
        moving += owner[row] != d->team->rank;
    return team_total(d->team, moving);
}

/* Collective. Where the rows may be cut: at the start of a diagonal block that also starts a node, if those agree. */
static Status mark_cuts(const Matrix *a, const bool *starts, Arena *arena, const bool **cuts, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = a->rows;
    int size;
    int64_t conflicts = 0;
    *cuts = starts;
    TRY(find_node_size(a, &size, err));
    if (size == 1)
        return STATUS_OK;
    bool *marks = HOST_ARRAY(arena, bool, d->rows);
    TRY(team_check(a->team, arena->backend, err));
    for (int32_t row = 0; row < d->rows; row++) {
        const bool starts_node = global_row(d, row) % size == 0;
        marks[row] = starts_node && (!starts || starts[row]);
        conflicts += marks[row] ? -1 : starts_node;
    }
    if (team_total(a->team, conflicts) < 0)
        *cuts = marks;
done:
    return rc;
}

Status matrix_upload(const Destination *to, const MatrixShape *shape, const MatrixEntries *entries, MatrixValues values,
                     Distribution **rows, Matrix **a, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = to->team;
    Arena scratch = arena_on(to->backend);
    int64_t *home = HOST_ARRAY(&scratch, int64_t, team->size + 1);
    TRY(team_check(team, to->backend, err));
    TRY(choose_homes(team, shape, entries->row_ranges, home, err));
    TRY(place(to->backend, team, shape, entries, values, home, NULL, rows, a, err));

    /* Blocks and couplings show only in an assembled matrix. It is assembled again if they move rows to other ranks. */
    const bool may_move = team->size > 1 && !shape->row_range_count;
    const bool by_graph =
        may_move && (to->partition == PARTITION_AUTO ? partition_gains(*a) : to->partition == PARTITION_GRAPH);
    bool *starts;
    TRY(mark_diagonal_blocks(*a, shape, entries->variable_block_sizes, !may_move, &scratch, &starts, err));
    const bool *cuts = NULL;
    if (may_move)
        TRY(mark_cuts(*a, starts, &scratch, &cuts, err));
    if (by_graph || cuts) {
        int *owner;
        Partition used;
        TRY(partition(*a, cuts, by_graph ? PARTITION_GRAPH : PARTITION_ROWS, &scratch, &owner, &used, err));
        if (any_row_moves(*rows, owner)) {
            matrix_destroy(a);
            distribution_destroy(rows);
            TRY(place(to->backend, team, shape, entries, values, home, owner, rows, a, err));
        }
        (*rows)->graph_declined = to->partition == PARTITION_GRAPH && used != PARTITION_GRAPH;
    }
    if (starts)
        TRY(distribution_set_diagonal_blocks(*rows, starts, err));
done:
    arena_free(&scratch);
    return rc;
}
