/* Smoothed aggregation (Vanek, Mandel and Brezina, 1996): P = (I - omega inv(D) A) T. */
#ifndef KERNELS_ROWWISE_AGGREGATE_H
#define KERNELS_ROWWISE_AGGREGATE_H

#include "kernels/aggregation.h"
#include "kernels/rowwise/lanes.h"

/* Row r of block k. */
EVERYWHERE double *row_in_block(const Csr *m, int32_t k, int r)
{
    return m->values + ((int64_t)k * m->height + r) * m->width;
}

EVERYWHERE int32_t diagonal_position(const Csr *a, int32_t node)
{
    return find_column(a->column, a->start[node], a->start[node + 1], node);
}

/* For each node: the pattern of inv(D). */
EVERYWHERE void row_list_diagonal(const BlockDiagonal *d, int32_t node)
{
    d->inverse.start[node + 1] = node + 1;
    d->inverse.column[node] = node;
}

/* For each scalar row, as is row_find_decoupled. */
EVERYWHERE void row_mark_referenced(const BlockDiagonal *d, int32_t i)
{
    const int n = d->a.height;
    FOR_ENTRIES (k, d->a, i / n)
        for (int c = 0; c < n; c++) {
            const int64_t j = (int64_t)d->a.column[k] * n + c;
            if (j != i && row_in_block(&d->a, k, i % n)[c] != 0)
                d->is_referenced[j] = 1;
        }
}

/* (R diag|A| P)_ii on the finer level: the size of the terms that cancel in this level's a_ii. */
EVERYWHERE double diagonal_before_cancellation(const BlockDiagonal *d, int32_t i)
{
    const Csr *r = &d->restriction;
    double sum = 0;
    FOR_LANE_ENTRIES (k, *r, i / r->height)
        for (int c = 0; c < r->width; c++) {
            const double scale = d->finer_scale[(int64_t)r->column[k] * r->width + c];
            const double term = scale > 0 ? row_in_block(r, k, i % r->height)[c] / scale : 0;
            sum += multiply_unfused(term, term);
        }
    return row_sum(sum);
}

/* An unknown is decoupled if sum_j |a_ij| <= 0.02 |a_ii| over j != i, or if its column has only the diagonal. A body
 * that floats leaves only rounding error in a_ii once it is a single aggregate, and that unknown is then dropped. */
EVERYWHERE void row_find_decoupled(const BlockDiagonal *d, int32_t i)
{
    const int n = d->a.height, r = i % n;
    double entry = 0, couplings = 0;
    FOR_LANE_ENTRIES (k, d->a, i / n) {
        const double *row = row_in_block(&d->a, k, r);
        const int own = d->a.column[k] == i / n ? r : -1;
        for (int c = 0; c < n; c++) {
            entry = c == own ? row[c] : entry;
            couplings += c == own ? 0 : fabs(row[c]);
        }
    }
    entry = row_sum(entry);
    couplings = row_sum(couplings);
    if (d->finer_scale && fabs(entry) < 1e-11 * diagonal_before_cancellation(d, i))
        entry = 0;
    if (row_lane() > 0)
        return;
    /* A dropped near-null-space vector leaves a row of zeros, which a child solver could not factor. */
    if (d->finer_scale && entry == 0 && couplings == 0 && diagonal_position(&d->a, i / n) >= 0)
        row_in_block(&d->a, diagonal_position(&d->a, i / n), r)[r] = entry = 1;
    const bool is_coupled =
        entry != 0 && couplings > 0.02 * fabs(entry) && (!d->is_referenced || d->is_referenced[i] != 0);
    d->entry[i] = entry;
    d->scale[i] = is_coupled ? 1 / sqrt(fabs(entry)) : 0;
}

/* Gauss-Jordan in place. It does not pivot, since a block has a unit diagonal here, and is as a rule definite. False if
 * the inverse is too large to trust. */
EVERYWHERE bool invert_unit_block(int n, double *a)
{
    const double largest = 1e8;
    for (int k = 0; k < n; k++) {
        const double reciprocal = 1 / a[k * n + k];
        if (!(fabs(reciprocal) < largest))
            return false;
        a[k * n + k] = 1;
        for (int j = 0; j < n; j++)
            a[k * n + j] *= reciprocal;
        for (int i = 0; i < n; i++) {
            if (i == k)
                continue;
            const double factor = a[i * n + k];
            a[i * n + k] = 0;
            for (int j = 0; j < n; j++)
                a[i * n + j] -= multiply_unfused(factor, a[k * n + j]);
        }
    }
    return true;
}

/* For each node: D and inv(D), so far with zeros for the decoupled unknowns. Of a singular block, only the diagonal. */
EVERYWHERE void row_invert_diagonal(const BlockDiagonal *d, int32_t node)
{
    const int n = d->a.height;
    const int32_t at = diagonal_position(&d->a, node);
    const double *scale = d->scale + (int64_t)node * n, *block = row_in_block(&d->a, at < 0 ? 0 : at, 0);
    double *diagonal = d->diagonal + (int64_t)node * n * n, *inverse = row_in_block(&d->inverse, node, 0);
    double unit[MAX_NODE_UNKNOWNS * MAX_NODE_UNKNOWNS];
    for (int r = 0; r < n; r++)
        for (int c = 0; c < n; c++)
            unit[r * n + c] = scale[r] > 0 && scale[c] > 0 ? block[r * n + c] * scale[r] * scale[c] : r == c;
    const bool regular = invert_unit_block(n, unit);
    for (int r = 0; r < n; r++)
        for (int c = 0; c < n; c++) {
            const int e = r * n + c;
            const bool kept = scale[r] > 0 && scale[c] > 0 && (regular || r == c);
            diagonal[e] = kept ? block[e] : 0;
            inverse[e] = !kept ? 0 : regular ? unit[e] * scale[r] * scale[c] : 1 / block[e];
        }
}

/* For each scalar row, as is row_finish_diagonal: the start of Lanczos's iteration. */
EVERYWHERE void row_make_noise(const BlockDiagonal *d, int32_t i)
{
    const int n = d->a.height;
    const int64_t seed = d->random_seeds ? d->random_seeds[i / n] : d->first + i / n;
    const double uniform = (double)(scrambled(seed * n + i % n) >> 32) / 4294967296.0;
    d->noise[i] = d->scale[i] > 0 ? (uniform - 0.5) / d->scale[i] : 0;
}

/* A decoupled unknown is scaled so that one sweep solves its equation exactly: the first, since other rows may need its
 * value; or the last if none does, since it may need theirs. */
EVERYWHERE void row_finish_diagonal(const BlockDiagonal *d, int32_t i)
{
    const int n = d->a.height;
    double *diagonal = d->diagonal + (int64_t)i * n, *inverse = d->inverse.values + (int64_t)i * n;
    for (int c = 0; c < n; c++) {
        diagonal[c] *= d->radius;
        inverse[c] /= d->radius;
    }
    if (d->scale[i] > 0 || d->entry[i] == 0)
        return;
    diagonal[i % n] = d->entry[i] * (d->is_referenced && d->is_referenced[i] == 0 ? d->last_weight : d->first_weight);
    inverse[i % n] = 1 / diagonal[i % n];
}

/* For each node. */
EVERYWHERE void row_weigh_couplings(const BlockDiagonal *d, int32_t node)
{
    const int n = d->a.height;
    const double *own = d->scale + (int64_t)node * n;
    FOR_LANE_ENTRIES (k, d->a, node) {
        const double *block = row_in_block(&d->a, k, 0), *other = d->scale + (int64_t)d->a.column[k] * n;
        double square = 0;
        for (int r = 0; r < n; r++)
            for (int c = 0; c < n; c++) {
                const double scaled = block[r * n + c] * own[r] * other[c];
                square += multiply_unfused(scaled, scaled);
            }
        /* Rounded, so that the couplings of a regular grid tie whatever the order of the sums that made them. */
        d->graph[k] = d->a.column[k] == node ? 0 : -(double)(float)sqrt(square);
    }
}

/* For each node. Without an aggregate, it joins that of the neighbour on which it depends most. */
EVERYWHERE void row_join_aggregate(const Joining *j, int32_t node)
{
    double joined = j->before[node], strongest = 0;
    if (joined < 0)
        FOR_ENTRIES (k, j->graph, node)
            if (j->strength[k] && j->graph.values[k] < strongest && j->before[j->graph.column[k]] >= 0) {
                strongest = j->graph.values[k];
                joined = j->before[j->graph.column[k]];
            }
    j->after[node] = joined;
}

/* For each node, as is row_list_tentative. */
EVERYWHERE void row_count_tentative(const Tentative *t, int32_t node) { t->t.start[node] = t->aggregate[node] >= 0; }

EVERYWHERE void row_list_tentative(const Tentative *t, int32_t node)
{
    FOR_ENTRIES (k, t->t, node)
        t->t.column[k] = local_column(&t->coarse, (int64_t)t->aggregate[node]);
}

EVERYWHERE double candidate_at(const NearNullVectors *b, int n, int32_t i, int v)
{
    if (!b->numbers)
        return i % n == v;
    if (!b->is_complex)
        return b->numbers[i * b->row_stride + v * b->vector_stride];
    const double number = b->numbers[(i ^ v % 2) * b->row_stride + v / 2 * b->vector_stride];
    return v % 2 && i % 2 == 0 ? -number : number;
}

/* For each scalar row: T = B, in T's pattern. */
EVERYWHERE void row_copy_candidates(const Tentative *t, int32_t i)
{
    const int n = t->t.height;
    FOR_ENTRIES (k, t->t, i / n)
        for (int v = 0; v < t->t.width; v++)
            row_in_block(&t->t, k, i % n)[v] = t->scale[i] > 0 ? candidate_at(&t->b, n, i, v) : 0;
}

/* Of two scalar rows of one block row. */
EVERYWHERE double dot_rows(const Csr *m, int32_t node, int u, int v)
{
    double sum = 0;
    FOR_ENTRIES (k, *m, node)
        for (int c = 0; c < m->width; c++)
            sum += multiply_unfused(row_in_block(m, k, u)[c], row_in_block(m, k, v)[c]);
    return sum;
}

/* For each aggregate: the triangle B_c of B = Q B_c, by modified Gram-Schmidt, which overwrites B^T. A vector that
 * depends on the earlier ones there, as on two nodes or on a roller, gets a row of zeros. A lane takes a vector. */
EVERYWHERE void row_factor_aggregate(const Tentative *t, int32_t node)
{
    const Csr *b = &t->transposed;
    const int m = b->height;
    double *triangle = t->coarse_b + (int64_t)node * m * m;
    FOR_LANE (v, m)
        triangle[v * m + v] = dot_rows(b, node, v, v);
    for (int u = 0; u < m; u++) {
        row_sync();
        const double square = dot_rows(b, node, u, u), norm = square > 1e-20 * triangle[u * m + u] ? sqrt(square) : 0;
        row_sync();
        FOR_LANE (v, m) {
            triangle[u * m + v] = u == v ? norm : 0;
            if (v <= u || norm == 0)
                continue;
            const double product = dot_rows(b, node, u, v), share = product / square;
            triangle[u * m + v] = product / norm;
            FOR_ENTRIES (k, *b, node)
                for (int c = 0; c < b->width; c++)
                    row_in_block(b, k, v)[c] -= multiply_unfused(share, row_in_block(b, k, u)[c]);
        }
    }
}

/* For each scalar row: T = B inv(B_c). */
EVERYWHERE void row_orthonormalise(const Tentative *t, int32_t i)
{
    const int n = t->t.height, m = t->t.width;
    FOR_ENTRIES (k, t->t, i / n) {
        const double *triangle = t->coarse_b + (int64_t)t->t.column[k] * m * m;
        double *row = row_in_block(&t->t, k, i % n);
        for (int v = 0; v < m; v++) {
            double rest = row[v];
            for (int u = 0; u < v; u++)
                rest -= multiply_unfused(row[u], triangle[u * m + v]);
            row[v] = triangle[v * m + v] > 0 ? rest / triangle[v * m + v] : 0;
        }
    }
}

/* For each node and coarse unknown: P = T - damping inv(D) P, where P was A T. */
EVERYWHERE void row_smooth_tentative(const Tentative *t, int32_t i)
{
    const int n = t->p.height, m = t->p.width, v = i % m;
    const int32_t node = i / m, own = t->t.start[node];
    const int32_t own_column = own < t->t.start[node + 1] ? t->t_column[own] : -1;
    const double *inverse = t->inverse + (int64_t)node * n * n, *scale = t->scale + (int64_t)node * n;
    FOR_ENTRIES (k, t->p, node) {
        double *block = row_in_block(&t->p, k, 0), product[MAX_NODE_UNKNOWNS];
        for (int r = 0; r < n; r++)
            product[r] = block[r * m + v];
        for (int r = 0; r < n; r++) {
            double sum = 0;
            for (int s = 0; s < n; s++)
                sum += multiply_unfused(inverse[r * n + s], product[s]);
            const double tentative = t->p.column[k] == own_column ? row_in_block(&t->t, own, r)[v] : 0;
            block[r * m + v] = scale[r] > 0 ? tentative - multiply_unfused(t->damping, sum) : 0;
        }
    }
}

/* For each block. */
EVERYWHERE void row_transpose_block(const BlockTransposition *t, int32_t k)
{
    const int height = t->to.height, width = t->to.width;
    const double *from = t->from + (int64_t)t->source[k] * height * width;
    FOR_LANE (r, height)
        for (int c = 0; c < width; c++)
            row_in_block(&t->to, k, r)[c] = from[c * height + r];
}

/* For each scalar row. */
EVERYWHERE void row_store_scaled_blocks(const BlockScaling *s, int32_t i)
{
    const Csr *m = &s->out.m;
    const int height = m->height, width = m->width, r = i % height;
    FOR_LANE_ENTRIES (k, *m, i / height) {
        const double *block = row_in_block(m, k, 0);
        double row[MAX_NODE_UNKNOWNS];
        for (int c = 0; c < width; c++) {
            double sum = s->left ? 0 : block[r * width + c];
            for (int e = 0; s->left && e < height; e++)
                sum += multiply_unfused(s->left[(int64_t)i * height + e], block[e * width + c]);
            row[c] = sum;
        }
        for (int c = 0; c < width; c++) {
            double value = s->right ? 0 : row[c];
            for (int e = 0; s->right && e < width; e++)
                value += multiply_unfused(row[e], s->right[((int64_t)m->column[k] * width + e) * width + c]);
            value += c == r && m->column[k] == i / height ? s->out.shift : 0;
            const int64_t at = ((int64_t)k * height + r) * width + c;
            if (s->out.fp32)
                ((float *)s->out.values)[at] = (float)value;
            else
                ((double *)s->out.values)[at] = value;
        }
    }
}

#endif
