/* One rank's part of a mesh: every element that has one of its nodes.
 *
 * So an element on a partition boundary is computed on several ranks. In return, applying the operator needs one halo
 * exchange, not two; the diagonal needs none; and a node's sum has the same order on any number of ranks. */
#ifndef MATRIX_ELEMENTS_MESH_H
#define MATRIX_ELEMENTS_MESH_H

#include "src/matrix/elements/input.h"
#include "src/matrix/halo.h"

typedef struct {
    /* Sends copies of the client's elements to the ranks that need them, where they arrive in the client's order. */
    ExchangePlan plan;
    const int32_t *original; /* of each copy that leaves, in this rank's share; NULL on one rank */
    const int64_t *numbers;  /* of those that have arrived, from 0 */

    /* The elements that have no ghosts then come first. */
    int32_t elements, inner_elements;
    const int32_t *arrival; /* of each element: its position among those that have arrived */

    const int32_t *nodes;  /* P^d for each element: the rank's rows, then its ghosts */
    NodeSums sums;         /* none for a Dirichlet node */
    const bool *dirichlet; /* of each row and ghost */

    struct {
        const int32_t *nodes;
        NodeSums sums;
        const double *coordinates; /* of each row and ghost */
    } device;
} Mesh;

/* Collective. Checks the indices, and copies them into `arena`, counted from 0. */
Status mesh_check_share(Arena *arena, const Team *team, const MeshShape *shape, MeshShare *share, Error *err);

/* Collective. From a checked share. The mesh and its halo live in `arena`. */
Status mesh_create(Arena *arena, const Distribution *rows, const MeshShape *shape, const MeshShare *share, Mesh *mesh,
                   Halo *halo, Error *err);

/* Collective. An item for each element of this rank's share becomes one for each that has arrived: an array in
 * `arena`, or `items` itself. NULL after a failure. */
const void *mesh_deliver(const Mesh *mesh, Arena *arena, const void *items, size_t item_size, Error *err);

#endif
