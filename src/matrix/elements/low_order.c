/* The entries are listed once, on the host. The values never leave the device. */
#include "src/matrix/elements/low_order.h"

#include "kernels/tensor_arithmetic.h"
#include "src/matrix/assembly.h"
#include "src/matrix/elements/weights.h"
#include "src/matrix/index_sort.h"

typedef struct {
    Matrix matrix;
    const int32_t *ghost_columns; /* as in LowOrderBatch */
} LowOrder;

/* A row's distinct columns, ascending, as the operator numbers them. */
static int64_t list_row(const ElementOperator *op, int32_t row, int32_t *column)
{
    const Mesh *mesh = &op->mesh;
    const int side = op->basis.nodes;
    int64_t count = 0;
    column[count++] = row;
    for (int32_t k = mesh->sums.start[row]; k < mesh->sums.start[row + 1]; k++)
        for (int a = 0; a < op->basis.dimension; a++)
            for (int step = -1; step <= 1; step += 2) {
                const int32_t next = next_place(side, a, mesh->sums.source[k], step);
                if (next >= 0 && !mesh->dirichlet[mesh->nodes[next]])
                    column[count++] = mesh->nodes[next];
            }
    return sort_columns(column, count);
}

/* A failure is left with the back end. */
static MatrixEntries list_entries(const Matrix *a, Arena *arena)
{
    const ElementOperator *op = operator_of(a);
    const int32_t rows = a->rows->rows, *copies_before = op->mesh.sums.start;
    const int64_t directions = 2 * (int64_t)op->basis.dimension, capacity = rows + directions * copies_before[rows];
    const bool narrow = all_block_rows(a->rows) <= INT32_MAX;
    int64_t max_copies = 0, count = 0;
    for (int32_t i = 0; i < rows; i++)
        if (copies_before[i + 1] - copies_before[i] > max_copies)
            max_copies = copies_before[i + 1] - copies_before[i];
    int32_t *own = HOST_ARRAY(arena, int32_t, 1 + directions * max_copies);
    void *row = arena_host_uninit(arena, capacity, index_size(narrow)),
         *column = arena_host_uninit(arena, capacity, index_size(narrow));
    for (int32_t i = 0; !arena->failed && i < rows; i++)
        for (int64_t k = 0, length = list_row(op, i, own); k < length; k++, count++) {
            store_index(row, narrow, count, global_row(a->rows, i));
            store_index(column, narrow, count, matrix_global_column(a, own[k]));
        }
    return (MatrixEntries){.count = count, .narrow = narrow, .row = row, .column = column};
}

/* It needs one layer of the operator's ghosts. Both halos are sorted alike, so those keep their order. */
static const int32_t *match_ghosts(const Halo *of_operator, Matrix *low)
{
    int32_t *columns = HOST_ARRAY(&low->arena, int32_t, of_operator->ghosts);
    for (int32_t ghost = 0, next = 0; columns && ghost < of_operator->ghosts; ghost++)
        columns[ghost] = next < low->halo.ghosts && low->halo.global[next] == of_operator->global[ghost] ? next++ : -1;
    return arena_share(&low->arena, columns, of_operator->ghosts, sizeof *columns);
}

static Status create_pattern(const Matrix *a, Matrix **sparse, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    LowOrder *low = matrix_object(a->backend, a->rows, sizeof *low);
    Matrix *made = low ? &low->matrix : NULL;
    const MatrixEntries entries = list_entries(a, &scratch);
    TRY(team_check(a->team, a->backend, err));
    TRY(matrix_assemble(made, &(MatrixShape){.block_size = 1, .entry_size = 1}, &entries, err));
    arena_drop(&made->arena, made->local.map.source); /* a kernel writes the values in place */
    made->local.map = (GatherMap){0};
    low->ghost_columns = match_ghosts(&a->halo, made);
    TRY(team_check(a->team, a->backend, err));
    *sparse = made;
    made = NULL;
done:
    matrix_destroy(&made);
    arena_free(&scratch);
    return rc;
}

static void fill_values(const ElementOperator *op, const LowOrder *low)
{
    Backend *backend = op->matrix.backend;
    LowOrderBatch batch = {.sums = op->mesh.device.sums,
                           .nodes = op->mesh.device.nodes,
                           .side = op->basis.nodes,
                           .direction = LOW_ORDER_DIAGONAL,
                           .weights = op->factors.mass ? op->of_elements : NULL,
                           .interior = low->matrix.local.interior,
                           .boundary = low->matrix.local.boundary,
                           .ghost_columns = low->ghost_columns};
    if (op->factors.mass)
        weights_of_mass(op);
    backend->ops->tensor->low_order(backend, &batch);
    batch.weights = op->of_elements;
    for (batch.direction = 0; op->factors.diffusion && batch.direction < op->basis.dimension; batch.direction++) {
        weights_of_edges(op, batch.direction);
        backend->ops->tensor->low_order(backend, &batch);
    }
}

Status low_order_matrix(const Matrix *a, Matrix **sparse, Error *err)
{
    const Status rc = *sparse ? STATUS_OK : create_pattern(a, sparse, err);
    if (rc != STATUS_OK || (*sparse)->version == a->version)
        return rc;
    fill_values(operator_of(a), (const LowOrder *)*sparse);
    (*sparse)->version = a->version;
    return team_check(a->team, a->backend, err);
}
