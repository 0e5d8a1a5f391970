/* Extended+e interpolation (Li, Sjögreen and Yang, 2021), truncated. With c_ik = -a_ik for the strong couplings,
 * beta_k = the sum of c_kj over the C-points j, and mu_k = the mean of c_kj over the F-points j:
 *     direct(k, j)       = c_kj / beta_k                 (the identity for a C-point k)
 *     coarse_fraction[k] = beta_k / (beta_k + mu_k)      (1 for a C-point k)
 *     P(i, j)            = sum_k c_ik coarse_fraction[k] direct(k, j) / d_i
 *     d_i                = sum_k c_ik coarse_fraction[k] + max(0, sum_j a_ij)
 * After aggressive coarsening an F-point k may have no strong C-point. Then coarse_fraction[k] = 0, which lumps c_ik
 * into the diagonal.
 * Choosing the columns (symbolic phase) is separate from computing the weights (numeric phase). */
#ifndef KERNELS_ROWWISE_INTERPOLATE_H
#define KERNELS_ROWWISE_INTERPOLATE_H

#include "kernels/rowwise/common.h"

/* Every neighbour of an F-point reads its row of `direct`, so that row's length is bounded. */
enum { MAX_DIRECT = 64 };

EVERYWHERE void row_count_direct(const Interpolation *n, int32_t i)
{
    int32_t count = n->is_coarse[i];
    if (!n->is_coarse[i])
        FOR_ENTRIES (k, n->a, i)
            if (count < MAX_DIRECT && n->strength[k] && n->coarse_number[n->a.column[k]] >= 0) {
                n->strength[k] = STRONG_COARSE;
                count++;
            }
    n->direct.start[i] = count;
}

EVERYWHERE void row_list_direct(const Interpolation *n, int32_t i)
{
    int32_t at = n->direct.start[i];
    FOR_ENTRIES (k, n->a, i) {
        const int32_t j = n->a.column[k];
        if (n->strength[k] == STRONG_COARSE)
            n->direct.column[at++] = local_column(&n->coarse, (int64_t)n->coarse_number[j]);
    }
    if (n->is_coarse[i])
        n->direct.column[at] = local_column(&n->coarse, (int64_t)n->coarse_number[i]);
}

/* New values may have flipped the sign of a strong coupling. */
EVERYWHERE double strong_coupling(const Interpolation *n, int32_t k, double sign)
{
    const double coupling = sign * n->a.values[k];
    return n->strength[k] && coupling > 0 ? coupling : 0;
}

/* Row i of `direct`, and coarse_fraction[i]. If new values have made beta_i zero, the weights are uniform. */
EVERYWHERE void row_direct_weights(const Interpolation *n, int32_t i)
{
    const double sign = opposing_sign(diagonal_of(&n->a, i));
    int32_t at = n->direct.start[i], fine_neighbours = 0;
    const int32_t count = n->direct.start[i + 1] - at;
    double coarse = 0, fine = 0;
    FOR_ENTRIES (k, n->a, i) {
        coarse += n->strength[k] == STRONG_COARSE ? strong_coupling(n, k, sign) : 0;
        fine += n->strength[k] == STRONG ? strong_coupling(n, k, sign) : 0;
        fine_neighbours += n->strength[k] == STRONG;
    }
    FOR_ENTRIES (k, n->a, i)
        if (n->strength[k] == STRONG_COARSE)
            n->direct.values[at++] = coarse > 0 ? strong_coupling(n, k, sign) / coarse : 1.0 / count;
    if (n->is_coarse[i])
        n->direct.values[at] = 1;
    n->coarse_fraction[i] =
        coarse > 0 && fine > 0 ? coarse / (coarse + fine / fine_neighbours) : count || !fine_neighbours;
}

/* The candidate columns of a row of P, with their accumulated weights. */
enum { MAX_CANDIDATES = 32 };
typedef struct {
    int count;
    int32_t column[MAX_CANDIDATES];
    double weight[MAX_CANDIDATES];
} Candidates;

/* In a full list, a new column replaces the one of least weight, if its own is larger. */
EVERYWHERE void add_candidate(Candidates *list, int32_t column, double weight)
{
    int at = 0;
    while (at < list->count && list->column[at] != column)
        at++;
    if (at < list->count) {
        list->weight[at] += weight;
        return;
    }
    if (at < MAX_CANDIDATES) {
        list->count++;
    } else {
        at = 0;
        for (int other = 1; other < MAX_CANDIDATES; other++)
            at = list->weight[other] < list->weight[at] ? other : at;
        if (weight <= list->weight[at])
            return;
    }
    list->column[at] = column;
    list->weight[at] = weight;
}

/* Truncation: keeps the max_row_nnz largest weights that are >= 0.1 * the largest. The count goes to p.start[i]. */
EVERYWHERE void row_choose_extended(const Interpolation *n, int32_t i)
{
    const double sign = opposing_sign(diagonal_of(&n->a, i));
    Candidates list;
    list.count = 0;
    if (n->is_coarse[i])
        add_candidate(&list, n->direct.column[n->direct.start[i]], 1);
    else
        FOR_ENTRIES (k, n->a, i) {
            const int32_t j = n->a.column[k];
            if (n->strength[k])
                FOR_ENTRIES (e, n->direct, j)
                    add_candidate(&list, n->direct.column[e],
                                  multiply_unfused(multiply_unfused(strong_coupling(n, k, sign), n->coarse_fraction[j]),
                                                   n->direct.values[e]));
        }
    int length = 0;
    for (double threshold = 0; length < n->max_row_nnz && length < list.count; length++) {
        int best = 0;
        for (int other = 1; other < list.count; other++)
            best = list.weight[other] > list.weight[best] ? other : best;
        if (list.weight[best] < threshold)
            break;
        threshold = length ? threshold : 0.1 * list.weight[best];
        n->chosen[(int64_t)i * n->max_row_nnz + length] = list.column[best];
        list.weight[best] = -1;
    }
    n->p.start[i] = length;
}

EVERYWHERE void row_list_extended(const Interpolation *n, int32_t i)
{
    FOR_ENTRIES (k, n->p, i)
        n->p.column[k] = n->chosen[(int64_t)i * n->max_row_nnz + k - n->p.start[i]];
}

/* Rescales the kept weights to the untruncated row sum. Weak couplings are lumped into the diagonal. */
EVERYWHERE void extended_weights_up_to(int width, const Interpolation *n, int32_t i)
{
    const int32_t first = n->p.start[i], length = n->p.start[i + 1] - first;
    const double diagonal = diagonal_of(&n->a, i), sign = opposing_sign(diagonal);
    int32_t column[MAX_WEIGHTS];
    double weight[MAX_WEIGHTS], wanted = 0, kept = 0, excess = 0;
    UNROLLED_FOR (int w = 0; w < width; w++) {
        column[w] = w < length ? n->p.column[first + w] : -1;
        weight[w] = 0;
    }
    if (!n->is_coarse[i])
        FOR_ENTRIES (k, n->a, i) {
            const int32_t j = n->a.column[k];
            excess -= sign * n->a.values[k];
            if (!n->strength[k])
                continue;
            const double coupling = multiply_unfused(strong_coupling(n, k, sign), n->coarse_fraction[j]);
            if (n->direct.start[j + 1] > n->direct.start[j])
                wanted += coupling;
            else
                excess += coupling;
            FOR_ENTRIES (e, n->direct, j) {
                const int32_t offered = n->direct.column[e];
                const double part = multiply_unfused(coupling, n->direct.values[e]);
                UNROLLED_FOR (int w = 0; w < width; w++)
                    weight[w] += column[w] == offered ? part : 0;
            }
        }
    UNROLLED_FOR (int w = 0; w < width; w++)
        kept += weight[w];
    const bool is_empty = diagonal == 0 && excess == 0; /* so x stays 0 there */
    const double sum = excess > 0 ? wanted / (wanted + excess) : is_empty ? 0 : 1;
    UNROLLED_FOR (int w = 0; w < width; w++)
        if (w < length)
            n->p.values[first + w] = kept > 0 ? sum * (weight[w] / kept) : sum / length;
}

EVERYWHERE void row_extended_weights(const Interpolation *n, int32_t i)
{
    if (n->max_row_nnz <= MAX_WEIGHTS / 2)
        extended_weights_up_to(MAX_WEIGHTS / 2, n, i);
    else
        extended_weights_up_to(MAX_WEIGHTS, n, i);
}

#endif
