#include "src/matrix/partition/graph.h"

#include "kernels/assembly.h"
#include "kernels/cancellation.h"
#include "src/matrix/index_sort.h"

#include <string.h>
#include <sys/param.h>

Status graph_begin(Backend *backend, const Team *team, int64_t vertices, Graph *graph, Error *err)
{
    *graph = (Graph){.arena = arena_on(backend), .team = team, .vertices = (int32_t)vertices};
    return offsets_create(&graph->arena, team, vertices, &graph->offsets, err);
}

static bool is_own(const Graph *graph, int32_t vertex)
{
    return vertex >= graph->offsets[graph->team->rank] && vertex < graph->offsets[graph->team->rank + 1];
}

/* This rank's edges: those that it listed itself, and those that have come from others. */
typedef struct {
    const GraphEdge *edges[2];
    int64_t count[2];
} OwnEdges;

#define FOR_OWN_EDGES(edge, own)                                                                                       \
    for (int list = 0; list < 2; list++)                                                                               \
        for (const GraphEdge *(edge) = (own)->edges[list];                                                             \
             (edge) < (own)->edges[list] + (own)->count[list] && not_cancelled((edge) - (own)->edges[list]); (edge)++)

static Status collect_edges(const Graph *graph, Arena *scratch, GraphEdge *edges, int64_t count, OwnEdges *own,
                            Error *err)
{
    Status rc = STATUS_OK;
    int64_t staying = 0;
    for (int64_t e = 0; e < count && not_cancelled(e); e++)
        if (is_own(graph, edges[e].from)) {
            const GraphEdge edge = edges[e];
            edges[e] = edges[staying];
            edges[staying++] = edge;
        }
    int *destination = HOST_ARRAY(scratch, int, count - staying);
    TRY(team_check(graph->team, scratch->backend, err));
    for (int64_t e = staying; e < count; e++)
        destination[e - staying] = rank_holding(graph->offsets, graph->team->size, edges[e].from);
    ExchangePlan plan;
    TRY(exchange_plan_create(scratch, graph->team, count - staying, destination, &plan, err));
    const GraphEdge *arrived = exchange_forward(&plan, scratch, edges + staying, sizeof *edges, err);
    TRY(arrived ? STATUS_OK : err->status);
    *own = (OwnEdges){{edges, arrived}, {staying, plan.received}};
done:
    return rc;
}

/* Adds up the loads, finds the ghosts, and leaves the place of each vertex's first edge in start[vertex + 1]. */
static Status count_edges(Graph *graph, Arena *scratch, const OwnEdges *own, Error *err)
{
    Status rc = STATUS_OK;
    const int32_t first = (int32_t)graph->offsets[graph->team->rank];
    int64_t foreign = 0, listed = 0;
    graph->load = HOST_ARRAY(&graph->arena, int32_t, graph->vertices);
    graph->start = HOST_ARRAY(&graph->arena, int32_t, (int64_t)graph->vertices + 2);
    TRY(team_check(graph->team, scratch->backend, err));
    FOR_OWN_EDGES (edge, own) {
        graph->load[edge->from - first] += edge->to == edge->from ? edge->weight : 0;
        graph->start[edge->from - first + 2] += edge->to != edge->from;
        foreign += !is_own(graph, edge->to);
    }
    for (int32_t v = 0; v < graph->vertices; v++)
        graph->start[v + 2] += graph->start[v + 1];
    int64_t *ends = HOST_ARRAY(scratch, int64_t, foreign);
    TRY(team_check(graph->team, scratch->backend, err));
    FOR_OWN_EDGES (edge, own)
        if (!is_own(graph, edge->to))
            ends[listed++] = edge->to;
    graph->ghosts = (int32_t)sort_distinct(ends, foreign);
    graph->ghost = HOST_ARRAY(&graph->arena, int64_t, graph->ghosts);
    TRY(team_check(graph->team, scratch->backend, err));
    memcpy(graph->ghost, ends, sizeof *ends * graph->ghosts);
    arena_drop(scratch, ends);
done:
    return rc;
}

static void place_edges(Graph *graph, const OwnEdges *own)
{
    const int32_t first = (int32_t)graph->offsets[graph->team->rank];
    FOR_OWN_EDGES (edge, own) {
        if (edge->to == edge->from)
            continue;
        const int32_t k = graph->start[edge->from - first + 1]++;
        graph->weight[k] = edge->weight;
        graph->neighbour[k] = is_own(graph, edge->to)
                                  ? edge->to - first
                                  : graph->vertices + position_in(graph->ghost, graph->ghosts, edge->to);
    }
}

/* `end_after` holds a zero for each vertex and ghost. */
static void merge_duplicates(Graph *graph, Duplicates duplicates, int32_t *end_after)
{
    for (int32_t v = 0, k = 0, kept = 0; v < graph->vertices && not_cancelled(v); graph->start[++v] = kept)
        for (; k < graph->start[v + 1]; k++) {
            const int32_t other = graph->neighbour[k], weight = graph->weight[k];
            if (end_after[other] <= graph->start[v]) {
                graph->neighbour[kept] = other;
                graph->weight[kept] = 0;
                end_after[other] = ++kept;
            }
            int32_t *merged = &graph->weight[end_after[other] - 1];
            *merged = duplicates == DUPLICATES_SUM ? *merged + weight : MAX(*merged, weight);
        }
}

Status graph_connect(Graph *graph, GraphEdge *edges, int64_t count, Duplicates duplicates, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(graph->arena.backend);
    OwnEdges own;
    TRY(collect_edges(graph, &scratch, edges, count, &own, err));
    TRY(count_edges(graph, &scratch, &own, err));
    graph->neighbour = HOST_ARRAY(&graph->arena, int32_t, graph->start[graph->vertices + 1]);
    graph->weight = HOST_ARRAY(&graph->arena, int32_t, graph->start[graph->vertices + 1]);
    int32_t *end_after = HOST_ARRAY(&scratch, int32_t, (int64_t)graph->vertices + graph->ghosts);
    TRY(team_check(graph->team, scratch.backend, err));
    place_edges(graph, &own);
    merge_duplicates(graph, duplicates, end_after);
    TRY(team_check(graph->team, scratch.backend, err));
done:
    arena_free(&scratch);
    return rc;
}

Status graph_exchange(const Graph *graph, int *values, Error *err)
{
    Arena scratch = arena_on(graph->arena.backend);
    int *found;
    const Status rc =
        distributed_lookup(&scratch, graph->team, graph->offsets, values, graph->ghosts, graph->ghost, &found, err);
    if (rc == STATUS_OK)
        memcpy(values + graph->vertices, found, sizeof *found * graph->ghosts);
    arena_free(&scratch);
    return rc;
}
