#include "src/matrix/elements/low_order.h"

#include "kernels/tensor_arithmetic.h"
#include "src/matrix/elements/weights.h"

/* Edges that several elements share are merged within this many entries. Any others add up as repeats. */
enum { MERGE_WINDOW = 8 };

typedef struct {
    const ElementOperator *op;
    const double *mass, *edges[MOST_DIMENSIONS]; /* for each node of each element, or NULL for zeros */
    int64_t count, diagonal;                     /* entries so far, and the first of the row in hand */
    int32_t recent[MERGE_WINDOW];                /* their columns */
    int64_t *row, *column;                       /* NULL where they are not wanted, as are the values */
    double *values;
} Listing;

static int64_t append(Listing *list, int32_t row, int32_t column)
{
    if (list->row) {
        list->row[list->count] = matrix_global_column(&list->op->matrix, row);
        list->column[list->count] = matrix_global_column(&list->op->matrix, column);
    }
    list->recent[list->count % MERGE_WINDOW] = column;
    return list->count++;
}

static void add(const Listing *list, int64_t entry, double sign, const double *weights, int32_t slot)
{
    if (list->values && weights)
        list->values[entry] += sign * weights[slot];
}

static int64_t entry_for(Listing *list, int32_t row, int32_t column)
{
    for (int64_t entry = list->count - 1; entry >= list->diagonal && entry >= list->count - MERGE_WINDOW; entry--)
        if (list->recent[entry % MERGE_WINDOW] == column)
            return entry;
    return append(list, row, column);
}

/* Slots are positions among the nodes of all elements. An edge's weight is at its lower end. */
static void add_edge(Listing *list, int direction, int32_t own_slot, int32_t other_slot)
{
    const Mesh *mesh = &list->op->mesh;
    const int32_t lower = own_slot < other_slot ? own_slot : other_slot, other = mesh->nodes[other_slot];
    add(list, list->diagonal, 1, list->edges[direction], lower);
    if (!mesh->dirichlet[other])
        add(list, entry_for(list, mesh->nodes[own_slot], other), -1, list->edges[direction], lower);
}

static void list_entries(Listing *list)
{
    const Mesh *mesh = &list->op->mesh;
    const int32_t side = list->op->basis.nodes;
    list->count = 0;
    for (int32_t row = 0; row < mesh->sums.nodes; row++) {
        list->diagonal = append(list, row, row);
        if (list->values && mesh->dirichlet[row])
            list->values[list->diagonal] = 1;
        for (int32_t k = mesh->sums.start[row]; k < mesh->sums.start[row + 1]; k++) {
            const int32_t slot = mesh->sums.source[k];
            add(list, list->diagonal, 1, list->mass, slot);
            for (int32_t a = 0, stride = 1, rest = slot; a < list->op->basis.dimension;
                 a++, stride *= side, rest /= side) {
                if (rest % side > 0)
                    add_edge(list, a, slot, slot - stride);
                if (rest % side < side - 1)
                    add_edge(list, a, slot, slot + stride);
            }
        }
    }
}

static Status create_pattern(const Matrix *a, Matrix **sparse, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    Listing list = {.op = operator_of(a)};
    list_entries(&list);
    list.row = HOST_ARRAY(&scratch, int64_t, list.count);
    list.column = HOST_ARRAY(&scratch, int64_t, list.count);
    TRY(team_check(a->team, a->backend, err));
    list_entries(&list);
    const MatrixEntries entries = {.count = list.count, .row = list.row, .column = list.column};
    TRY(matrix_create(a->backend, a->rows, &(MatrixShape){.block_size = 1, .entry_size = 1}, &entries, sparse, err));
done:
    arena_free(&scratch);
    return rc;
}

static const double *fetch_weights(const ElementOperator *op, Arena *arena)
{
    Backend *backend = op->matrix.backend;
    const int64_t count = (int64_t)op->mesh.elements * element_nodes(&op->basis);
    double *weights = HOST_ARRAY(arena, double, count);
    if (weights)
        backend->ops->copy(backend, weights, op->of_elements, (size_t)count * sizeof *weights);
    return weights;
}

Status low_order_matrix(const Matrix *a, Matrix **sparse, Error *err)
{
    Status rc = STATUS_OK;
    const ElementOperator *op = operator_of(a);
    Arena scratch = arena_on(a->backend);
    if (!*sparse)
        TRY(create_pattern(a, sparse, err));
    if ((*sparse)->version == a->version)
        goto done;
    Listing list = {.op = op, .values = HOST_ARRAY(&scratch, double, (*sparse)->entry_route.sent)};
    if (op->factors.mass) {
        weights_of_mass(op);
        list.mass = fetch_weights(op, &scratch);
    }
    for (int direction = 0; op->factors.diffusion && direction < op->basis.dimension; direction++) {
        weights_of_edges(op, direction);
        list.edges[direction] = fetch_weights(op, &scratch);
    }
    TRY(team_check(a->team, a->backend, err));
    list_entries(&list);
    TRY(matrix_set_values(*sparse, (MatrixValues){list.values, VALUES_FP64}, err));
    matrix_trim(*sparse);
    (*sparse)->version = a->version;
done:
    arena_free(&scratch);
    return rc;
}
