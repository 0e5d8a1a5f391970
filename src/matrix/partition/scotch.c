#include "src/matrix/partition/graph.h"

#include "src/matrix/index_sort.h"

#include <stdio.h>

#include <ptscotch.h>

typedef struct {
    SCOTCH_Num vertices, edges;
    SCOTCH_Num *start, *load, *neighbour, *weight, *part;
} ScotchGraph;

/* The neighbours ascend, so that the cut does not depend on the order in which the edges arrived. */
static void translate(const Graph *graph, int64_t *sorted, const ScotchGraph *out)
{
    for (int32_t v = 0; v < graph->vertices; v++) {
        out->load[v] = graph->load[v];
        out->start[v + 1] = graph->start[v + 1];
        FOR_EDGES (k, graph, v)
            sorted[k] = (int64_t)global_vertex(graph, graph->neighbour[k]) << 32 | graph->weight[k];
        sort_distinct(sorted + graph->start[v], graph->start[v + 1] - graph->start[v]);
        FOR_EDGES (k, graph, v) {
            out->neighbour[k] = (SCOTCH_Num)(sorted[k] >> 32);
            out->weight[k] = (SCOTCH_Num)(sorted[k] & INT32_MAX);
        }
    }
}

/* One thread and a fresh seed make the result repeat. */
static bool run_scotch(const Team *team, const ScotchGraph *graph)
{
    SCOTCH_Dgraph plain, bound;
    SCOTCH_Context context;
    SCOTCH_Strat strategy;
    SCOTCH_dgraphInit(&plain, team->comm);
    SCOTCH_dgraphInit(&bound, team->comm);
    SCOTCH_stratInit(&strategy);
    SCOTCH_contextInit(&context);
    SCOTCH_randomReset();
    const bool failed = SCOTCH_contextThreadSpawn(&context, 1, NULL) ||
                        SCOTCH_dgraphBuild(&plain, 0, graph->vertices, graph->vertices, graph->start, NULL, graph->load,
                                           NULL, graph->edges, graph->edges, graph->neighbour, NULL, graph->weight) ||
                        SCOTCH_contextBindDgraph(&context, &plain, &bound) ||
                        SCOTCH_dgraphPart(&bound, team->size, &strategy, graph->part);
    SCOTCH_stratExit(&strategy);
    SCOTCH_dgraphExit(&bound);
    SCOTCH_contextExit(&context);
    SCOTCH_dgraphExit(&plain);
    return !failed;
}

Status graph_cut(const Graph *graph, int *part, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = graph->team;
    const int32_t vertices = graph->vertices, edges = graph->start[vertices];
    Arena scratch = arena_on(graph->arena.backend);
    const ScotchGraph scotch = {.vertices = vertices,
                                .edges = edges,
                                .start = HOST_ARRAY(&scratch, SCOTCH_Num, (int64_t)vertices + 1),
                                .load = HOST_ARRAY(&scratch, SCOTCH_Num, vertices),
                                .neighbour = HOST_ARRAY(&scratch, SCOTCH_Num, edges),
                                .weight = HOST_ARRAY(&scratch, SCOTCH_Num, edges),
                                .part = HOST_ARRAY(&scratch, SCOTCH_Num, vertices)};
    int64_t *sorted = HOST_ARRAY(&scratch, int64_t, edges);
    if (!scratch.failed)
        translate(graph, sorted, &scotch);
    TRY(team_check(team, scratch.backend, err));
    bool valid = SCOTCH_numSizeof() == sizeof(SCOTCH_Num) && run_scotch(team, &scotch);
    for (int32_t v = 0; valid && v < vertices; v++) {
        valid = scotch.part[v] >= 0 && scotch.part[v] < team->size;
        part[v] = (int)scotch.part[v];
    }
    if (!valid)
        rc = fail(err, STATUS_INTERNAL, "PT-Scotch could not partition the matrix; partition=rows avoids it");
    TRY(team_agree(team, rc, err));
done:
    arena_free(&scratch);
    return rc;
}
