/* PMIS coarsening (De Sterck, Yang and Heys, 2006). In each round, an undecided point that outweighs its undecided
 * strong neighbours becomes coarse, and those that depend on it become fine. */
#ifndef KERNELS_STEPS_COARSEN_H
#define KERNELS_STEPS_COARSEN_H

#include "kernels/steps/step.h"

/* An undecided point's state is its weight, which is positive. */
enum { COARSE_POINT = -1, FINE_POINT = -2 };

/* The least coupling that counts as strong in a row. Where the diagonal alone nearly solves the row, none does. */
EVERYWHERE double least_strong(const Coarsening *c, int32_t i, double sign)
{
    double largest = 0, opposing = 0;
    FOR_ENTRIES (k, c->a, i) {
        const double coupling = sign * c->a.values[k];
        largest = coupling > largest ? coupling : largest;
        opposing += coupling > 0 ? coupling : 0;
    }
    return opposing > 0.1 * fabs(diagonal_of(&c->a, i)) ? c->threshold * largest : INFINITY;
}

EVERYWHERE bool is_strong(double coupling, double least) { return coupling > 0 && coupling >= least; }

/* Each point gets a vote from those that depend on it. One that depends on none needs no coarse correction. */
EVERYWHERE void step_find_strong(const Coarsening *c, int32_t i)
{
    const double sign = opposing_sign(diagonal_of(&c->a, i)), least = least_strong(c, i, sign);
    bool depends = false;
    FOR_ENTRIES (k, c->a, i) {
        const bool strong = is_strong(sign * c->a.values[k], least);
        c->strength[k] = strong ? STRONG : WEAK;
        if (strong)
            add_whole_number(&c->votes[c->a.column[k]], 1);
        depends = depends || strong;
    }
    c->state[i] = c->keep_all ? COARSE_POINT : depends ? 1 : FINE_POINT;
}

EVERYWHERE void step_draw_lots(const Coarsening *c, int32_t i)
{
    const uint64_t lot = scrambled(c->names ? c->names[i] : c->first + i) >> 32;
    if (c->state[i] > 0)
        c->state[i] += c->votes[i] + (double)lot / 4294967296.0;
}

/* From here on, a vote is against: it says that the point has lost this round. */
EVERYWHERE void step_contest(const Coarsening *c, int32_t i)
{
    const double own = c->state[i];
    if (own <= 0)
        return;
    FOR_ENTRIES (k, c->a, i) {
        const int32_t j = c->a.column[k];
        const double other = c->strength[k] ? c->state[j] : 0;
        if (other > 0 && other != own)
            c->votes[other < own ? j : i] = 1;
    }
}

EVERYWHERE void step_elect(const Coarsening *c, int32_t i)
{
    if (c->state[i] > 0 && c->votes[i] == 0)
        c->state[i] = COARSE_POINT;
}

/* Sets *count if the point is still undecided. */
EVERYWHERE void step_follow(const Coarsening *c, int32_t i)
{
    if (c->state[i] <= 0)
        return;
    FOR_ENTRIES (k, c->a, i)
        if (c->strength[k] && c->state[c->a.column[k]] == COARSE_POINT) {
            c->state[i] = FINE_POINT;
            return;
        }
    *c->count = 1;
}

EVERYWHERE void step_list_coarse(const Coarsening *c, int32_t i)
{
    c->is_coarse[i] = c->state[i] == COARSE_POINT;
    c->count[i] = c->is_coarse[i];
}

/* After a scan of `count`. The state becomes the point's number on the next level, where this rank begins at `first`.
 */
EVERYWHERE void step_number_coarse(const Coarsening *c, int32_t i)
{
    c->state[i] = c->is_coarse[i] ? (double)(c->first + c->count[i]) : -1;
}

/* Counts a row whose strong couplings now lie mostly where it had weak ones when it was coarsened. */
EVERYWHERE void step_count_outdated(const Coarsening *c, int32_t i)
{
    const double sign = opposing_sign(diagonal_of(&c->a, i)), least = least_strong(c, i, sign);
    double known = 0, unknown = 0;
    FOR_ENTRIES (k, c->a, i) {
        const double coupling = sign * c->a.values[k];
        known += c->strength[k] && coupling > 0 ? coupling : 0;
        unknown += !c->strength[k] && is_strong(coupling, least) ? coupling : 0;
    }
    if (unknown > 2 * known)
        count_up(c->count, 1);
}

#endif
