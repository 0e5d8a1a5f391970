/* A vertex is a run of block rows that must stay together. It belongs to the rank on which it begins. */
#include "src/matrix/partition.h"

#include "kernels/plan/sorting.h"
#include "src/matrix/coupling.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <ptscotch.h>

/* Scotch counts and adds weights in 32 bits. Its heuristics need something to work with. */
enum { LARGEST_SUM = 1 << 30, HEAVIEST_EDGE = 1000, FEWEST_VERTICES_A_RANK = 16 };

typedef struct {
    int32_t from, to;
    float strength;
} Edge;

typedef struct {
    Arena arena;
    const Matrix *a;
    int64_t *offsets; /* of each rank's vertices */
    int64_t *vertex_of_row;
    int *vertex_of_ghost;
    const float *strength;
    Edge *edges; /* each coupling in both directions; and a loop with each row's load */
    int64_t edge_count;
} Graph;

static Status number_vertices(Graph *graph, const bool *starts, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = graph->a->rows;
    graph->vertex_of_row = HOST_ARRAY(&graph->arena, int64_t, d->rows);
    TRY(team_check(d->team, graph->arena.backend, err));
    int64_t count = 0;
    for (int64_t row = 0; row < d->rows; row++) {
        count += starts[row * d->block_size];
        graph->vertex_of_row[row] = count - 1;
    }
    TRY(offsets_create(&graph->arena, d->team, count, &graph->offsets, err));
    for (int64_t row = 0; row < d->rows; row++)
        graph->vertex_of_row[row] += graph->offsets[d->team->rank];
done:
    return rc;
}

static void list_edge(void *context, int32_t block, int32_t row, int32_t column)
{
    Graph *graph = context;
    const Pattern *interior = &graph->a->local.interior.host;
    const int32_t from = (int32_t)graph->vertex_of_row[row];
    const int32_t to = column < interior->rows ? (int32_t)graph->vertex_of_row[column]
                                               : graph->vertex_of_ghost[column - interior->rows];
    if (row == column) {
        graph->edges[graph->edge_count++] =
            (Edge){from, from, (float)(interior->row_start[row + 1] - interior->row_start[row])};
    } else if (from != to) {
        graph->edges[graph->edge_count++] = (Edge){from, to, graph->strength[block]};
        graph->edges[graph->edge_count++] = (Edge){to, from, graph->strength[block]};
    }
}

/* Gives each rank the edges that leave its vertices. */
static Status collect_edges(Graph *graph, const Edge **own, int64_t *count, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = graph->a;
    Arena scratch = arena_on(a->backend);
    int *table = HOST_ARRAY(&scratch, int, a->rows->rows),
        *destination = HOST_ARRAY(&scratch, int, 2 * a->local.blocks);
    graph->edges = HOST_ARRAY(&graph->arena, Edge, 2 * a->local.blocks);
    TRY(team_check(a->team, a->backend, err));
    for (int32_t row = 0; row < a->rows->rows; row++)
        table[row] = (int)graph->vertex_of_row[row];
    TRY(look_up(&scratch, a->team, a->rows->home, table, a->halo.ghosts, a->halo.global, &graph->vertex_of_ghost, err));
    float *strength;
    TRY(coupling_strengths(a, &scratch, &strength, err));
    graph->strength = strength;
    matrix_visit(a, list_edge, graph);
    for (int64_t e = 0; e < graph->edge_count; e++)
        destination[e] = rank_holding(graph->offsets, a->team->size, graph->edges[e].from);
    Route route;
    TRY(route_create(&scratch, a->team, graph->edge_count, destination, &route, err));
    *own = route_forward(&route, &graph->arena, graph->edges, sizeof(Edge), err);
    *count = route.received;
    TRY(*own ? STATUS_OK : err->status);
    if (*own != graph->edges)
        arena_drop(&graph->arena, graph->edges);
done:
    arena_free(&scratch);
    return rc;
}

typedef struct {
    SCOTCH_Num vertices, edges;
    SCOTCH_Num *start, *load, *neighbour, *weight;
} ScotchGraph;

static int compare_neighbours(const void *a, const void *b)
{
    return (((const Edge *)a)->to > ((const Edge *)b)->to) - (((const Edge *)a)->to < ((const Edge *)b)->to);
}

/* Merges repeated edges. Taking the larger strength gives both directions the very same weight, as Scotch demands. */
static void merge_edges(Edge *edges, const int32_t *start, double heaviest, ScotchGraph *out)
{
    for (SCOTCH_Num v = 0; v < out->vertices; out->start[++v] = out->edges) {
        qsort(edges + start[v], (size_t)(start[v + 1] - start[v]), sizeof *edges, compare_neighbours);
        for (const Edge *edge = edges + start[v]; edge < edges + start[v + 1]; edge++) {
            if (edge->to == edge->from) {
                out->load[v] += (SCOTCH_Num)edge->strength;
                continue;
            }
            if (out->edges == out->start[v] || out->neighbour[out->edges - 1] != edge->to)
                out->neighbour[out->edges++] = edge->to;
            const SCOTCH_Num weight = 1 + (SCOTCH_Num)((heaviest - 1) * edge->strength);
            if (weight > out->weight[out->edges - 1])
                out->weight[out->edges - 1] = weight;
        }
    }
}

static Status build_scotch_graph(Graph *graph, int64_t all_blocks, ScotchGraph *out, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = graph->a->team;
    Arena *arena = &graph->arena;
    const Edge *own;
    int64_t count;
    TRY(collect_edges(graph, &own, &count, err));
    const int64_t first = graph->offsets[team->rank], vertices = graph->offsets[team->rank + 1] - first;
    int32_t *start = HOST_ARRAY(arena, int32_t, vertices + 2);
    int32_t *vertex = HOST_ARRAY(arena, int32_t, count), *order = HOST_ARRAY(arena, int32_t, count);
    Edge *sorted = HOST_ARRAY(arena, Edge, count);
    *out = (ScotchGraph){.vertices = (SCOTCH_Num)vertices,
                         .start = HOST_ARRAY(arena, SCOTCH_Num, vertices + 1),
                         .load = HOST_ARRAY(arena, SCOTCH_Num, vertices),
                         .neighbour = HOST_ARRAY(arena, SCOTCH_Num, count),
                         .weight = HOST_ARRAY(arena, SCOTCH_Num, count)};
    TRY(team_check(team, arena->backend, err));
    for (int64_t e = 0; e < count; e++)
        vertex[e] = (int32_t)(own[e].from - first);
    sort_by_key((int32_t)count, NULL, vertex, (int32_t)vertices, start, order);
    arena_drop(arena, vertex);
    for (int64_t e = 0; e < count; e++)
        sorted[e] = own[order[e]];
    arena_drop(arena, order);
    arena_drop(arena, own);
    merge_edges(sorted, start, fmin(HEAVIEST_EDGE, (double)LARGEST_SUM / (double)all_blocks), out);
    arena_drop(arena, sorted);
done:
    return rc;
}

/* One thread and a fresh seed make the result repeat. */
static bool run_scotch(const Team *team, ScotchGraph *graph, SCOTCH_Num *part)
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
                        SCOTCH_dgraphPart(&bound, team->size, &strategy, part);
    SCOTCH_stratExit(&strategy);
    SCOTCH_dgraphExit(&bound);
    SCOTCH_contextExit(&context);
    SCOTCH_dgraphExit(&plain);
    return !failed;
}

static Status cut_graph(Graph *graph, int64_t all_blocks, int *part, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = graph->a->team;
    ScotchGraph scotch;
    TRY(build_scotch_graph(graph, all_blocks, &scotch, err));
    SCOTCH_Num *result = HOST_ARRAY(&graph->arena, SCOTCH_Num, scotch.vertices);
    TRY(team_check(team, graph->arena.backend, err));
    bool valid = SCOTCH_numSizeof() == sizeof(SCOTCH_Num) && run_scotch(team, &scotch, result);
    for (SCOTCH_Num v = 0; valid && v < scotch.vertices; v++) {
        valid = result[v] >= 0 && result[v] < team->size;
        part[v] = (int)result[v];
    }
    if (!valid)
        rc = fail(err, STATUS_INTERNAL, "PT-Scotch could not partition the matrix; partition=rows avoids it");
    TRY(team_agree(team, rc, err));
done:
    return rc;
}

Status partition(const Matrix *a, const bool *starts, Partition how, Arena *arena, int **owner, Partition *used,
                 Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = a->team;
    Graph graph = {.arena = arena_on(a->backend), .a = a};
    TRY(number_vertices(&graph, starts, err));
    const int64_t vertices = graph.offsets[team->rank + 1] - graph.offsets[team->rank];
    int *part = HOST_ARRAY(&graph.arena, int, vertices);
    TRY(team_check(team, a->backend, err));
    for (int64_t v = 0; v < vertices; v++)
        part[v] = team->rank;
    const int64_t all_blocks = team_total(team, a->local.blocks);
    const bool suits_scotch = !team_total(team, vertices < FEWEST_VERTICES_A_RANK) && all_blocks < LARGEST_SUM;
    *used = suits_scotch ? how : PARTITION_ROWS;
    if (*used == PARTITION_GRAPH)
        TRY(cut_graph(&graph, all_blocks, part, err));
    TRY(look_up(arena, team, graph.offsets, part, a->rows->rows, graph.vertex_of_row, owner, err));
done:
    arena_free(&graph.arena);
    return rc;
}
