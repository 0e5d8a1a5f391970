#include "src/matrix/elements/mesh.h"

#include "kernels/tensor_arithmetic.h"
#include "src/matrix/elements/owners.h"
#include "src/matrix/index_sort.h"

#include <inttypes.h>

typedef struct {
    Arena *arena, scratch;
    const Team *team;
    const Distribution *rows;
    const MeshShape *shape;
    const MeshShare *share;
    int size; /* the nodes of an element */
    Mesh *mesh;
    Halo *halo;
} MeshBuilder;

static Status check(const MeshBuilder *b, Error *err) { return team_check(b->team, b->arena->backend, err); }

static int64_t share_elements(const Team *team, const MeshShare *share)
{
    return share->element_offsets[team->rank + 1] - share->element_offsets[team->rank];
}

/* Returns the position of the first index that is out of range, or -1. */
static int64_t count_from_zero(const MeshShape *shape, int64_t count, const int64_t *given, int64_t *nodes)
{
    for (int64_t k = 0; k < count; k++) {
        if (given[k] < shape->index_base || given[k] - shape->index_base >= shape->nodes)
            return k;
        nodes[k] = given[k] - shape->index_base;
    }
    return -1;
}

Status mesh_check_share(Arena *arena, const Team *team, const MeshShape *shape, MeshShare *share, Error *err)
{
    Status rc = STATUS_OK;
    const int64_t size = element_nodes(&shape->basis), count = share_elements(team, share) * size;
    const int64_t base = shape->index_base, last = shape->nodes - 1 + base;
    int64_t *connectivity = HOST_ARRAY(arena, int64_t, count);
    int64_t *dirichlet = HOST_ARRAY(arena, int64_t, share->dirichlet_count);
    TRY(team_check(team, arena->backend, err));
    int64_t bad = count_from_zero(shape, count, share->connectivity, connectivity);
    if (bad >= 0)
        rc = fail(err, STATUS_BAD_INPUT,
                  "element %" PRId64 " has node %" PRId64 " in place %" PRId64
                  ", which is out of range: nodes run from %" PRId64 " to %" PRId64,
                  share->element_offsets[team->rank] + bad / size + base, share->connectivity[bad], bad % size + base,
                  base, last);
    TRY(team_agree(team, rc, err));
    bad = count_from_zero(shape, share->dirichlet_count, share->dirichlet, dirichlet);
    if (bad >= 0)
        rc = fail(err, STATUS_BAD_INPUT,
                  "the Dirichlet nodes have node %" PRId64 " in place %" PRId64
                  ", which is out of range: nodes run from %" PRId64 " to %" PRId64,
                  share->dirichlet[bad], share->first_dirichlet + bad + base, base, last);
    TRY(team_agree(team, rc, err));
    share->connectivity = connectivity;
    share->dirichlet = dirichlet;
done:
    return rc;
}

/* A copy of each element for each owner of its nodes. Their destinations replace the owners; returns their number. */
static int64_t list_copies(const MeshBuilder *b, int *owner, int32_t *last_copied, int32_t *original)
{
    int64_t count = 0;
    for (int rank = 0; rank < b->team->size; rank++)
        last_copied[rank] = -1;
    for (int64_t k = 0; k < share_elements(b->team, b->share) * b->size; k++) {
        const int32_t element = (int32_t)(k / b->size);
        if (last_copied[owner[k]] != element) {
            last_copied[owner[k]] = original[count] = element;
            owner[count++] = owner[k];
        }
    }
    return count;
}

static Status route_elements(MeshBuilder *b, Error *err)
{
    Status rc = STATUS_OK;
    Mesh *mesh = b->mesh;
    int64_t copies = share_elements(b->team, b->share);
    int *owner = NULL;
    if (b->team->size > 1) {
        TRY(row_owners(&b->scratch, b->rows, copies * b->size, b->share->connectivity, &owner, err));
        int32_t *last_copied = HOST_ARRAY(&b->scratch, int32_t, b->team->size);
        int32_t *original = HOST_ARRAY(b->arena, int32_t, copies * (b->size < b->team->size ? b->size : b->team->size));
        TRY(check(b, err));
        copies = list_copies(b, owner, last_copied, original);
        mesh->original = original;
    }
    TRY(exchange_plan_create(b->arena, b->team, copies, owner, &mesh->plan, err));
    if (mesh->plan.received * b->size >= INT32_MAX - b->rows->rows)
        rc = fail(err, STATUS_NO_MEMORY, "rank %d would hold %" PRId64 " elements, which is too many; use more ranks",
                  b->team->rank, mesh->plan.received);
    TRY(team_agree(b->team, rc, err));
    mesh->elements = (int32_t)mesh->plan.received;

    int64_t *numbers = HOST_ARRAY(b->arena, int64_t, share_elements(b->team, b->share));
    TRY(check(b, err));
    for (int64_t element = 0; element < share_elements(b->team, b->share); element++)
        numbers[element] = b->share->element_offsets[b->team->rank] + element;
    mesh->numbers = mesh_deliver(mesh, b->arena, numbers, sizeof *numbers, err);
    TRY(mesh->numbers ? STATUS_OK : err->status);
done:
    return rc;
}

const void *mesh_deliver(const Mesh *mesh, Arena *arena, const void *items, size_t item_size, Error *err)
{
    if (!mesh->original)
        return items;
    char *copies = arena_host(arena, mesh->plan.sent, item_size);
    if (team_check(mesh->plan.team, arena->backend, err) != STATUS_OK)
        return NULL;
    for (int64_t k = 0; k < mesh->plan.sent; k++)
        memcpy(copies + k * item_size, (const char *)items + mesh->original[k] * item_size, item_size);
    const void *arrived = exchange_forward(&mesh->plan, arena, copies, item_size, err);
    if (arrived != copies)
        arena_drop(arena, copies);
    return arrived;
}

/* Builds the halo, and gives the nodes of the elements that have arrived their local numbers. */
static Status number_nodes(MeshBuilder *b, int32_t *local, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *rows = b->rows;
    const int64_t count = (int64_t)b->mesh->elements * b->size;
    const int64_t *global = mesh_deliver(b->mesh, &b->scratch, b->share->connectivity, b->size * sizeof *global, err);
    TRY(global ? STATUS_OK : err->status);
    int64_t foreign = 0;
    for (int64_t k = 0; k < count; k++) {
        local[k] = local_row(rows, global[k]);
        foreign += local[k] < 0;
    }
    int64_t *wanted = HOST_ARRAY(&b->scratch, int64_t, foreign);
    int32_t *place = HOST_ARRAY(&b->scratch, int32_t, foreign);
    TRY(check(b, err));
    for (int64_t k = 0, listed = 0; listed < foreign; k++)
        if (local[k] < 0)
            wanted[listed++] = global[k];
    const int32_t ghosts = (int32_t)sort_distinct(wanted, foreign);
    TRY(halo_create(b->arena, rows, ghosts, wanted, place, b->halo, err));
    for (int64_t k = 0; ghosts && k < count; k++)
        if (local[k] < 0)
            local[k] = rows->rows + place[position_in(wanted, ghosts, global[k])];
done:
    return rc;
}

static bool has_ghosts(const MeshBuilder *b, const int32_t *nodes)
{
    for (int k = 0; k < b->size; k++)
        if (nodes[k] >= b->rows->rows)
            return true;
    return false;
}

/* position[k] becomes that of the k-th element to arrive. */
static Status order_elements(MeshBuilder *b, const int32_t *local, int32_t *position, Error *err)
{
    Status rc = STATUS_OK;
    Mesh *mesh = b->mesh;
    const int64_t size = b->size;
    int32_t *arrival = HOST_ARRAY(b->arena, int32_t, mesh->elements);
    int32_t *nodes = HOST_ARRAY(b->arena, int32_t, mesh->elements * size);
    TRY(check(b, err));
    for (int32_t k = 0; k < mesh->elements; k++)
        position[k] = has_ghosts(b, local + k * size) ? -1 : mesh->inner_elements++;
    for (int32_t k = 0, next = mesh->inner_elements; k < mesh->elements; k++) {
        position[k] = position[k] < 0 ? next++ : position[k];
        arrival[position[k]] = k;
        memcpy(nodes + position[k] * size, local + k * size, (size_t)size * sizeof *nodes);
    }
    mesh->arrival = arrival;
    mesh->nodes = nodes;
    mesh->device.nodes = arena_share(b->arena, nodes, mesh->elements * size, sizeof *nodes);
done:
    return rc;
}

/* Fetches the coordinates and the Dirichlet flag of each row and ghost, from the rank of its input range. */
static Status describe_nodes(MeshBuilder *b, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *rows = b->rows;
    const MeshShare *share = b->share;
    const int64_t count = (int64_t)rows->rows + b->halo->ghosts, d = b->shape->basis.dimension;
    int64_t *global = HOST_ARRAY(&b->scratch, int64_t, count);
    bool *dirichlet = HOST_ARRAY(b->arena, bool, count);
    int *listed_at_home, *listed;
    TRY(check(b, err));
    for (int64_t node = 0; node < count; node++)
        global[node] = node < rows->rows ? global_row(rows, node) : b->halo->global[node - rows->rows];
    TRY(min_labels(&b->scratch, b->team, rows->home, share->dirichlet_count, share->dirichlet, 0, INT64_MAX,
                   &listed_at_home, err));
    TRY(distributed_lookup(&b->scratch, b->team, rows->home, listed_at_home, count, global, &listed, err));
    for (int64_t node = 0; node < count; node++)
        dirichlet[node] = listed[node] != NO_LABEL;
    b->mesh->dirichlet = dirichlet;

    const double *coordinates = distributed_lookup_items(&b->scratch, b->team, rows->home, share->coordinates,
                                                         d * sizeof(double), count, global, err);
    TRY(coordinates ? STATUS_OK : err->status);
    for (int64_t k = 0; rc == STATUS_OK && k < count * d; k++)
        if (!isfinite(coordinates[k]))
            rc = fail(err, STATUS_NOT_FINITE, "the coordinates of node %" PRId64 " are not finite (NaN or infinity)",
                      global[k / d] + rows->index_base);
    TRY(team_agree(b->team, rc, err));
    b->mesh->device.coordinates = arena_upload(b->arena, coordinates, count * d, sizeof *coordinates);
done:
    return rc;
}

static bool is_summed(const MeshBuilder *b, int32_t node) { return node < b->rows->rows && !b->mesh->dirichlet[node]; }

/* Each node's sum runs over its elements in the client's order. */
static Status plan_sums(MeshBuilder *b, const int32_t *local, const int32_t *position, Error *err)
{
    Status rc = STATUS_OK;
    Mesh *mesh = b->mesh;
    const int32_t rows = b->rows->rows, count = mesh->elements * b->size;
    int32_t *start = HOST_ARRAY(b->arena, int32_t, (int64_t)rows + 2), *source = HOST_ARRAY(b->arena, int32_t, count);
    TRY(check(b, err));
    for (int32_t k = 0; k < count; k++)
        if (is_summed(b, local[k]))
            start[local[k] + 2]++;
    for (int32_t row = 0; rc == STATUS_OK && row < rows; row++) {
        if (!start[row + 2] && !mesh->dirichlet[row])
            rc = fail(err, STATUS_BAD_INPUT,
                      "node %" PRId64 " belongs to no element; leave it out, or list it among the Dirichlet nodes",
                      client_row(b->rows, row));
        start[row + 2] += start[row + 1];
    }
    TRY(team_agree(b->team, rc, err));
    for (int32_t k = 0; k < count; k++)
        if (is_summed(b, local[k]))
            source[start[local[k] + 1]++] = position[k / b->size] * b->size + k % b->size;
    mesh->sums = (NodeSums){rows, start, source};
    mesh->device.sums = (NodeSums){rows, arena_share(b->arena, start, (int64_t)rows + 1, sizeof *start),
                                   arena_share(b->arena, source, start[rows], sizeof *source)};
done:
    return rc;
}

Status mesh_create(Arena *arena, const Distribution *rows, const MeshShape *shape, const MeshShare *share, Mesh *mesh,
                   Halo *halo, Error *err)
{
    Status rc = STATUS_OK;
    MeshBuilder b = {arena, arena_on(arena->backend),     rows->team, rows, shape,
                     share, element_nodes(&shape->basis), mesh,       halo};
    TRY(route_elements(&b, err));
    int32_t *local = HOST_ARRAY(&b.scratch, int32_t, (int64_t)mesh->elements * b.size);
    int32_t *position = HOST_ARRAY(&b.scratch, int32_t, mesh->elements);
    TRY(check(&b, err));
    TRY(number_nodes(&b, local, err));
    TRY(order_elements(&b, local, position, err));
    TRY(describe_nodes(&b, err));
    TRY(plan_sums(&b, local, position, err));
    TRY(check(&b, err));
done:
    arena_free(&b.scratch);
    return rc;
}
