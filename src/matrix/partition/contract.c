/* Heavy-edge matching. Within a rank, vertices match at once; across ranks, when each has chosen the other. */
#include "src/matrix/partition/graph.h"

#include "kernels/arithmetic.h"
#include "kernels/cancellation.h"

#include <string.h>

enum { UNMATCHED = -1, ROUNDS = 3 };

typedef struct {
    const Graph *graph;
    int64_t max_weight;
    int *load;   /* as the other arrays but `mate`, also of the ghosts */
    int *choice; /* a vertex's mate or proposed mate, as a global number; or UNMATCHED */
    int32_t *mate;
} Matching;

/* A local edge counts double, since it surely gives a match. Ties go to the first local neighbour, which makes boxes of
 * a grid; across ranks they are broken by a hash that both ends share. */
static int32_t best_neighbour(const Matching *m, int32_t v, bool must_be_unmatched)
{
    const Graph *graph = m->graph;
    int32_t best = UNMATCHED;
    double best_score = 0;
    FOR_EDGES (k, graph, v) {
        const int32_t other = graph->neighbour[k];
        if (must_be_unmatched &&
            (m->choice[other] != UNMATCHED || (int64_t)m->load[v] + m->load[other] > m->max_weight))
            continue;
        double score = 2.0 * graph->weight[k];
        if (other >= graph->vertices) {
            const uint64_t hash = scrambled(global_vertex(graph, v)) ^ scrambled(global_vertex(graph, other));
            score = graph->weight[k] + (double)(hash >> 32) * 0x1p-33;
        }
        if (score > best_score || (score == best_score && other < best)) {
            best = other;
            best_score = score;
        }
    }
    return best;
}

static void choose(const Matching *m, int32_t v, int32_t other)
{
    m->mate[v] = other;
    m->choice[v] = global_vertex(m->graph, other);
    if (other < m->graph->vertices) {
        m->mate[other] = v;
        m->choice[other] = global_vertex(m->graph, v);
    }
}

static Status match_round(const Matching *m, Error *err)
{
    Status rc = STATUS_OK;
    const Graph *graph = m->graph;
    for (int32_t v = 0; v < graph->vertices && not_cancelled(v); v++) {
        const int32_t other = m->choice[v] == UNMATCHED ? best_neighbour(m, v, true) : UNMATCHED;
        if (other != UNMATCHED)
            choose(m, v, other);
    }
    TRY(graph_exchange(graph, m->choice, err));
    for (int32_t v = 0; v < graph->vertices; v++)
        if (m->choice[v] != UNMATCHED && m->choice[m->mate[v]] != global_vertex(graph, v))
            m->choice[v] = UNMATCHED;
    TRY(graph_exchange(graph, m->choice, err));
done:
    return rc;
}

/* Two-hop matching: a star's leaves, and isolated vertices, would otherwise never be contracted. `waiting` holds zeros:
 * one for no neighbour, and one for each vertex and ghost. */
static void match_by_common_neighbour(const Matching *m, int32_t *waiting)
{
    for (int32_t v = 0; v < m->graph->vertices && not_cancelled(v); v++) {
        if (m->choice[v] != UNMATCHED || 2 * (int64_t)m->load[v] > m->max_weight)
            continue;
        int32_t *first = &waiting[1 + best_neighbour(m, v, false)];
        if (*first)
            choose(m, v, *first - 1);
        *first = *first ? 0 : v + 1;
    }
}

/* A hash picks the owner of a pair across ranks, so that no rank collects them all. */
static bool leads(const Matching *m, int32_t v)
{
    if (m->choice[v] == UNMATCHED)
        return true;
    if (m->mate[v] < m->graph->vertices)
        return v < m->mate[v];
    return scrambled(global_vertex(m->graph, v)) < scrambled(m->choice[v]);
}

static Status number_pairs(const Matching *m, int *pair_of, Graph *coarse, Error *err)
{
    Status rc = STATUS_OK;
    const Graph *fine = m->graph;
    int32_t pairs = 0;
    for (int32_t v = 0; v < fine->vertices; v++)
        pairs += leads(m, v);
    TRY(graph_begin(fine->arena.backend, fine->team, pairs, coarse, err));
    for (int32_t v = 0, next = (int32_t)coarse->offsets[fine->team->rank]; v < fine->vertices; v++)
        pair_of[v] = leads(m, v) ? next++ : UNMATCHED;
    TRY(graph_exchange(fine, pair_of, err));
    for (int32_t v = 0; v < fine->vertices; v++)
        if (pair_of[v] == UNMATCHED)
            pair_of[v] = pair_of[m->mate[v]];
    TRY(graph_exchange(fine, pair_of, err));
done:
    return rc;
}

static Status find_pairs(const Graph *fine, int64_t max_weight, int *pair_of, Graph *coarse, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(fine->arena.backend);
    const int64_t all = (int64_t)fine->vertices + fine->ghosts;
    const Matching m = {fine, max_weight, HOST_ARRAY(&scratch, int, all), HOST_ARRAY(&scratch, int, all),
                        HOST_ARRAY(&scratch, int32_t, fine->vertices)};
    int32_t *waiting = HOST_ARRAY(&scratch, int32_t, all + 1);
    TRY(team_check(fine->team, scratch.backend, err));
    memcpy(m.load, fine->load, sizeof *m.load * fine->vertices);
    memset(m.choice, UNMATCHED, sizeof *m.choice * all);
    TRY(graph_exchange(fine, m.load, err));
    for (int round = 0; round < ROUNDS; round++)
        TRY(match_round(&m, err));
    match_by_common_neighbour(&m, waiting);
    TRY(number_pairs(&m, pair_of, coarse, err));
done:
    arena_free(&scratch);
    return rc;
}

Status graph_contract(const Graph *fine, int64_t max_weight, int *pair_of, Graph *coarse, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(fine->arena.backend);
    int64_t count = 0;
    TRY(find_pairs(fine, max_weight, pair_of, coarse, err));
    GraphEdge *edges = HOST_ARRAY(&scratch, GraphEdge, (int64_t)fine->vertices + fine->start[fine->vertices]);
    TRY(team_check(fine->team, scratch.backend, err));
    for (int32_t v = 0; v < fine->vertices && not_cancelled(v); v++) {
        edges[count++] = (GraphEdge){pair_of[v], pair_of[v], fine->load[v]};
        FOR_EDGES (k, fine, v)
            if (pair_of[fine->neighbour[k]] != pair_of[v])
                edges[count++] = (GraphEdge){pair_of[v], pair_of[fine->neighbour[k]], fine->weight[k]};
    }
    TRY(graph_connect(coarse, edges, count, DUPLICATES_SUM, err));
done:
    arena_free(&scratch);
    return rc;
}
