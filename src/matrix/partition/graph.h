/* A distributed undirected graph with weights, and the partitioner's stages. Every call is collective. */
#ifndef MATRIX_PARTITION_GRAPH_H
#define MATRIX_PARTITION_GRAPH_H

#include "src/matrix/exchange.h"

/* In global numbers. A self-loop's weight is the vertex weight, or load. */
typedef struct {
    int32_t from, to, weight;
} GraphEdge;

typedef struct {
    Arena arena;
    const Team *team;
    int64_t *offsets; /* of each rank's vertices */
    int32_t vertices, ghosts;
    int64_t *ghost; /* the global numbers of the other ranks' vertices that are neighbours, ascending */
    int32_t *load, *start;
    int32_t *neighbour, *weight; /* a neighbour from `vertices` on is a ghost */
} Graph;

#define FOR_EDGES(k, graph, v) for (int32_t k = (graph)->start[v]; (k) < (graph)->start[(v) + 1]; (k)++)

static inline int32_t global_vertex(const Graph *graph, int32_t v)
{
    return (int32_t)(v < graph->vertices ? graph->offsets[graph->team->rank] + v : graph->ghost[v - graph->vertices]);
}

/* Gives `graph`, which is zeroed, that many vertices on this rank. Its arena is to be freed in any case. */
Status graph_begin(Backend *backend, const Team *team, int64_t vertices, Graph *graph, Error *err);

typedef enum { DUPLICATES_SUM, DUPLICATES_MAX } Duplicates;

/* Gives it the edges, which must be listed in both directions, on any ranks. The list is reordered. */
Status graph_connect(Graph *graph, GraphEdge *edges, int64_t count, Duplicates duplicates, Error *err);

/* Fills in the ghosts' values, which follow those of the vertices. */
Status graph_exchange(const Graph *graph, int *values, Error *err);

/* contract.c: makes `coarse`, which is zeroed, of pairs of vertices with a load of at most max_weight. `pair_of`
 * includes the ghosts, and gets each vertex's global number in `coarse`. */
Status graph_contract(const Graph *fine, int64_t max_weight, int *pair_of, Graph *coarse, Error *err);

/* scotch.c: a part for each vertex, with as many parts as ranks. Nothing interrupts this. */
Status graph_cut(const Graph *graph, int *part, Error *err);

/* refine.c: moves vertices between the parts, to reduce the edge cut. `part` includes the ghosts. */
Status graph_refine(const Graph *graph, int *part, Error *err);

#endif
