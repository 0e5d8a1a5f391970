/* PMIS coarsening (De Sterck, Yang and Heys, 2006). Point i has the weight 1 + |S^T_i| + hash(i), where S^T_i are the
 * points that depend strongly on it, and 0 <= hash < 1. In each round, an undecided point whose weight exceeds those of
 * its undecided strong neighbours becomes a C-point, and those that depend on it become F-points.
 *
 * Aggressive coarsening is the same at distance two (MIS-2; Bell, Dalton and Olson, 2012): a point looks at all that it
 * depends on through at most two strong couplings. */
#ifndef KERNELS_ROWWISE_COARSEN_H
#define KERNELS_ROWWISE_COARSEN_H

#include "kernels/rowwise/common.h"

/* An undecided point's state is its weight, which lies between these. */
#define FINE_POINT (-1.0)
#define COARSE_POINT 1e30

EVERYWHERE bool is_undecided(double state) { return (state > FINE_POINT) & (state < COARSE_POINT); }

/* For a_ii > 0, i depends strongly on j if -a_ij >= theta max_k(-a_ik); but on none if the negative entries of the row
 * sum to at most 0.1 a_ii in magnitude. */
EVERYWHERE double strength_threshold(const Coarsening *c, int32_t i, double sign)
{
    double largest = 0, negative_sum = 0;
    FOR_ENTRIES (k, c->a, i) {
        const double coupling = sign * c->a.values[k];
        largest = coupling > largest ? coupling : largest;
        negative_sum += positive_part(coupling);
    }
    return negative_sum > 0.1 * fabs(diagonal_of(&c->a, i)) ? c->threshold * largest : INFINITY;
}

EVERYWHERE bool is_strong(double coupling, double threshold) { return (coupling > 0) & (coupling >= threshold); }

/* Also counts |S_i| and |S^T_j|. A point that depends on no other needs no coarse correction, and starts as an F-point.
 */
EVERYWHERE void row_find_strong(const Coarsening *c, int32_t i)
{
    const double sign = opposing_sign(diagonal_of(&c->a, i)), threshold = strength_threshold(c, i, sign);
    int32_t depends = 0;
    FOR_ENTRIES (k, c->a, i) {
        const bool strong = is_strong(sign * c->a.values[k], threshold);
        c->strength[k] = strong ? STRONG : WEAK;
        atomic_count_if(strong, &c->work[c->a.column[k]]);
        depends += strong;
    }
    c->count[i] = depends;
    c->state[i] = c->keep_all ? COARSE_POINT : depends ? 1 : FINE_POINT;
}

EVERYWHERE void row_pmis_add_random(const Coarsening *c, int32_t i)
{
    const uint64_t hash = scrambled(c->random_seeds ? c->random_seeds[i] : c->first + i) >> 32;
    if (is_undecided(c->state[i]))
        c->state[i] += c->work[i] + (double)hash / 4294967296.0;
}

/* Of two undecided strong neighbours, marks the one of lower weight. */
EVERYWHERE void row_pmis_compare(const Coarsening *c, int32_t i)
{
    const double own = c->state[i];
    if (!is_undecided(own))
        return;
    FOR_ENTRIES (k, c->a, i) {
        const int32_t j = c->a.column[k];
        const double other = c->strength[k] ? c->state[j] : FINE_POINT;
        if (is_undecided(other) && other != own)
            c->work[other < own ? j : i] = 1;
    }
}

EVERYWHERE void row_pmis_mark_coarse(const Coarsening *c, int32_t i)
{
    if (is_undecided(c->state[i]) && c->work[i] == 0)
        c->state[i] = COARSE_POINT;
}

/* Sets *count if the point is still undecided. */
EVERYWHERE void row_pmis_mark_fine(const Coarsening *c, int32_t i)
{
    if (!is_undecided(c->state[i]))
        return;
    FOR_ENTRIES (k, c->a, i)
        if (c->strength[k] && c->state[c->a.column[k]] == COARSE_POINT) {
            c->state[i] = FINE_POINT;
            return;
        }
    *c->count = 1;
}

/* The largest of `numbers` at i and at the points that it depends on. */
EVERYWHERE double largest_nearby(const Coarsening *c, const double *numbers, int32_t i)
{
    double largest = numbers[i];
    FOR_ENTRIES (k, c->a, i) {
        const double other = numbers[i + (c->a.column[k] - i) * (c->strength[k] != WEAK)];
        largest = other > largest ? other : largest;
    }
    return largest;
}

/* work[i] = the largest state within distance one. Once that is a decided point's, it stays. */
EVERYWHERE void row_mis2_spread(const Coarsening *c, int32_t i)
{
    if (is_undecided(c->work[i]))
        c->work[i] = largest_nearby(c, c->state, i);
}

/* Sets *count if the point is still undecided. */
EVERYWHERE void row_mis2_decide(const Coarsening *c, int32_t i)
{
    if (!is_undecided(c->state[i]))
        return;
    const double largest = largest_nearby(c, c->work, i);
    if (largest == COARSE_POINT)
        c->state[i] = FINE_POINT;
    else if (largest == c->state[i])
        c->state[i] = COARSE_POINT;
    else
        *c->count = 1;
}

EVERYWHERE void row_list_coarse(const Coarsening *c, int32_t i)
{
    c->is_coarse[i] = c->state[i] == COARSE_POINT;
    c->count[i] = c->is_coarse[i];
}

/* After a scan of `count`: the state becomes the C-point's global coarse number, from `first` on, or -1. */
EVERYWHERE void row_number_coarse(const Coarsening *c, int32_t i)
{
    c->state[i] = c->is_coarse[i] ? (double)(c->first + c->count[i]) : -1;
}

/* Counts a row if its newly strong couplings sum to more than twice those that were strong at coarsening, or if
 * one of those has fallen below a tenth of the threshold. */
EVERYWHERE void row_count_outdated(const Coarsening *c, int32_t i)
{
    const double sign = opposing_sign(diagonal_of(&c->a, i)), threshold = strength_threshold(c, i, sign);
    const double too_weak = threshold < INFINITY ? 0.1 * threshold : -INFINITY;
    double known = 0, unknown = 0;
    bool weakened = false;
    FOR_ENTRIES (k, c->a, i) {
        const double coupling = sign * c->a.values[k];
        known += c->strength[k] && coupling > 0 ? coupling : 0;
        unknown += !c->strength[k] && is_strong(coupling, threshold) ? coupling : 0;
        weakened |= (c->strength[k] != WEAK) & (coupling < too_weak);
    }
    if (unknown > 2 * known || weakened)
        fetch_add(c->count, 1);
}

#endif
