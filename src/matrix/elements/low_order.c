/* The pattern is made once, on the host. The values never leave the device. */
#include "src/matrix/elements/low_order.h"

#include "kernels/tensor_arithmetic.h"
#include "src/matrix/elements/weights.h"

#include <inttypes.h>

typedef struct {
    Matrix matrix;
    const int32_t *ghost_columns; /* as in TieBatch */
} LowOrder;

/* Each row's distinct columns, ascending, as the operator numbers them. */
typedef struct {
    int64_t *start;
    int32_t *column;
    int32_t *ghost_columns; /* at first, 1 for each ghost that occurs */
} Neighbours;

static int64_t list_row(const ElementOperator *op, int32_t row, int32_t *column)
{
    const Mesh *mesh = &op->mesh;
    const int side = op->basis.nodes;
    int64_t count = 0, kept = 1;
    column[count++] = row;
    for (int32_t k = mesh->sums.start[row]; k < mesh->sums.start[row + 1]; k++)
        for (int a = 0; a < op->basis.dimension; a++)
            for (int step = -1; step <= 1; step += 2) {
                const int32_t next = next_place(side, a, mesh->sums.source[k], step);
                if (next >= 0 && !mesh->dirichlet[mesh->nodes[next]])
                    column[count++] = mesh->nodes[next];
            }
    sort_columns(column, count);
    for (int64_t k = 1; k < count; k++)
        if (column[k] != column[kept - 1])
            column[kept++] = column[k];
    return kept;
}

static Status list_neighbours(const Matrix *a, Arena *arena, Neighbours *out, Error *err)
{
    Status rc = STATUS_OK;
    const ElementOperator *op = operator_of(a);
    const int32_t rows = a->rows->rows;
    out->start = HOST_ARRAY(arena, int64_t, (int64_t)rows + 1);
    out->column = HOST_ARRAY(arena, int32_t, rows + 2 * op->basis.dimension * (int64_t)op->mesh.sums.start[rows]);
    TRY(team_check(a->team, a->backend, err));
    for (int32_t row = 0; row < rows; row++) {
        const int64_t end = out->start[row + 1] = out->start[row] + list_row(op, row, out->column + out->start[row]);
        for (int64_t k = end - 1; out->column[k] >= rows; k--)
            out->ghost_columns[out->column[k] - rows] = 1;
    }
    if (out->start[rows] >= INT32_MAX)
        rc = fail(err, STATUS_NO_MEMORY,
                  "the low-order matrix would have %" PRId64 " entries on a rank, and the limit is %d; use more ranks",
                  out->start[rows], INT32_MAX - 1);
    TRY(team_agree(a->team, rc, err));
done:
    return rc;
}

/* It needs one layer of the operator's ghosts. Both halos are sorted alike, so those keep their order. */
static Status create_halo(const Matrix *a, int32_t *ghost_columns, Matrix *low, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    int64_t *wanted = HOST_ARRAY(&scratch, int64_t, a->halo.ghosts);
    int32_t *place = HOST_ARRAY(&scratch, int32_t, a->halo.ghosts), count = 0;
    TRY(team_check(a->team, a->backend, err));
    for (int32_t ghost = 0; ghost < a->halo.ghosts; ghost++) {
        wanted[count] = a->halo.global[ghost];
        ghost_columns[ghost] = ghost_columns[ghost] ? count++ : -1;
    }
    sort_distinct(wanted, count);
    TRY(halo_create(&low->arena, a->rows, count, wanted, place, &low->halo, err));
done:
    arena_free(&scratch);
    return rc;
}

static void split_rows(const Neighbours *all, Matrix *low)
{
    Assembly *local = &low->local;
    const int32_t rows = low->rows->rows;
    for (int64_t k = 0; low->halo.ghosts && k < all->start[rows]; k++)
        if (all->column[k] >= rows)
            all->column[k] = rows + all->ghost_columns[all->column[k] - rows];
    assemble_sorted(&low->arena, &(SortedRows){rows, 1, all->start, all->column}, local);
    local->interior.values = DEVICE_ARRAY(&low->arena, double, local->blocks);
    if (local->interior.values)
        local->boundary.values = local->interior.values + local->interior_blocks;
}

static Status create_pattern(const Matrix *a, Matrix **sparse, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    Neighbours neighbours = {0};
    LowOrder *low = matrix_object(a->backend, a->rows, sizeof *low);
    Matrix *made = low ? &low->matrix : NULL;
    if (low)
        neighbours.ghost_columns = HOST_ARRAY(&made->arena, int32_t, a->halo.ghosts);
    TRY(team_check(a->team, a->backend, err));
    TRY(list_neighbours(a, &scratch, &neighbours, err));
    TRY(create_halo(a, neighbours.ghost_columns, made, err));
    split_rows(&neighbours, made);
    low->ghost_columns = arena_share(&made->arena, neighbours.ghost_columns, a->halo.ghosts, sizeof(int32_t));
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
