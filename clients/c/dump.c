/* Downloads a resident matrix and its last right-hand side. */
#include "clients/c/catalog.h"
#include "clients/c/request.h"
#include "clients/c/wait.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t row, column; /* followed by its values */
} Block;

static kd_status download(kd_matrix *matrix, bool right_hand_side, void *data, int64_t items, int64_t item_bytes)
{
    Kd__Dump dump = KD__DUMP__INIT;
    kd_request *request = request_new(matrix, KD__JOB__KIND_DUMP, "deadline=0");
    dump.right_hand_side = right_hand_side;
    if (request) {
        request->job.dump = &dump;
        request->arrays[KD__ROLE__SOLUTION] =
            (Array){.data = data, .items = items, .item_bytes = item_bytes, .columns = 1};
    }
    return request_run(matrix, request, NULL);
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_position(const void *left, const void *right)
{
    const Block *a = left, *b = right;
    return a->row != b->row ? compare(a->row, b->row) : compare(a->column, b->column);
}

/* The values stay in the blocks' memory, and move to its front. */
static kd_status sort_into_rows(kd_dump *dump, size_t value_bytes)
{
    const int64_t block_rows = dump->rows / dump->block_size;
    const size_t item_bytes = sizeof(Block) + value_bytes;
    char *items = (char *)dump->values;
    qsort(items, (size_t)dump->blocks, item_bytes, by_position);
    for (int64_t k = 0; k < dump->blocks; k++) {
        Block block;
        memcpy(&block, items + k * item_bytes, sizeof block);
        if (block.row < 0 || block.row >= block_rows || block.column < 0 || block.column >= block_rows)
            return kd_set_last_error(KD_ERR_PROTOCOL, "the daemon has sent a block that lies outside the matrix");
        dump->row_start[block.row + 1]++;
        dump->column[k] = block.column;
        memmove(items + k * value_bytes, items + k * item_bytes + sizeof block, value_bytes);
    }
    for (int64_t row = 0; row < block_rows; row++)
        dump->row_start[row + 1] += dump->row_start[row];
    return KD_OK;
}

static kd_status fill(kd_matrix *matrix, const Kd__MatrixInfo *info, kd_dump *dump)
{
    const size_t number_bytes = (info->is_complex ? 2 : 1) * sizeof(double);
    const size_t value_bytes = (size_t)info->block_size * (size_t)info->block_size * number_bytes;
    if (info->block_size < 1)
        return kd_set_last_error(KD_ERR_INPUT, "only a square sparse matrix can be dumped");
    *dump = (kd_dump){.rows = info->rows,
                      .blocks = info->stored_blocks,
                      .block_size = info->block_size,
                      .value_type = value_type_from(sizeof(double), info->is_complex),
                      .row_start = calloc((size_t)(info->rows / info->block_size) + 1, sizeof(int64_t)),
                      .column = calloc((size_t)info->stored_blocks + 1, sizeof(int64_t)),
                      .values = calloc((size_t)info->stored_blocks + 1, sizeof(Block) + value_bytes),
                      .b = calloc((size_t)info->rows + 1, number_bytes),
                      .is_partial = info->has_additions};
    if (!dump->row_start || !dump->column || !dump->values || !dump->b)
        return kd_set_last_error(KD_ERR_MEMORY, "out of memory for the dump");
    kd_status status = download(matrix, false, dump->values, dump->blocks, (int64_t)(sizeof(Block) + value_bytes));
    if (status != KD_OK || (status = sort_into_rows(dump, value_bytes)) != KD_OK)
        return status;
    if ((status = download(matrix, true, dump->b, dump->rows, (int64_t)number_bytes)) != KD_ERR_INPUT)
        return status;
    free(dump->b); /* nothing has been solved for */
    dump->b = NULL;
    return KD_OK;
}

kd_status kd_matrix_dump(kd_matrix *matrix, kd_dump **dump)
{
    Fault fault;
    if (dump)
        *dump = NULL;
    if (!matrix || !dump)
        return refuse_null(matrix ? "place for the dump" : "matrix");
    kd_status status = catalog_flush(matrix->client);
    if (status != KD_OK)
        return status;
    if (!matrix->id || matrix->in_group)
        return kd_set_last_error(KD_ERR_INPUT, matrix->id
                                                   ? "a group's matrix is dumped through kd_matrix_open, by one client"
                                                   : "the matrix does not exist, because its creation failed");
    Kd__Reply *reply =
        catalog_query(matrix->client, KD__REQUEST__KIND_LIST_MATRICES, subject_of(NULL, 0, matrix->id), &fault);
    if (!reply)
        return publish(&fault);
    if (reply->listing->n_matrices != 1)
        status = kd_set_last_error(KD_ERR_PROTOCOL, "the daemon has not described the matrix");
    else if (!(*dump = calloc(1, sizeof **dump)))
        status = kd_set_last_error(KD_ERR_MEMORY, "out of memory for the dump");
    else if ((status = fill(matrix, reply->listing->matrices[0], *dump)) != KD_OK)
        kd_dump_free(dump);
    kd__reply__free_unpacked(reply, NULL);
    return status;
}

void kd_dump_free(kd_dump **dump)
{
    if (!dump || !*dump)
        return;
    free((*dump)->row_start);
    free((*dump)->column);
    free((*dump)->values);
    free((*dump)->b);
    free(*dump);
    *dump = NULL;
}
