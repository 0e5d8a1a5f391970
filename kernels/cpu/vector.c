#include "kernels/cpu/cpu.h"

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

void cpu_gather(Backend *backend, const GatherMap *map, const void *from, bool from_fp32, double *to)
{
    (void)backend;
    if (map->count && !map->source && !map->transposed_side && !from_fp32) {
        memcpy(to, from, (size_t)map->count * (size_t)map->width * sizeof *to);
        return;
    }
    for (int64_t item = 0; item < map->count; item++)
        for (int element = 0; element < map->width; element++)
            to[item * map->width + element] = gathered(map, from, from_fp32, item, element);
}

Survey cpu_survey(Backend *backend, const void *numbers, bool fp32, int64_t count)
{
    (void)backend;
    Survey survey = {.first_not_finite = -1};
    for (int64_t i = 0; i < count; i++) {
        const double size = fabs(number_at(numbers, fp32, i));
        if (size <= survey.largest)
            continue;
        if (!isfinite(size))
            return (Survey){.first_not_finite = i};
        survey.largest = size;
    }
    return survey;
}

void cpu_combine(Backend *backend, int64_t n, const Combination *combination, double *scalars)
{
    (void)backend;
    static const double zeros[PIECE];
    double c[MOST_TERMS] = {0}, dots[MOST_DOTS] = {0}, unstored[PIECE];
    for (int t = 0; t < MOST_TERMS && combination->terms[t].vector; t++)
        c[t] = coefficient_value(combination->terms[t].coefficient, scalars);
    for (int64_t at = 0; at < n; at += PIECE) {
        const int length = piece_length(n, at);
        const double *v[MOST_TERMS];
        for (int t = 0; t < MOST_TERMS; t++)
            v[t] = c[t] != 0 ? combination->terms[t].vector + at : zeros;
        double *sum = combination->out ? combination->out + at : unstored;
        for (int i = 0; i < length; i++)
            sum[i] = c[0] * v[0][i] + c[1] * v[1][i] + c[2] * v[2][i];
        for (int d = 0; d < MOST_DOTS && combination->dots[d].slot; d++)
            dots[d] += dot(length, sum, combination->dots[d].with ? combination->dots[d].with + at : sum);
    }
    for (int d = 0; d < MOST_DOTS && combination->dots[d].slot; d++)
        scalars[combination->dots[d].slot] = dots[d];
}

void cpu_project(Backend *backend, int64_t n, const Basis *basis, const double *w, double *dots)
{
    (void)backend;
    memset(dots, 0, (size_t)basis->count * sizeof *dots);
    for (int64_t at = 0; at < n; at += PIECE)
        for (int k = 0; k < basis->count; k++)
            dots[k] += dot(piece_length(n, at), basis->first + k * basis->stride + at, w + at);
}

void cpu_expand(Backend *backend, int64_t n, const Basis *basis, double sign, const double *weights, double *w,
                double *square)
{
    (void)backend;
    *square = 0;
    for (int64_t at = 0; at < n; at += PIECE) {
        const int length = piece_length(n, at);
        for (int k = 0; k < basis->count; k++) {
            const double weight = sign * weights[k], *vector = basis->first + k * basis->stride + at;
            for (int i = 0; i < length; i++)
                w[at + i] += weight * vector[i];
        }
        *square += dot(length, w + at, w + at);
    }
}
