/* A panel is four vectors of a batch, whose arithmetic runs side by side in SIMD registers. A kernel takes a range of
 * rows for one panel after another, so that the range's entries stay in the cache. */
#ifndef KERNELS_CPU_PANEL_H
#define KERNELS_CPU_PANEL_H

#include "kernels/batch.h"
#include "kernels/cpu/cpu.h"

enum { PANEL = 4, PAIRS = PANEL / 2, PANEL_MAX_BLOCK = 8, PANEL_ROWS = 512 };

#define WITH_SMALL_BLOCK_SIZE(size, function, ...)                                                                     \
    do {                                                                                                               \
        if ((size) >= 1 && (size) <= PANEL_MAX_BLOCK)                                                                  \
            WITH_BLOCK_SIZE(size, function, __VA_ARGS__);                                                              \
    } while (0)

typedef double Pair __attribute__((vector_size(2 * sizeof(double))));

/* One number of each vector. */
typedef struct {
    Pair pair[PAIRS];
} PanelNumber;

typedef struct {
    const double *in[PANEL];
    double *out[PANEL];
} Panel;

/* The vectors from `first` on. Past the batch's end, the last one is repeated. */
static inline Panel panel_at(const Batch *batch, int first)
{
    Panel panel;
    for (int c = 0; c < PANEL; c++) {
        const int vector = first + c < batch->count ? first + c : batch->count - 1;
        panel.in[c] = batch->in[vector];
        panel.out[c] = batch->out[vector];
    }
    return panel;
}

static inline int32_t panel_range_end(int32_t first, int32_t rows)
{
    return rows - first < PANEL_ROWS ? rows : first + PANEL_ROWS;
}

/* Whether panels are slower than one vector after another. */
static inline bool panels_do_not_pay(int block_size, const Batch *batch)
{
    return block_size > PANEL_MAX_BLOCK || batch->count < 2;
}

EVERYWHERE void panel_load(int n, const double *const *vectors, int64_t at, PanelNumber *numbers)
{
    for (int i = 0; i < n; i++)
        for (int p = 0; p < PAIRS; p++)
            numbers[i].pair[p] = (Pair){vectors[2 * p][at + i], vectors[2 * p + 1][at + i]};
}

/* For the rows that follow one which reads these numbers: a batch has more streams than the hardware prefetches. */
EVERYWHERE void panel_prefetch(int n, const double *const *vectors, int64_t at)
{
    enum { AHEAD = 32 };
    for (int c = 0; n > 1 && c < PANEL; c++)
        __builtin_prefetch(vectors[c] + at + AHEAD);
}

EVERYWHERE void panel_store(int n, const PanelNumber *numbers, double *const *vectors, int64_t at)
{
    for (int c = 0; c < PANEL; c++)
        for (int i = 0; i < n; i++)
            vectors[c][at + i] = numbers[i].pair[c / 2][c % 2];
}

EVERYWHERE void panel_clear(int n, PanelNumber *numbers)
{
    for (int i = 0; i < n; i++)
        numbers[i] = (PanelNumber){{{0}}};
}

/* add_block_times for the vectors' numbers from `from` on. */
EVERYWHERE void panel_add_block_times(int n, double sign, const void *blocks, bool fp32, int64_t at,
                                      const double *const *vectors, int64_t from, PanelNumber *restrict sum)
{
    PanelNumber x[PANEL_MAX_BLOCK];
    panel_load(n, vectors, from, x);
    for (int i = 0; i < n; i++)
        for (int p = 0; p < PAIRS; p++) {
            Pair row = number_at(blocks, fp32, at + (int64_t)i * n) * x[0].pair[p];
            for (int j = 1; j < n; j++)
                row += number_at(blocks, fp32, at + (int64_t)i * n + j) * x[j].pair[p];
            sum[i].pair[p] += sign * row;
        }
}

#endif
