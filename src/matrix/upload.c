#include "src/matrix/upload.h"

#include "src/matrix/diagonal_blocks.h"

#include "src/matrix/entries.h"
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
    TRY(matrix_create(backend, *rows, shape, entries, a, err));
    TRY(matrix_set_values(*a, values, err));
    matrix_trim(*a);
done:
    return rc;
}

Status matrix_upload(const Destination *to, const MatrixShape *shape, const MatrixEntries *entries, MatrixValues values,
                     Distribution **rows, Matrix **a, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = to->team;
    const bool rows_stay = team->size == 1 || shape->row_range_count;
    Arena scratch = arena_on(to->cpu), copies = arena_on(to->backend);
    int64_t *home = HOST_ARRAY(&scratch, int64_t, team->size + 1);
    TRY(team_check(team, to->cpu, err));
    TRY(choose_homes(team, shape, entries->row_ranges, home, err));
    MatrixEntries coo;
    TRY(team_agree(team, entries_to_coo(&copies, shape, entries, &coo, err), err));
    coo.variable_block_sizes = entries->variable_block_sizes;
    entries = &coo;
    TRY(matrix_check_entries(team, shape, entries, err));

    /* Blocks and couplings show only in an assembled matrix, so it is first assembled by input ranges. */
    bool *starts;
    TRY(place(rows_stay ? to->backend : to->cpu, team, shape, entries, values, home, NULL, rows, a, err));
    TRY(mark_diagonal_blocks(*a, shape, entries->variable_block_sizes, rows_stay, &scratch, &starts, err));
    if (!rows_stay) {
        int *owner;
        Partition used;
        TRY(partition(*a, starts, to->partition, &scratch, &owner, &used, err));
        matrix_destroy(a);
        distribution_destroy(rows);
        TRY(place(to->backend, team, shape, entries, values, home, owner, rows, a, err));
        (*rows)->graph_declined = used != to->partition;
    }
    TRY(distribution_set_diagonal_blocks(*rows, starts, err));
done:
    arena_free(&scratch);
    arena_free(&copies);
    return rc;
}
