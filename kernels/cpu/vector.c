#include "kernels/cancellation.h"
#include "kernels/cpu/cpu.h"
#include "kernels/vector_arithmetic.h"

#include <string.h>

/* Long vectors go in pieces that stay in the first-level cache, so that each is read from memory once. */
enum { PIECE = 512, LANES = 8 };

static int piece_length(int64_t n, int64_t at) { return n - at < PIECE ? (int)(n - at) : PIECE; }

static double dot(int n, const double *x, const double *y)
{
    double lane[LANES] = {0}, sum = 0;
    int i = 0;
    for (; i + LANES <= n; i += LANES)
        for (int l = 0; l < LANES; l++)
            lane[l] += x[i + l] * y[i + l];
    for (; i < n; i++)
        sum += x[i] * y[i];
    for (int l = 0; l < LANES; l++)
        sum += lane[l];
    return sum;
}

/* out += x . y, where complex numbers have x conjugated. */
static void add_dot(bool is_complex, int n, const double *x, const double *y, double *out)
{
    out[0] += dot(n, x, y);
    if (!is_complex)
        return;
    double imaginary = 0;
    for (int i = 0; i < n; i += 2)
        imaginary += x[i] * y[i + 1] - x[i + 1] * y[i];
    out[1] += imaginary;
}

void cpu_gather(Backend *backend, const GatherMap *map, const void *from, bool from_fp32, double *to)
{
    (void)backend;
    if (map->complex_block_size) {
        for (int64_t at = 0; at < map->count * map->width; at++)
            gather_real_form(map, from, from_fp32, at, to);
        return;
    }
    if (map->count && !map->source && !map->transposed_size && !from_fp32) {
        memcpy(to, from, (size_t)map->count * (size_t)map->width * sizeof *to);
        return;
    }
    if (map->source && map->width == 1 && !from_fp32) {
        for (int64_t item = 0; item < map->count; item++)
            to[item] = map->source[item] >= 0 ? ((const double *)from)[map->source[item]]
                                              : gathered_part(map, from, false, item, 0, 1, 0);
        return;
    }
    for (int64_t item = 0; item < map->count; item++)
        for (int element = 0; element < map->width; element++)
            to[item * map->width + element] = gathered_part(map, from, from_fp32, item, element, 1, 0);
}

void cpu_scatter(Backend *backend, const GatherMap *map, const double *from, double *to)
{
    (void)backend;
    const int64_t width = map->width;
    for (int64_t item = 0; item < map->count; item++)
        for (int64_t element = 0; map->source[item] >= 0 && element < width; element++)
            to[map->source[item] * width + element] = from[item * width + element];
}

void cpu_scale_diagonal(Backend *backend, const LocalMatrix *a, int width, double factor)
{
    (void)backend;
    for (int32_t row = 0; row < a->host.rows * a->host.block_size; row++)
        scale_diagonal_in_row(&a->host, a->values, row, width, factor);
}

enum { CHECKED_AT_ONCE = 32 };

/* Without a branch for each number. NaN exceeds any bound. */
EVERYWHERE bool any_exceeds(bool fp32, const void *numbers, int64_t first, double bound)
{
    typedef double Pair __attribute__((vector_size(2 * sizeof(double))));
    typedef int64_t Mask __attribute__((vector_size(sizeof(Pair))));
    Mask within = {0, 0};
    for (int i = 0; i < CHECKED_AT_ONCE; i += 2) {
        const Pair pair = {number_at(numbers, fp32, first + i), number_at(numbers, fp32, first + i + 1)};
        within -= (Pair)((Mask)pair & INT64_MAX) <= bound;
    }
    return within[0] + within[1] < CHECKED_AT_ONCE;
}

FiniteCheck cpu_check_finite(Backend *backend, const void *numbers, bool fp32, int64_t count)
{
    (void)backend;
    double largest = 0;
    for (int64_t first = 0; first < count; first += CHECKED_AT_ONCE) {
        if (first + CHECKED_AT_ONCE <= count &&
            !(fp32 ? any_exceeds(true, numbers, first, largest) : any_exceeds(false, numbers, first, largest)))
            continue;
        for (int64_t i = first; i < first + CHECKED_AT_ONCE && i < count; i++) {
            const double size = fabs(number_at(numbers, fp32, i));
            if (!isfinite(size))
                return (FiniteCheck){.first_not_finite = i};
            largest = size > largest ? size : largest;
        }
    }
    return (FiniteCheck){.first_not_finite = -1, .largest = largest};
}

static void add_real_terms(int n, const Complex *c, const double *const *v, double *sum)
{
    const double c0 = c[0].re, c1 = c[1].re, c2 = c[2].re;
    for (int i = 0; i < n; i++)
        sum[i] = c0 * v[0][i] + c1 * v[1][i] + c2 * v[2][i];
}

static void add_complex_terms(int n, const Complex *c, const double *const *v, double *sum)
{
    for (int i = 0; i < n; i += 2) {
        double re = 0, im = 0;
        for (int t = 0; t < MAX_TERMS; t++) {
            const Complex term = complex_times(c[t], (Complex){v[t][i], v[t][i + 1]});
            re += term.re;
            im += term.im;
        }
        sum[i] = re;
        sum[i + 1] = im;
    }
}

void cpu_combine(Backend *backend, int64_t n, const Combination *combination, double *scalars)
{
    (void)backend;
    static const double zeros[PIECE];
    const bool is_complex = combination->is_complex, conjugate = combination->conjugate_dots;
    const size_t parts = is_complex ? 2 : 1;
    if (combination->skip_slot && scalars[combination->skip_slot * parts] != 0)
        return;
    Complex c[MAX_TERMS] = {{0, 0}};
    double dots[MAX_DOTS][2] = {{0}}, unstored[PIECE];
    for (int t = 0; t < MAX_TERMS && combination->terms[t].vector; t++)
        c[t] = is_complex ? complex_coefficient_value(combination->terms[t].coefficient, (const Complex *)scalars)
                          : (Complex){coefficient_value(combination->terms[t].coefficient, scalars), 0};
    for (int64_t at = 0; at < n; at += PIECE) {
        const int length = piece_length(n, at);
        const double *v[MAX_TERMS];
        for (int t = 0; t < MAX_TERMS; t++)
            v[t] = c[t].re != 0 || c[t].im != 0 ? combination->terms[t].vector + at : zeros;
        double *sum = combination->out ? combination->out + at : unstored;
        if (is_complex)
            add_complex_terms(length, c, v, sum);
        else
            add_real_terms(length, c, v, sum);
        for (int d = 0; d < MAX_DOTS && combination->dots[d].slot; d++) {
            const double *with = combination->dots[d].with ? combination->dots[d].with + at : sum;
            add_dot(is_complex, length, conjugate ? sum : with, conjugate ? with : sum, dots[d]);
        }
    }
    for (int d = 0; d < MAX_DOTS && combination->dots[d].slot; d++)
        memcpy(scalars + combination->dots[d].slot * parts, dots[d], parts * sizeof *scalars);
}

void cpu_multi_dot(Backend *backend, int64_t n, const Basis *basis, const double *w, double *dots)
{
    (void)backend;
    const size_t parts = basis->is_complex ? 2 : 1;
    memset(dots, 0, basis->count * parts * sizeof *dots);
    for (int64_t at = 0; at < n && !is_cancelled(); at += PIECE)
        for (int k = 0; k < basis->count; k++)
            add_dot(basis->is_complex, piece_length(n, at), basis->first + k * basis->stride + at, w + at,
                    dots + k * parts);
}

/* w += sign * weight * v */
static void add_multiple(bool is_complex, int n, double sign, const double *weight, const double *v, double *w)
{
    const double re = sign * weight[0], im = is_complex ? sign * weight[1] : 0;
    for (int i = 0; i < n; i++)
        w[i] += re * v[i];
    for (int i = 0; is_complex && i < n; i += 2) {
        w[i] -= im * v[i + 1];
        w[i + 1] += im * v[i];
    }
}

void cpu_multi_axpy(Backend *backend, int64_t n, const Basis *basis, double sign, const double *weights, double *w,
                    double *square)
{
    (void)backend;
    const size_t parts = basis->is_complex ? 2 : 1;
    memset(square, 0, parts * sizeof *square);
    for (int64_t at = 0; at < n && !is_cancelled(); at += PIECE) {
        const int length = piece_length(n, at);
        for (int k = 0; k < basis->count; k++)
            add_multiple(basis->is_complex, length, sign, weights + k * parts, basis->first + k * basis->stride + at,
                         w + at);
        *square += dot(length, w + at, w + at);
    }
}
