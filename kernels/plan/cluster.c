#include "kernels/plan/cluster.h"

#include "kernels/cancellation.h"

#include <math.h>

typedef struct {
    int32_t vertices;
    const int32_t *start, *neighbour;
    const float *weight; /* NULL for ones */
} WeightedGraph;

/* The graph of the groups that `group_of` forms, without loops. */
static bool contract(Arena *arena, const WeightedGraph *fine, const int32_t *group_of, int32_t groups,
                     WeightedGraph *coarse)
{
    const int32_t edges = fine->start[fine->vertices];
    int32_t *start = HOST_ARRAY(arena, int32_t, (int64_t)groups + 1), *neighbour = HOST_ARRAY(arena, int32_t, edges);
    int32_t *member = HOST_ARRAY(arena, int32_t, groups), *next = HOST_ARRAY(arena, int32_t, fine->vertices);
    int32_t *edge_after = HOST_ARRAY(arena, int32_t, groups);
    float *weight = HOST_ARRAY(arena, float, edges);
    if (arena->failed)
        return false;
    /* The lists of members, and the edges to a group, count from 1, so that 0 means none. */
    for (int32_t v = fine->vertices - 1; v >= 0; v--) {
        next[v] = member[group_of[v]];
        member[group_of[v]] = v + 1;
    }
    for (int32_t group = 0, count = 0; group < groups && not_cancelled(group); start[++group] = count)
        for (int32_t v = member[group] - 1; v >= 0; v = next[v] - 1)
            for (int32_t k = fine->start[v]; k < fine->start[v + 1]; k++) {
                const int32_t other = group_of[fine->neighbour[k]];
                if (other == group)
                    continue;
                if (edge_after[other] <= start[group]) {
                    neighbour[count] = other;
                    edge_after[other] = ++count;
                }
                weight[edge_after[other] - 1] += fine->weight ? fine->weight[k] : 1;
            }
    *coarse = (WeightedGraph){groups, start, neighbour, weight};
    return !is_cancelled();
}

static GroupExtent joined(GroupExtent a, GroupExtent b)
{
    const bool overlap = a.first <= b.last && b.first <= a.last;
    const int32_t wider = a.size > b.size ? a.size : b.size;
    return (GroupExtent){overlap ? a.size + b.size : wider, a.first < b.first ? a.first : b.first,
                         a.last > b.last ? a.last : b.last};
}

/* The unmatched neighbour to join, or -1. A group waits for the next round rather than take a much weaker edge. */
static int32_t best_partner(const WeightedGraph *graph, int32_t v, const int32_t *pair_of, const GroupExtent *extent,
                            int32_t largest)
{
    int32_t partner = -1;
    float best = 0, best_of_all = 0;
    for (int32_t k = graph->start[v]; k < graph->start[v + 1]; k++) {
        const int32_t other = graph->neighbour[k];
        const float weight = graph->weight[k];
        if (joined(extent[v], extent[other]).size > largest)
            continue;
        best_of_all = weight > best_of_all ? weight : best_of_all;
        if (pair_of[other] < 0 && (weight > best || (weight == best && other < partner))) {
            best = weight;
            partner = other;
        }
    }
    return best >= 0.25F * best_of_all ? partner : -1;
}

/* The most frequent row - column in the lower triangle. `seen` is workspace of a->rows numbers. */
static int32_t commonest_stride(const Pattern *a, int32_t *seen)
{
    int32_t stride = 0;
    for (int32_t row = 0; row < a->rows; row++) {
        seen[row] = 0;
        for (int32_t k = a->row_start[row]; k < a->row_start[row + 1]; k++)
            if (a->column[k] < row)
                seen[row - a->column[k]]++;
    }
    for (int32_t distance = 1; distance < a->rows; distance++)
        stride = seen[distance] > seen[stride] ? distance : stride;
    return stride;
}

/* The group one stride on, if it is a free neighbour; or -1. */
static int32_t partner_at(const WeightedGraph *graph, int32_t v, int32_t stride, const int32_t *pair_of)
{
    if (!stride || stride >= graph->vertices - v || pair_of[v + stride] >= 0)
        return -1;
    for (int32_t k = graph->start[v + stride]; k < graph->start[v + stride + 1]; k++)
        if (graph->neighbour[k] == v)
            return v + stride;
    return -1;
}

/* Numbers the pairs in the order of their first members, and returns how many there are. */
static int32_t match(const WeightedGraph *graph, bool by_stride, const GroupExtent *extent, int32_t largest,
                     int32_t *pair_of, GroupExtent *pair_extent)
{
    const int32_t stride =
        by_stride ? commonest_stride(&(Pattern){graph->vertices, 1, graph->start, graph->neighbour}, pair_of) : 0;
    int32_t pairs = 0;
    for (int32_t v = 0; v < graph->vertices; v++)
        pair_of[v] = -1;
    for (int32_t v = 0; v < graph->vertices; v++) {
        if (pair_of[v] >= 0)
            continue;
        const int32_t partner =
            by_stride ? partner_at(graph, v, stride, pair_of) : best_partner(graph, v, pair_of, extent, largest);
        pair_extent[pairs] = partner < 0 ? extent[v] : joined(extent[v], extent[partner]);
        if (partner >= 0)
            pair_of[partner] = pairs;
        pair_of[v] = pairs++;
    }
    return pairs;
}

static bool join_in_rounds(Backend *backend, WeightedGraph graph, int max_rounds, int32_t max_size, Groups *groups)
{
    /* A star would otherwise take a round for each of its points. */
    enum { MIN_JOINED_PER_THOUSAND = 10 };
    const int32_t rows = graph.vertices;
    const bool by_stride = !graph.weight;
    Arena lasting = arena_on(backend), rounds[2] = {arena_on(backend), arena_on(backend)};
    const int32_t first_count = groups->count;
    int32_t *final_of = HOST_ARRAY(&lasting, int32_t, first_count),
            *pair_of = HOST_ARRAY(&lasting, int32_t, first_count);
    GroupExtent *pair_extent = HOST_ARRAY(&lasting, GroupExtent, first_count);
    bool ok = !lasting.failed;
    for (int32_t g = 0; ok && g < first_count; g++)
        final_of[g] = g;
    for (int round = 0; ok && round < max_rounds; round++) {
        arena_free(&rounds[round % 2]);
        const WeightedGraph fine = graph;
        ok = contract(&rounds[round % 2], &fine, round ? pair_of : groups->of_row, groups->count, &graph);
        if (!ok)
            break;
        groups->count = match(&graph, by_stride, groups->extent, max_size, pair_of, pair_extent);
        for (int32_t g = 0; g < groups->count; g++)
            groups->extent[g] = pair_extent[g];
        for (int32_t g = 0; g < first_count; g++)
            final_of[g] = pair_of[final_of[g]];
        if (1000 * (int64_t)(graph.vertices - groups->count) <= MIN_JOINED_PER_THOUSAND * (int64_t)graph.vertices)
            break;
    }
    for (int32_t row = 0; ok && row < rows; row++)
        groups->of_row[row] = final_of[groups->of_row[row]];
    arena_free(&rounds[0]);
    arena_free(&rounds[1]);
    arena_free(&lasting);
    return ok;
}

bool cluster_by_strength(Backend *backend, const Pattern *a, const float *strength, int32_t max_size, Groups *groups)
{
    enum { MAX_ROUNDS = 32 };
    return join_in_rounds(backend, (WeightedGraph){a->rows, a->row_start, a->column, strength}, MAX_ROUNDS, max_size,
                          groups);
}

bool cluster_by_stride(Backend *backend, const Pattern *a, int32_t max_joined, Groups *groups)
{
    return join_in_rounds(backend, (WeightedGraph){a->rows, a->row_start, a->column, NULL}, ilogb(max_joined),
                          INT32_MAX, groups);
}
