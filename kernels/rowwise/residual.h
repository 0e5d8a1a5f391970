/* The row kernels that kernels/residual.h declares. */
#ifndef KERNELS_ROWWISE_RESIDUAL_H
#define KERNELS_ROWWISE_RESIDUAL_H

#include "kernels/dense_arithmetic.h"
#include "kernels/residual.h"
#include "kernels/rowwise/block_row.h"

/* Scalar row i of a listed block row, whose blocks are n x n. */
EVERYWHERE void abs_row_product(const AbsProduct *p, int64_t n, int32_t listed, int i)
{
    const Pattern *a = &p->a.device;
    double *y = &p->y[(p->a.row_of ? p->a.row_of[listed] : listed) * n + i], sum = p->a.row_of ? *y : 0;
    for (int64_t k = a->row_start[listed], end = a->row_start[listed + 1]; k < end; k++)
        for (int j = 0; j < n; j++) {
            const double value = p->a.values[(k * n + i) * n + j];
            sum += fabs(p->x ? multiply_unfused(value, p->x[a->column[k] * n + j]) : value);
        }
    *y = sum < DBL_MAX ? sum : DBL_MAX;
}

/* Each set of values needs its row norms. In short scalar rows, the division and the inner loop would be most of that.
 */
EVERYWHERE void row_abs_product(const AbsProduct *p, int32_t row)
{
    const int n = p->a.device.block_size;
    if (n == 1)
        abs_row_product(p, 1, row, 0);
    else
        abs_row_product(p, n, row / n, row % n);
}

/* A compensated sum: `error` accumulates the rounding errors of `sum`. */
typedef struct {
    double sum, error;
} Compensated;

/* fma gives the product's rounding error, and Knuth's TwoSum that of the sum. */
EVERYWHERE void subtract_product(Compensated *c, double a, double b)
{
    const double term = multiply_unfused(-a, b), sum = c->sum + term, added = sum - c->sum;
    c->error += fma(-a, b, -term) + ((c->sum - (sum - added)) + (term - added));
    c->sum = sum;
}

EVERYWHERE void row_sparse_residual(const SparseResidual *s, int32_t row)
{
    const int64_t n = s->interior.device.block_size, own = s->interior.device.rows;
    const BlockRow blocks = block_row(&s->interior, &s->boundary, (int32_t)(row / n));
    Compensated r = {s->b[row], 0};
    for (int32_t e = 0; e < blocks.length; e++) {
        const int64_t column = block_column(&blocks, e);
        const double *values = block_values(&blocks, e) + row % n * n;
        const double *x = column < own ? s->x + column * n : s->ghosts + (column - own) * n;
        for (int j = 0; j < n; j++)
            subtract_product(&r, values[j], x[j]);
    }
    s->r[row] = r.sum + r.error;
}

EVERYWHERE void row_dense_residual(const DenseResidual *d, int32_t row)
{
    const NumberType type = d->a.type;
    const int64_t stride = d->a.stride;
    const Scalar b = scalar_at(d->b, type, row);
    Compensated re = {b.re, 0}, im = {b.im, 0};
    for (int64_t j = 0; j < d->a.rows; j++) {
        const Scalar a = scalar_at(d->a.values, type, d->form == FORM_PLAIN ? j * stride + row : row * stride + j);
        const Scalar x = scalar_at(d->x, type, j);
        subtract_product(&re, a.re, x.re);
        if (type < NUMBERS_COMPLEX_FP64)
            continue;
        subtract_product(&re, -a.im, x.im);
        subtract_product(&im, a.re, x.im);
        subtract_product(&im, a.im, x.re);
    }
    const Scalar r = {re.sum + re.error, im.sum + im.error};
    store_scalar(d->r, type, row, r);
}

EVERYWHERE void row_scale_rows(const RowScaling *s, int32_t row)
{
    const double stored = s->row_norms[row], in = s->in ? s->in[row] : 1;
    const double norm = stored > DBL_MIN ? stored : stored > 0 ? DBL_MIN : s->empty_norm;
    s->out[row] = s->inverse ? in / s->factor * norm : in / norm * s->factor;
}

EVERYWHERE void row_scale_dense_rows(const DenseRowScaling *s, int32_t row)
{
    const Scalar value = scalar_at(s->column, s->type, row);
    const Scalar scaled = {value.re * s->factors[row], value.im * s->factors[row]};
    store_scalar(s->column, s->type, row, scaled);
}

EVERYWHERE void row_magnitude_roots(const MagnitudeRoots *m, int32_t i)
{
    if (!m->is_complex) {
        m->out[i] = sqrt(fabs(m->in[i]));
        return;
    }
    const int64_t at = 2 * (int64_t)i;
    const double re = m->in[at], im = m->in[at + 1];
    m->out[at] = sqrt(sqrt(multiply_unfused(re, re) + multiply_unfused(im, im)));
    m->out[at + 1] = 0;
}

EVERYWHERE void row_round_to_fp32(const Narrowing *v, int32_t i) { v->x[i] = (float)v->x[i]; }

EVERYWHERE double scalar_size_of(const IterationRecord *p, int slot)
{
    const double *scalar = p->scalars + (int64_t)slot * p->parts;
    return fmax(fabs(scalar[0]), fabs(scalar[p->parts - 1]));
}

/* `previous` is how many slots further on the last iteration's scalars are. */
EVERYWHERE bool may_be_last(const IterationRecord *p, int previous)
{
    const double *s = p->scalars, norm = sqrt(s[(int64_t)p->test.r_r * p->parts]);
    bool goes_on = norm > p->target && norm <= p->diverged;
    for (int k = 0; k < 2 && p->test.ratios[k].over; k++) {
        const int64_t terms[] = {p->test.ratios[k].over, p->test.ratios[k].under};
        const double ratio = scalar_size_of(p, (int)terms[0]) / scalar_size_of(p, (int)terms[1]);
        goes_on &= ratio > 4 * DBL_MIN && ratio < DBL_MAX / 4;
        for (int t = 0; t < 2 && p->test.keeps_signs; t++)
            goes_on &= (s[terms[t] * p->parts] > 0) == (s[(terms[t] + previous) * p->parts] > 0);
    }
    return !goes_on;
}

EVERYWHERE void row_record_iteration(const IterationRecord *p, int32_t thread)
{
    (void)thread;
    double *done = p->scalars + (int64_t)p->done * p->parts, *records = p->scalars + (int64_t)p->records * p->parts;
    const int slots = p->end - p->first, previous = slots * (1 + (int)*records), length = slots * p->parts;
    double *now = p->scalars + (int64_t)p->first * p->parts, *last = now + (int64_t)previous * p->parts;
    if (*done != 0) {
        for (int i = 0; i < length; i++)
            now[i] = last[i];
        return;
    }
    for (int i = 0; i < length; i++)
        last[length + i] = now[i];
    *done = may_be_last(p, previous);
    *records += 1;
}

EVERYWHERE void row_inverse_root(const InverseRoot *r, int32_t i) { r->out[i] = 1 / sqrt(r->square[i]); }

#endif
