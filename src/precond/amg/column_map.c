/* Column maps, their ghosts and their halos. */
#include "src/precond/amg/dist_csr.h"

#include "src/matrix/index_sort.h"

ColumnMap column_map_create(Arena *arena, const Team *team, const int64_t *offsets, int64_t count, int64_t *needed)
{
    const int64_t first = offsets[team->rank], end = offsets[team->rank + 1];
    int64_t foreign = 0;
    for (int64_t k = 0; k < count; k++)
        if (needed[k] < first || needed[k] >= end)
            needed[foreign++] = needed[k];
    const int64_t ghosts = sort_distinct(needed, foreign);
    if (end - first + ghosts >= INT32_MAX)
        backend_fail(arena->backend, BACKEND_NO_MEMORY,
                     "a multigrid level has too many columns for a rank; use more ranks");
    int64_t *global = HOST_ARRAY(arena, int64_t, ghosts);
    for (int64_t g = 0; global && g < ghosts; g++)
        global[g] = needed[g];
    ColumnMap n = {team, offsets, {first, (int32_t)(end - first), global ? (int32_t)ghosts : 0, global}, {0}};
    n.device = n.host;
    n.device.global = n.host.ghosts ? arena_share(arena, global, ghosts, sizeof *global) : NULL;
    return n;
}

Status column_map_halo(Arena *arena, const ColumnMap *n, int width, Halo *halo, const int32_t **send_indices,
                       Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(arena->backend);
    const int32_t ghosts = n->host.ghosts;
    int *owner = HOST_ARRAY(&scratch, int, ghosts);
    int32_t *position = HOST_ARRAY(&scratch, int32_t, ghosts);
    TRY(team_check(n->team, arena->backend, err));
    for (int32_t g = 0; g < ghosts; g++) {
        owner[g] = rank_holding(n->offsets, n->team->size, n->host.global[g]);
        position[g] = (int32_t)(n->host.global[g] - n->offsets[owner[g]]);
    }
    TRY(halo_of_items(arena, n->team, width, ghosts, owner, position, halo, send_indices, err));
done:
    arena_free(&scratch);
    return rc;
}

Status halo_reverse(Arena *arena, const Halo *halo, int width, int32_t own, Halo *back, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(arena->backend);
    const ExchangePlan *plan = &halo->plan;
    int32_t *position = HOST_ARRAY(&scratch, int32_t, halo->ghosts);
    int *receiver = HOST_ARRAY(&scratch, int, plan->received);
    TRY(team_check(plan->team, arena->backend, err));
    for (int32_t g = 0; g < halo->ghosts; g++)
        position[g] = own + g;
    for (int64_t k = 0; k < plan->received; k++)
        receiver[k] = rank_holding(plan->receive_start, plan->team->size, k);
    const int32_t *theirs = exchange_forward(plan, &scratch, position, sizeof *position, err);
    TRY(theirs ? STATUS_OK : err->status);
    TRY(halo_of_items(arena, plan->team, width, (int32_t)plan->received, receiver, theirs, back, NULL, err));
done:
    arena_free(&scratch);
    return rc;
}

void halo_add_to_owners(const Halo *halo, Halo *back, double *x)
{
    const int width = back->block_size;
    halo_begin(back, x);
    halo_end(back);
    MULTIGRID(back->backend, add_at_positions, back->ghosts * width,
              &(Picking){.position = halo->pack.source, .addends = back->incoming, .sums = x, .width = width});
}

void halo_fill(Halo *halo, double *x, int32_t own)
{
    const int64_t width = halo->block_size;
    halo_begin(halo, x);
    halo_end(halo);
    halo->backend->ops->copy(halo->backend, x + own * width, halo->incoming, sizeof *x * halo->ghosts * width);
}
