/* Row kernels that transpose, renumber or scale a CSR matrix. */
#ifndef KERNELS_ROWWISE_REARRANGE_H
#define KERNELS_ROWWISE_REARRANGE_H

#include "kernels/rowwise/lanes.h"

/* For each entry of `from`. */
EVERYWHERE void row_count_columns(const Transposition *t, int32_t k) { fetch_add(&t->to.start[t->from.column[k]], 1); }

/* For each row of `from`, in any order. */
EVERYWHERE void row_scatter_entries(const Transposition *t, int32_t i)
{
    FOR_ENTRIES (k, t->from, i) {
        const int32_t row = t->from.column[k];
        const int32_t at = t->to.start[row] + fetch_add(&t->next[row], 1);
        t->to.column[at] = i;
        t->source[at] = k;
    }
}

EVERYWHERE void sift_down(int32_t *heap, int32_t size, int32_t at, int32_t number)
{
    while (at < size / 2) {
        int32_t child = 2 * at + 1;
        child += child + 1 < size && heap[child + 1] > heap[child];
        if (heap[child] <= number)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = number;
}

/* Heapsort: in place, and O(n log n) even for a dense row. */
EVERYWHERE void sort_ascending(int32_t *list, int32_t length)
{
    for (int32_t at = length / 2 - 1; at >= 0; at--)
        sift_down(list, length, at, list[at]);
    for (int32_t size = length - 1; size > 0; size--) {
        const int32_t last = list[size];
        list[size] = list[0];
        sift_down(list, size, 0, last);
    }
}

/* For each row of `to`. A CPU has scattered them in order. */
EVERYWHERE void row_sort_entries(const Transposition *t, int32_t row)
{
    const int32_t first = t->to.start[row], end = t->to.start[row + 1];
    int32_t ordered = first + 1;
    while (ordered < end && t->to.column[ordered - 1] < t->to.column[ordered])
        ordered++;
    if (ordered >= end)
        return;
    sort_ascending(t->to.column + first, end - first);
    FOR_ENTRIES (k, t->to, row) {
        int32_t at = t->from.start[t->to.column[k]];
        while (t->from.column[at] != row)
            at++;
        t->source[k] = at;
    }
}

EVERYWHERE void row_mark_ghosts(const Renumbering *r, int32_t k)
{
    if (r->from[k] >= r->before.own)
        r->used[r->from[k] - r->before.own] = 1;
}

EVERYWHERE void row_renumber(const Renumbering *r, int32_t k)
{
    r->to[k] = local_column(&r->after, global_column(&r->before, r->from[k]));
}

EVERYWHERE void row_pick_integers(const Picking *p, int32_t k) { p->picked[k] = p->integers[p->position[k]]; }

EVERYWHERE void row_add_at_positions(const Picking *p, int32_t k)
{
    atomic_add_whole(&p->sums[(int64_t)p->position[k / p->width] * p->width + k % p->width], p->addends[k]);
}

/* row_scale[i] = sign(a_ii) sum_j |a_ij|. The scaled matrix has a spectral radius <= 1, and cannot overflow fp32. */
EVERYWHERE void row_l1_row_norms(const ScaledCsr *s, int32_t i)
{
    double size = 0;
    FOR_ENTRIES (k, s->m, i)
        size += fabs(s->m.values[k]);
    s->row_scale[i] = size > 0 ? -opposing_sign(diagonal_of(&s->m, i)) * size : 1;
}

/* The smallest eigenvalues depend on the row sums, so `remainder` keeps what rounding to fp32 takes from them. */
EVERYWHERE void row_store_scaled(const ScaledCsr *s, int32_t i)
{
    const double row_scale = s->row_scale ? s->row_scale[i] : 1;
    double lost = 0;
    FOR_LANE_ENTRIES (k, s->m, i) {
        const int32_t j = s->m.column[k];
        const double scaled = s->column_scale ? multiply_unfused(s->m.values[k], s->column_scale[j]) : s->m.values[k];
        const double value = scaled / row_scale + (j == i ? s->shift : 0);
        lost += value - (float)value;
        if (s->fp32)
            ((float *)s->values)[k] = (float)value;
        else
            ((double *)s->values)[k] = value;
    }
    if (!s->remainder)
        return;
    lost = row_sum(lost);
    if (row_lane() == 0)
        s->remainder[i] = (float)lost;
}

EVERYWHERE void row_divide(const Quotient *q, int32_t i) { q->out[i] = q->in[i] / q->by[i]; }

#endif
