/* What a sparse factorisation costs. */
#ifndef PRECOND_DIRECT_COST_H
#define PRECOND_DIRECT_COST_H

/* The flops are real ones. */
typedef struct {
    double flops, factor_entries, bytes;
} DirectCost;

/* The nominal time of analysis, factorisation and solve on one core: a fixed weight for each operation count. */
static inline double direct_seconds(double rows, double entries, const DirectCost *cost)
{
    return 5e-4 + 1.5e-6 * rows + 1e-7 * entries + 1.5e-8 * cost->factor_entries + cost->flops / 1.5e10;
}

#endif
