#include "src/matrix/elements/owners.h"

#include "kernels/tensor_arithmetic.h"
#include "src/matrix/index_sort.h"

typedef struct {
    int32_t place, label; /* the node's position in its input range */
} Claim;

Status min_labels(Arena *arena, const Team *team, const int64_t *node_offsets, int64_t count, const int64_t *nodes,
                  int64_t first_label, int64_t group, int **least, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(arena->backend);
    const int64_t at_home = node_offsets[team->rank + 1] - node_offsets[team->rank];
    int *home = HOST_ARRAY(&scratch, int, count), *labels = *least = HOST_ARRAY(arena, int, at_home);
    Claim *claims = HOST_ARRAY(&scratch, Claim, count);
    TRY(team_check(team, arena->backend, err));
    for (int64_t k = 0; k < count; k++) {
        home[k] = rank_holding(node_offsets, team->size, nodes[k]);
        claims[k] = (Claim){(int32_t)(nodes[k] - node_offsets[home[k]]), (int32_t)(first_label + k / group)};
    }
    ExchangePlan plan;
    TRY(exchange_plan_create(&scratch, team, count, home, &plan, err));
    const Claim *arrived = exchange_forward(&plan, &scratch, claims, sizeof *claims, err);
    TRY(arrived ? STATUS_OK : err->status);
    for (int64_t node = 0; node < at_home; node++)
        labels[node] = NO_LABEL;
    for (const Claim *claim = arrived; claim < arrived + plan.received; claim++)
        if (claim->label < labels[claim->place])
            labels[claim->place] = claim->label;
done:
    arena_free(&scratch);
    return rc;
}

/* Replaces `column`, the first element of each node of each element, by the distinct ones; returns their number. */
static int64_t list_neighbours(int64_t first, int64_t elements, int nodes, int64_t *row, int64_t *column)
{
    int64_t count = 0;
    for (int64_t element = 0; element < elements; element++) {
        int64_t *own = column + element * nodes;
        const int64_t distinct = sort_distinct(own, nodes);
        for (int64_t k = 0; k < distinct; k++, count++) {
            row[count] = first + element;
            column[count] = own[k];
        }
    }
    return count;
}

/* Partitions the graph that joins each element to the first element of each of its nodes. */
static Status partition_elements(const Destination *to, const MeshShape *shape, const MeshShare *share,
                                 const int *first_element, Distribution **elements, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = to->team;
    Arena scratch = arena_on(to->cpu);
    Matrix *graph = NULL;
    const int nodes = element_nodes(&shape->basis);
    const int64_t first = share->element_offsets[team->rank], count = share->element_offsets[team->rank + 1] - first;
    int *neighbour;
    TRY(distributed_lookup(&scratch, team, share->node_offsets, first_element, count * nodes, share->connectivity,
                           &neighbour, err));
    int64_t *row = HOST_ARRAY(&scratch, int64_t, count * nodes), *column = HOST_ARRAY(&scratch, int64_t, count * nodes);
    TRY(team_check(team, to->cpu, err));
    for (int64_t k = 0; k < count * nodes; k++)
        column[k] = neighbour[k];
    const MatrixEntries entries = {
        .count = list_neighbours(first, count, nodes, row, column), .row = row, .column = column};
    double *ones = HOST_ARRAY(&scratch, double, entries.count);
    TRY(team_check(team, to->cpu, err));
    for (int64_t k = 0; k < entries.count; k++)
        ones[k] = 1;
    const MatrixShape square = {
        .rows = shape->elements, .entries = team_total(team, entries.count), .block_size = 1, .entry_size = 1};
    Destination on_cpu = *to;
    on_cpu.backend = to->cpu;
    TRY(matrix_upload(&on_cpu, &square, &entries, (MatrixValues){ones, VALUES_FP64, .on_gpu = false}, elements, &graph,
                      err));
done:
    matrix_destroy(&graph);
    arena_free(&scratch);
    return rc;
}

static Status choose_owners(const Destination *to, const MeshShape *shape, const MeshShare *share, Arena *arena,
                            int **owner, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = to->team;
    const int64_t *offsets = share->element_offsets + team->rank, nodes = element_nodes(&shape->basis);
    const int64_t at_home = share->node_offsets[team->rank + 1] - share->node_offsets[team->rank];
    Distribution *elements = NULL;
    int *first_element;
    TRY(min_labels(arena, team, share->node_offsets, (offsets[1] - offsets[0]) * nodes, share->connectivity, offsets[0],
                   nodes, &first_element, err));
    TRY(partition_elements(to, shape, share, first_element, &elements, err));
    int64_t *keys = HOST_ARRAY(arena, int64_t, at_home);
    TRY(team_check(team, arena->backend, err));
    for (int64_t node = 0; node < at_home; node++)
        keys[node] = first_element[node] == NO_LABEL ? 0 : first_element[node];
    TRY(row_owners(arena, elements, at_home, keys, owner, err));
done:
    distribution_destroy(&elements);
    return rc;
}

Status distribute_nodes(const Destination *to, const MeshShape *shape, const MeshShare *share, Distribution **rows,
                        Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(to->cpu);
    const MatrixShape scalar = {.block_size = 1, .index_base = shape->index_base};
    int *owner = NULL;
    if (to->team->size > 1)
        TRY(choose_owners(to, shape, share, &scratch, &owner, err));
    TRY(distribution_create(to->backend, to->team, &scalar, share->node_offsets, owner, rows, err));
done:
    arena_free(&scratch);
    return rc;
}
