/* A vertex is a run of block rows that must stay together. It belongs to the rank on which it begins.
 *
 * PT-Scotch cannot be cancelled, and its memory is not counted. So it gets a graph of bounded size: a larger one is
 * contracted first, and the cut is refined on the way back. */
#include "src/matrix/partition/partition.h"

#include "src/matrix/coupling.h"
#include "src/matrix/partition/graph.h"

#include <math.h>

/* Scotch counts and adds weights in 32 bits. Its heuristics need something to work with. */
enum { MAX_SUM = 1 << 30, MAX_EDGE_WEIGHT = 1000, MIN_VERTICES_PER_RANK = 16 };

/* Scotch takes a few tenths of a second for that many vertices and ends of edges on each rank. */
enum { MAX_FOR_SCOTCH = 1 << 17 };

/* No vertex grows beyond this share of a part, so that the parts can be balanced. */
static const double MAX_VERTEX_SHARE = 1.0 / 64;

/* A contraction that keeps more than this share of the vertices is the last, which bounds the number of levels. */
static const double MAX_KEPT = 0.85;
enum { MAX_LEVELS = 128 };

/* Ranges of rows that stay within these are thick slabs, which converge and communicate about as well as any cut. */
static const double MAX_GHOST_SHARE = 0.1, MAX_IMBALANCE = 1.1;

typedef struct {
    Graph graph;
    int *pair_of;
} GraphLevel;

typedef struct {
    const Matrix *a;
    const int64_t *vertex_of_row;
    int *vertex_of_ghost;
    float *strength;
    double max_weight;
    GraphEdge *edges; /* each coupling in both directions; and a loop with each row's load */
    int64_t count;
} EdgeList;

static Status number_vertices(const Matrix *a, const bool *starts, int64_t *vertex_of_row, Graph *graph, Error *err)
{
    const Distribution *d = a->rows;
    int64_t count = 0;
    for (int64_t row = 0; row < d->rows; row++) {
        count += !starts || starts[row * d->block_size];
        vertex_of_row[row] = count - 1;
    }
    const Status rc = graph_begin(a->backend, a->team, count, graph, err);
    for (int64_t row = 0; rc == STATUS_OK && row < d->rows; row++)
        vertex_of_row[row] += graph->offsets[a->team->rank];
    return rc;
}

static void list_edge(void *context, int32_t block, int32_t row, int32_t column)
{
    EdgeList *l = context;
    const Pattern *interior = &l->a->local.interior.host;
    const int32_t from = (int32_t)l->vertex_of_row[row];
    const int32_t to =
        column < interior->rows ? (int32_t)l->vertex_of_row[column] : l->vertex_of_ghost[column - interior->rows];
    if (row == column) {
        l->edges[l->count++] = (GraphEdge){from, from, interior->row_start[row + 1] - interior->row_start[row]};
    } else if (from != to) {
        const int32_t weight = 1 + (int32_t)((l->max_weight - 1) * l->strength[block]);
        l->edges[l->count++] = (GraphEdge){from, to, weight};
        l->edges[l->count++] = (GraphEdge){to, from, weight};
    }
}

/* Taking the larger strength gives both directions the very same weight, as Scotch demands. */
static Status connect_vertices(const Matrix *a, const int64_t *vertex_of_row, int64_t all_blocks, Graph *graph,
                               Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    EdgeList l = {a, vertex_of_row, .max_weight = fmin(MAX_EDGE_WEIGHT, (double)MAX_SUM / (double)all_blocks)};
    TRY(coupling_strengths(a, &scratch, &l.strength, err));
    int *table = HOST_ARRAY(&scratch, int, a->rows->rows);
    l.edges = HOST_ARRAY(&scratch, GraphEdge, 2 * a->local.blocks);
    TRY(team_check(a->team, a->backend, err));
    for (int32_t row = 0; row < a->rows->rows; row++)
        table[row] = (int)vertex_of_row[row];
    TRY(distributed_lookup(&scratch, a->team, a->rows->home, table, a->halo.ghosts, a->halo.global, &l.vertex_of_ghost,
                           err));
    matrix_visit(a, list_edge, &l);
    arena_drop(&scratch, l.strength);
    TRY(graph_connect(graph, l.edges, l.count, DUPLICATES_MAX, err));
done:
    arena_free(&scratch);
    return rc;
}

static bool suits_scotch(const Graph *graph)
{
    return !team_total(graph->team, graph->vertices < MIN_VERTICES_PER_RANK);
}

static int *array_with_ghosts(Graph *graph)
{
    return HOST_ARRAY(&graph->arena, int, (int64_t)graph->vertices + graph->ghosts);
}

/* Appends levels to the first, and gives the one that Scotch is to cut. */
static Status contract_levels(GraphLevel *levels, int64_t all_blocks, GraphLevel **coarsest, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = levels->graph.team;
    const int64_t max_weight = (int64_t)(MAX_VERTEX_SHARE * (double)all_blocks / team->size);
    for (GraphLevel *level = *coarsest = levels;; *coarsest = ++level) {
        Graph *fine = &level->graph, *coarse = &level[1].graph;
        if (team_max(team, (double)fine->vertices + fine->start[fine->vertices]) <= MAX_FOR_SCOTCH)
            break;
        level->pair_of = array_with_ghosts(fine);
        TRY(team_check(team, fine->arena.backend, err));
        TRY(graph_contract(fine, max_weight, level->pair_of, coarse, err));
        if (!suits_scotch(coarse) || (double)coarse->offsets[team->size] > MAX_KEPT * (double)fine->offsets[team->size])
            break;
    }
done:
    return rc;
}

/* Gives `level` the parts of the next one, which is freed. */
static Status inherit_parts(GraphLevel *level, int **part, Error *err)
{
    Status rc = STATUS_OK;
    Graph *fine = &level->graph, *coarse = &level[1].graph;
    int64_t *pair = HOST_ARRAY(&coarse->arena, int64_t, fine->vertices);
    int *inherited, *with_ghosts = array_with_ghosts(fine);
    TRY(team_check(fine->team, fine->arena.backend, err));
    for (int32_t v = 0; v < fine->vertices; v++)
        pair[v] = level->pair_of[v];
    TRY(distributed_lookup(&coarse->arena, fine->team, coarse->offsets, *part, fine->vertices, pair, &inherited, err));
    for (int32_t v = 0; v < fine->vertices; v++)
        with_ghosts[v] = inherited[v];
    *part = with_ghosts;
    arena_free(&coarse->arena);
done:
    return rc;
}

static Status cut_levels(GraphLevel *levels, int64_t all_blocks, int **part, Error *err)
{
    Status rc = STATUS_OK;
    GraphLevel *level;
    TRY(contract_levels(levels, all_blocks, &level, err));
    *part = array_with_ghosts(&level->graph);
    TRY(graph_cut(&level->graph, *part, err));
    while (level > levels) {
        TRY(inherit_parts(--level, part, err));
        TRY(graph_refine(&level->graph, *part, err));
    }
done:
    return rc;
}

bool partition_gains(const Matrix *a)
{
    const double mean_blocks = (double)team_total(a->team, a->local.blocks) / a->team->size;
    return team_total(a->team, a->halo.ghosts > MAX_GHOST_SHARE * a->rows->rows ||
                                   (double)a->local.blocks > MAX_IMBALANCE * mean_blocks);
}

Status partition(const Matrix *a, const bool *starts, Partition how, Arena *arena, int **owner, Partition *used,
                 Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = a->team;
    Arena scratch = arena_on(a->backend);
    GraphLevel levels[MAX_LEVELS + 2] = {0};
    Graph *graph = &levels->graph;
    int64_t *vertex_of_row = HOST_ARRAY(&scratch, int64_t, a->rows->rows);
    int *part = HOST_ARRAY(&scratch, int, a->rows->rows);
    TRY(team_check(team, a->backend, err));
    TRY(number_vertices(a, starts, vertex_of_row, graph, err));
    for (int32_t v = 0; v < graph->vertices; v++)
        part[v] = team->rank;
    const int64_t all_blocks = team_total(team, a->local.blocks);
    *used = suits_scotch(graph) && all_blocks < MAX_SUM ? how : PARTITION_ROWS;
    if (*used == PARTITION_GRAPH) {
        TRY(connect_vertices(a, vertex_of_row, all_blocks, graph, err));
        TRY(cut_levels(levels, all_blocks, &part, err));
    }
    TRY(distributed_lookup(arena, team, graph->offsets, part, a->rows->rows, vertex_of_row, owner, err));
done:
    for (int level = 0; level < MAX_LEVELS + 2; level++)
        arena_free(&levels[level].graph.arena);
    arena_free(&scratch);
    return rc;
}
