/* Block ILU(0) as (D + L) inv(D) (D + U). Each row is stored multiplied by the inverse of its pivot block, so that
 * both sweeps only subtract: y = inv(D) r - L' y, then z = y - U' z. */
#include "kernels/cpu/cpu.h"

#include <string.h>

/* The rows of one sweep, in the order in which it reads them. */
typedef struct {
    int32_t *start, *column;
    void *blocks;
} Triangle;

struct Ilu {
    Arena arena;
    const LocalMatrix *a;
    IluSettings settings;
    int32_t *diagonal; /* each row's position in a */
    Triangle lower;    /* each row ends with the inverse of its pivot */
    Triangle upper;    /* from the last row to the first */
};

/* L, D and U in a's pattern, and inv(D). */
typedef struct {
    double *blocks, *inverse;
} Elimination;

static void list_triangles(Ilu *ilu)
{
    const Pattern *a = &ilu->a->host;
    for (int32_t row = 0, lower = 0, upper = 0; row < a->rows; row++) {
        const int32_t last = a->rows - 1 - row;
        for (int32_t k = a->row_start[row]; k <= ilu->diagonal[row]; k++)
            ilu->lower.column[lower++] = a->column[k];
        for (int32_t k = a->row_start[last + 1] - 1; k > ilu->diagonal[last]; k--)
            ilu->upper.column[upper++] = a->column[k];
        ilu->lower.start[row + 1] = lower;
        ilu->upper.start[row + 1] = upper;
    }
}

static Triangle triangle_new(Ilu *ilu, int64_t blocks)
{
    const int n = ilu->a->host.block_size;
    return (Triangle){DEVICE_ARRAY(&ilu->arena, int32_t, (int64_t)ilu->a->host.rows + 1),
                      DEVICE_ARRAY(&ilu->arena, int32_t, blocks),
                      arena_device(&ilu->arena, blocks * n * n, ilu->settings.fp32 ? sizeof(float) : sizeof(double))};
}

Ilu *cpu_ilu_create(Backend *backend, const LocalMatrix *a, const IluSettings *settings)
{
    const Pattern *pattern = &a->host;
    Ilu *ilu = arena_object(backend, sizeof *ilu);
    if (!ilu)
        return NULL;
    ilu->a = a;
    ilu->settings = *settings;
    ilu->diagonal = DEVICE_ARRAY(&ilu->arena, int32_t, pattern->rows);
    int64_t lower = 0;
    for (int32_t row = 0; ilu->diagonal && row < pattern->rows; row++) {
        ilu->diagonal[row] = find_column(pattern->column, pattern->row_start[row], pattern->row_start[row + 1], row);
        lower += ilu->diagonal[row] - pattern->row_start[row] + 1;
    }
    ilu->lower = triangle_new(ilu, lower);
    ilu->upper = triangle_new(ilu, pattern->row_start[pattern->rows] - lower);
    if (ilu->arena.failed) {
        cpu_ilu_destroy(ilu);
        return NULL;
    }
    list_triangles(ilu);
    return ilu;
}

/* Subtracts `multiplier` times the upper part of row `other` from the blocks `begin` up to `end` of another row. */
EVERYWHERE void subtract_row(int n, const Ilu *ilu, const double *multiplier, int32_t other, const double *others,
                             int32_t begin, int32_t end, double *blocks)
{
    const int64_t area = (int64_t)n * n;
    const Overlap overlap = {begin, end, ilu->diagonal[other] + 1, ilu->a->host.row_start[other + 1]};
    for (int32_t step = 0; step < overlap_steps(overlap); step++) {
        const Match match = overlap_match(overlap, ilu->a->host.column, step);
        if (match.own >= 0)
            block_subtract_product(n, multiplier, others + match.theirs * area, blocks + match.own * area);
    }
}

/* Eliminates every row with the earlier rows of `from`. That is exact if `from` is `to`, one Chow-Patel sweep if it
 * is the last sweep's result, and the start of such sweeps if it is NULL. */
EVERYWHERE void eliminate(int n, const Ilu *ilu, const Elimination *from, const Elimination *to, double *multiplier,
                          SetupOutcome *outcome)
{
    const Pattern *a = &ilu->a->host;
    const int64_t area = (int64_t)n * n;
    for (int32_t row = 0; row < a->rows && outcome->singular < 0; row++) {
        const int32_t begin = a->row_start[row], end = a->row_start[row + 1], diagonal = ilu->diagonal[row];
        memcpy(to->blocks + begin * area, ilu->a->values + begin * area,
               (size_t)((end - begin) * area) * sizeof(double));
        for (int32_t k = begin; from && k < diagonal; k++) {
            block_multiply(n, to->blocks + k * area, from->inverse + a->column[k] * area, multiplier);
            subtract_row(n, ilu, multiplier, a->column[k], from->blocks, ilu->settings.diagonal_only ? diagonal : k + 1,
                         ilu->settings.diagonal_only ? diagonal + 1 : end, to->blocks);
        }
        double scale[LARGEST_BLOCK];
        int pivot[LARGEST_BLOCK];
        if (!block_invert(n, to->blocks + diagonal * area, to->inverse + row * area, scale, pivot))
            outcome->singular = row;
    }
}

EVERYWHERE void store_factors(int n, const Ilu *ilu, const Elimination *done, double *scaled, SetupOutcome *outcome)
{
    const Pattern *a = &ilu->a->host;
    const int64_t area = (int64_t)n * n;
    const bool fp32 = ilu->settings.fp32;
    for (int32_t row = 0; row < a->rows; row++) {
        const double *inverse = done->inverse + row * area;
        for (int32_t k = a->row_start[row], diagonal = ilu->diagonal[row]; k < a->row_start[row + 1]; k++) {
            const int64_t at = k <= diagonal ? ilu->lower.start[row] + (k - a->row_start[row])
                                             : ilu->upper.start[a->rows - row] - (k - diagonal);
            if (k != diagonal)
                block_multiply(n, inverse, done->blocks + k * area, scaled);
            for (int e = 0; e < area; e++) {
                const double value = k == diagonal ? inverse[e] : scaled[e];
                store_number(k <= diagonal ? ilu->lower.blocks : ilu->upper.blocks, fp32, at * area + e, value);
                outcome->exceeds_fp32 |= fp32 && (k == diagonal ? !inverse_fits_fp32(value) : fabs(value) > FLT_MAX);
            }
        }
    }
}

static double largest_change(const Ilu *ilu, const Elimination *before, const Elimination *after)
{
    const int n = ilu->a->host.block_size;
    const int64_t area = (int64_t)n * n;
    double largest = 0;
    for (int32_t row = 0; row < ilu->a->host.rows; row++)
        largest = fmax(largest, inverse_change(n, ilu->a->values + ilu->diagonal[row] * area,
                                               before->inverse + row * area, after->inverse + row * area));
    return largest;
}

SetupOutcome cpu_ilu_factor(Ilu *ilu, int sweeps)
{
    const Pattern *a = &ilu->a->host;
    const int n = a->block_size;
    SetupOutcome outcome = {.singular = -1};
    Arena scratch = arena_on(ilu->arena.backend);
    Elimination state[2] = {{0}};
    for (int s = 0; s < (sweeps ? 2 : 1); s++)
        state[s] = (Elimination){DEVICE_ARRAY(&scratch, double, (int64_t)a->row_start[a->rows] * n * n),
                                 DEVICE_ARRAY(&scratch, double, (int64_t)a->rows *n *n)};
    double *block = DEVICE_ARRAY(&scratch, double, (int64_t)n *n);
    for (int sweep = 0; block && sweep <= sweeps; sweep++) {
        const Elimination *from = !sweeps ? &state[0] : sweep ? &state[(sweep - 1) % 2] : NULL;
        WITH_BLOCK_SIZE(n, eliminate, ilu, from, &state[sweep % 2], block, &outcome);
    }
    if (block && outcome.singular < 0) {
        if (sweeps)
            outcome.last_change = largest_change(ilu, &state[(sweeps - 1) % 2], &state[sweeps % 2]);
        WITH_BLOCK_SIZE(n, store_factors, ilu, &state[sweeps % 2], block, &outcome);
    }
    arena_free(&scratch);
    return outcome;
}

EVERYWHERE void subtract_blocks(int n, bool fp32, const Triangle *triangle, int64_t begin, int64_t end, const double *z,
                                double *restrict sum)
{
    for (int64_t k = begin; k < end; k++) {
        prefetch_blocks(n, triangle->blocks, fp32, k * n * n);
        add_block_times(n, -1, triangle->blocks, fp32, k * n * n, z + (int64_t)triangle->column[k] * n, sum);
    }
}

/* Both sweeps take a row's nearest neighbour last, since that is the result that they have to wait for. */
EVERYWHERE void sweep_both(int n, bool fp32, const Ilu *ilu, double scale, const double *r, double *z)
{
    const int64_t rows = ilu->a->host.rows;
    const Triangle lower = ilu->lower, upper = ilu->upper;
    double sum[LARGEST_BLOCK];
    for (int64_t row = 0; row < rows; row++) {
        const int64_t pivot = lower.start[row + 1] - 1;
        for (int i = 0; i < n; i++)
            sum[i] = 0;
        prefetch_blocks(n, lower.blocks, fp32, pivot * n * n);
        add_block_times(n, scale, lower.blocks, fp32, pivot * n * n, r + row * n, sum);
        subtract_blocks(n, fp32, &lower, lower.start[row], pivot, z, sum);
        for (int i = 0; i < n; i++)
            z[row * n + i] = sum[i];
    }
    for (int64_t step = 0; step < rows; step++) {
        double *out = z + (rows - 1 - step) * n;
        for (int i = 0; i < n; i++)
            sum[i] = out[i];
        subtract_blocks(n, fp32, &upper, upper.start[step], upper.start[step + 1], z, sum);
        for (int i = 0; i < n; i++)
            out[i] = sum[i];
    }
}

void cpu_ilu_apply(Ilu *ilu, double scale, const double *r, double *z)
{
    if (ilu->settings.fp32)
        WITH_BLOCK_SIZE(ilu->a->host.block_size, sweep_both, true, ilu, scale, r, z);
    else
        WITH_BLOCK_SIZE(ilu->a->host.block_size, sweep_both, false, ilu, scale, r, z);
}

void cpu_ilu_destroy(Ilu *ilu)
{
    if (ilu)
        arena_free(&ilu->arena);
}
