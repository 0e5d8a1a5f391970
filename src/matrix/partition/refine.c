/* Greedy refinement: a vertex moves to the part to which it has the heaviest edges, if the balance allows. A pass moves
 * vertices only to higher parts, or only to lower ones, so that two neighbours on different ranks never swap. */
#include "src/matrix/partition/graph.h"

#include "kernels/cancellation.h"

#include <string.h>

enum { PASSES = 4 };

/* A part's load over the mean. */
static const double MAX_IMBALANCE = 1.03;

/* Each array has a number for each part. */
typedef struct {
    const Graph *graph;
    int *part;
    int64_t *own_load, *load;
    int64_t *capacity;     /* the load that this rank may add */
    int64_t *connectivity; /* the current vertex's edge weight to each part; otherwise zeros */
} Refinement;

/* A part's spare capacity is shared among the ranks in proportion to their load in it. */
static void share_capacity(const Refinement *r)
{
    const Team *team = r->graph->team;
    double mean = 0;
    memset(r->own_load, 0, sizeof *r->own_load * team->size);
    for (int32_t v = 0; v < r->graph->vertices; v++)
        r->own_load[r->part[v]] += r->graph->load[v];
    MPI_Allreduce(r->own_load, r->load, team->size, MPI_INT64_T, MPI_SUM, team->comm);
    for (int part = 0; part < team->size; part++)
        mean += (double)r->load[part] / team->size;
    for (int part = 0; part < team->size; part++) {
        const double load = (double)r->load[part];
        r->capacity[part] = (int64_t)((MAX_IMBALANCE * mean - load) * (double)r->own_load[part] / (load + 1));
    }
}

/* Moves of zero gain are made too: they let a kink in the cut travel until it cancels another. */
static int best_part(const Refinement *r, int32_t v, bool upwards)
{
    const Graph *graph = r->graph;
    const int home = r->part[v];
    int best = home;
    FOR_EDGES (k, graph, v)
        r->connectivity[r->part[graph->neighbour[k]]] += graph->weight[k];
    FOR_EDGES (k, graph, v) {
        const int part = r->part[graph->neighbour[k]];
        if ((upwards ? part > home : part < home) && r->connectivity[part] >= r->connectivity[best] &&
            r->capacity[part] >= graph->load[v])
            best = part;
    }
    FOR_EDGES (k, graph, v)
        r->connectivity[r->part[graph->neighbour[k]]] = 0;
    return best;
}

static bool is_at_the_cut(const Refinement *r, int32_t v)
{
    FOR_EDGES (k, r->graph, v)
        if (r->part[r->graph->neighbour[k]] != r->part[v])
            return true;
    return false;
}

Status graph_refine(const Graph *graph, int *part, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(graph->arena.backend);
    const int64_t parts = graph->team->size;
    int64_t *numbers = HOST_ARRAY(&scratch, int64_t, 4 * parts);
    TRY(team_check(graph->team, scratch.backend, err));
    const Refinement r = {graph, part, numbers, numbers + parts, numbers + 2 * parts, numbers + 3 * parts};
    for (int pass = 0; pass < PASSES; pass++) {
        TRY(graph_exchange(graph, part, err));
        share_capacity(&r);
        for (int32_t v = 0; v < graph->vertices && not_cancelled(v); v++) {
            const int best = is_at_the_cut(&r, v) ? best_part(&r, v, pass % 2) : part[v];
            r.capacity[best] -= best == part[v] ? 0 : graph->load[v];
            part[v] = best;
        }
    }
done:
    arena_free(&scratch);
    return rc;
}
