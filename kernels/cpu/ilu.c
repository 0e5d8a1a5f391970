/* Block ILU(0) as (D + L) inv(D) (D + U). Each row is stored multiplied by the inverse of its pivot block, so that
 * both sweeps only subtract: y = inv(D) r - L' y, then z = y - U' z. */
#include "kernels/cpu/panel.h"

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
    int32_t longest_row;
    int32_t *diagonal;          /* each row's position in a */
    Triangle lower;             /* each row ends with the inverse of its pivot */
    Triangle upper;             /* from the last row to the first */
    double *eisenstat_diagonal; /* K */
};

/* What a factorisation works with. */
typedef struct {
    double *row;              /* the blocks of the current row */
    int32_t *position;        /* in a, of each column of that row; other columns point outside the row */
    double *upper;            /* U' in fp64: the factor itself, unless that is in fp32 */
    double *inverses;         /* only between sweeps: inv(D) */
    double *inverse, *scaled; /* a block each */
} Elimination;

static void list_triangles(Ilu *ilu)
{
    const Pattern *a = &ilu->a->host;
    for (int32_t row = 0, lower = 0, upper = 0; row < a->rows && not_cancelled(row); row++) {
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
        const int32_t length = pattern->row_start[row + 1] - pattern->row_start[row];
        ilu->longest_row = length > ilu->longest_row ? length : ilu->longest_row;
    }
    ilu->lower = triangle_new(ilu, lower);
    ilu->upper = triangle_new(ilu, pattern->row_start[pattern->rows] - lower);
    if (settings->eisenstat)
        ilu->eisenstat_diagonal =
            DEVICE_ARRAY(&ilu->arena, double, (int64_t)pattern->rows * pattern->block_size * pattern->block_size);
    if (ilu->arena.failed) {
        cpu_ilu_destroy(ilu);
        return NULL;
    }
    list_triangles(ilu);
    return ilu;
}

/* Where the upper triangle keeps a's block k, of this row. */
static inline int64_t upper_place(const Ilu *ilu, int32_t row, int32_t k)
{
    return ilu->upper.start[ilu->a->host.rows - row] - (k - ilu->diagonal[row]);
}

/* Knowing that the blocks do not overlap lets the compiler use vector instructions. */
EVERYWHERE void scale_block(int n, const double *restrict inverse, const double *restrict block,
                            double *restrict scaled)
{
    block_multiply(n, inverse, block, scaled);
}

EVERYWHERE void subtract_product(int n, const double *restrict a, const double *restrict b, double *restrict c)
{
    block_subtract_product(n, a, b, c);
}

/* One dense row must not cost its length in every row that it couples to. */
static inline bool is_far_longer(int32_t length, int32_t than) { return length / 16 > than; }

/* The IKJ update of the current row: subtracts each lower block times that earlier row of U'. It walks the earlier row,
 * unless that is far longer. */
EVERYWHERE void subtract_earlier_rows(int n, const Ilu *ilu, int32_t row, const Elimination *work)
{
    const int32_t *row_start = ilu->a->host.row_start, *column = ilu->a->host.column, *position = work->position;
    const int64_t area = (int64_t)n * n;
    const int32_t begin = row_start[row], diagonal = ilu->diagonal[row];
    const int32_t first = ilu->settings.diagonal_only ? diagonal : begin;
    const int32_t end = ilu->settings.diagonal_only ? diagonal + 1 : row_start[row + 1];
    for (int32_t k = begin; k < diagonal; k++) {
        const int32_t other = column[k], their_first = ilu->diagonal[other] + 1, their_end = row_start[other + 1];
        const double *lower = work->row + (k - begin) * area;
        if (!is_far_longer(their_end - their_first, end - first)) {
            for (int32_t theirs = their_first; theirs < their_end; theirs++) {
                const int32_t own = position[column[theirs]];
                if (own >= first && own < end)
                    subtract_product(n, lower, work->upper + upper_place(ilu, other, theirs) * area,
                                     work->row + (own - begin) * area);
            }
            continue;
        }
        for (int32_t own = first; own < end; own++) {
            const int32_t theirs = find_column(column, their_first, their_end, column[own]);
            if (theirs >= 0)
                subtract_product(n, lower, work->upper + upper_place(ilu, other, theirs) * area,
                                 work->row + (own - begin) * area);
        }
    }
}

/* Returns whether the factors' precision can hold the block. */
EVERYWHERE bool store_block(int n, const Ilu *ilu, const Triangle *triangle, int64_t place, const double *block,
                            bool is_inverse)
{
    const int64_t area = (int64_t)n * n;
    if (!ilu->settings.fp32) {
        memcpy((double *)triangle->blocks + place * area, block, (size_t)area * sizeof *block);
        return true;
    }
    bool fits = true;
    for (int64_t e = 0; e < area; e++) {
        ((float *)triangle->blocks)[place * area + e] = (float)block[e];
        fits &= is_inverse ? inverse_fits_fp32(block[e]) : !(fabs(block[e]) > FLT_MAX);
    }
    return fits;
}

EVERYWHERE bool store_row(int n, const Ilu *ilu, int32_t row, const Elimination *work)
{
    const int64_t area = (int64_t)n * n;
    const int32_t begin = ilu->a->host.row_start[row], end = ilu->a->host.row_start[row + 1];
    const int32_t diagonal = ilu->diagonal[row];
    bool fits = store_block(n, ilu, &ilu->lower, ilu->lower.start[row + 1] - 1, work->inverse, true);
    for (int32_t k = begin; k < diagonal; k++) {
        scale_block(n, work->inverse, work->row + (k - begin) * area, work->scaled);
        fits &= store_block(n, ilu, &ilu->lower, ilu->lower.start[row] + (k - begin), work->scaled, false);
    }
    for (int32_t k = diagonal + 1; k < end; k++) {
        const int64_t place = upper_place(ilu, row, k);
        scale_block(n, work->inverse, work->row + (k - begin) * area, work->upper + place * area);
        if (ilu->settings.fp32)
            fits &= store_block(n, ilu, &ilu->upper, place, work->upper + place * area, false);
    }
    if (ilu->eisenstat_diagonal) {
        double *block = ilu->eisenstat_diagonal + row * area;
        scale_block(n, work->inverse, ilu->a->values + diagonal * area, block);
        for (int i = 0; i < n; i++)
            block[i * n + i] -= 2;
    }
    return fits;
}

/* A row needs only earlier rows. A forward pass finds them finished, which is exact ILU; a backward pass finds those of
 * the previous pass, which is a Chow-Patel sweep. PASS_START sets the initial guess, A itself. */
typedef enum { PASS_EXACT, PASS_START, PASS_SWEEP } Pass;

EVERYWHERE void eliminate(int n, const Ilu *ilu, Pass pass, const Elimination *work, SetupOutcome *outcome)
{
    const Pattern *a = &ilu->a->host;
    const int64_t area = (int64_t)n * n;
    *outcome = (SetupOutcome){.singular = -1};
    for (int32_t step = 0; step < a->rows && blocks_not_cancelled(n, step); step++) {
        const int32_t row = pass == PASS_SWEEP ? a->rows - 1 - step : step;
        const int32_t begin = a->row_start[row], diagonal = ilu->diagonal[row];
        for (int32_t k = begin; k < a->row_start[row + 1]; k++) {
            prefetch_blocks(n, ilu->a->values, false, k * area);
            work->position[a->column[k]] = k;
            memcpy(work->row + (k - begin) * area, ilu->a->values + k * area, (size_t)area * sizeof(double));
        }
        if (pass != PASS_START)
            subtract_earlier_rows(n, ilu, row, work);
        double scale[MAX_BLOCK];
        int pivot[MAX_BLOCK];
        if (!block_invert(n, work->row + (diagonal - begin) * area, work->inverse, scale, pivot)) {
            outcome->singular = row;
            if (pass != PASS_SWEEP)
                return;
        }
        if (pass == PASS_SWEEP)
            outcome->last_change =
                fmax(outcome->last_change,
                     inverse_change(n, ilu->a->values + diagonal * area, work->inverses + row * area, work->inverse));
        if (pass != PASS_EXACT)
            memcpy(work->inverses + row * area, work->inverse, (size_t)area * sizeof(double));
        outcome->exceeds_fp32 |= !store_row(n, ilu, row, work);
    }
}

/* Exact ILU(0) in fp64 for blocks of 1. The current row is scattered over the dense `w`, so an update needs no look-up
 * and no branch: what it leaves outside the row's pattern is overwritten before it is read. */
static int64_t eliminate_scalars(const Ilu *ilu, double *restrict w)
{
    const int32_t rows = ilu->a->host.rows, *row_start = ilu->a->host.row_start, *column = ilu->a->host.column;
    const int32_t *upper_start = ilu->upper.start, *upper_column = ilu->upper.column;
    const double *values = ilu->a->values;
    double *restrict lower = ilu->lower.blocks, *restrict upper = ilu->upper.blocks;
    for (int32_t row = 0; row < rows && not_cancelled(row); row++) {
        const int32_t begin = row_start[row], diagonal = ilu->diagonal[row], end = row_start[row + 1];
        for (int32_t k = begin; k < end; k++)
            w[column[k]] = values[k];
        for (int32_t k = begin; k < diagonal; k++) {
            const int32_t other = column[k], first = upper_start[rows - 1 - other], last = upper_start[rows - other];
            const double factor = w[other];
            if (!is_far_longer(last - first, end - begin)) {
                for (int32_t theirs = first; theirs < last; theirs++)
                    w[upper_column[theirs]] -= factor * upper[theirs];
                continue;
            }
            for (int32_t own = k + 1; own < end; own++) {
                const int32_t theirs = find_column(column, ilu->diagonal[other] + 1, row_start[other + 1], column[own]);
                if (theirs >= 0)
                    w[column[own]] -= factor * upper[upper_place(ilu, other, theirs)];
            }
        }
        const double inverse = 1 / w[row];
        if (!row_is_regular(fabs(w[row] * inverse)))
            return row;
        for (int32_t k = diagonal + 1, place = upper_start[rows - row]; k < end; k++)
            upper[--place] = inverse * w[column[k]];
        for (int32_t k = begin; k < diagonal; k++)
            *lower++ = inverse * w[column[k]];
        *lower++ = inverse;
    }
    return -1;
}

static SetupOutcome factor_scalars(const Ilu *ilu)
{
    Arena scratch = arena_on(ilu->arena.backend);
    double *w = DEVICE_ARRAY(&scratch, double, ilu->a->host.rows);
    const SetupOutcome outcome = {.singular = w ? eliminate_scalars(ilu, w) : -1};
    arena_free(&scratch);
    return outcome;
}

SetupOutcome cpu_ilu_factor(Ilu *ilu, int sweeps)
{
    const Pattern *a = &ilu->a->host;
    if (a->block_size == 1 && !sweeps && !ilu->settings.fp32 && !ilu->settings.diagonal_only)
        return factor_scalars(ilu);
    const int64_t area = (int64_t)a->block_size * a->block_size;
    Arena scratch = arena_on(ilu->arena.backend);
    const Elimination work = {
        .row = DEVICE_ARRAY(&scratch, double, area * ilu->longest_row),
        .position = DEVICE_ARRAY(&scratch, int32_t, a->rows),
        .upper =
            ilu->settings.fp32 ? DEVICE_UNINIT(&scratch, double, area * ilu->upper.start[a->rows]) : ilu->upper.blocks,
        .inverses = sweeps ? DEVICE_ARRAY(&scratch, double, area * a->rows) : NULL,
        .inverse = DEVICE_ARRAY(&scratch, double, area),
        .scaled = DEVICE_ARRAY(&scratch, double, area),
    };
    SetupOutcome outcome = {.singular = -1};
    for (int sweep = 0; sweep <= sweeps && !scratch.failed && outcome.singular < 0; sweep++) {
        const Pass pass = !sweeps ? PASS_EXACT : sweep ? PASS_SWEEP : PASS_START;
        WITH_BLOCK_SIZE(a->block_size, eliminate, ilu, pass, &work, &outcome);
    }
    arena_free(&scratch);
    return outcome;
}

/* The sweeps take a row's nearest neighbour last, since that is the result that they have to wait for. */
EVERYWHERE void sweep_lower(int n, bool fp32, const Ilu *ilu, double scale, const double *r, double *y)
{
    const Triangle lower = ilu->lower;
    for (int64_t row = 0, rows = ilu->a->host.rows; row < rows; row++) {
        const int64_t pivot = lower.start[row + 1] - 1;
        double sum[MAX_BLOCK];
        for (int i = 0; i < n; i++)
            sum[i] = 0;
        prefetch_blocks(n, lower.blocks, fp32, pivot * n * n);
        add_block_times(n, scale, lower.blocks, fp32, pivot * n * n, r + row * n, sum);
        add_row_times(n, -1, lower.blocks, fp32, lower.column, lower.start[row], pivot, y, sum);
        for (int i = 0; i < n; i++)
            y[row * n + i] = sum[i];
    }
}

/* y may be z. */
EVERYWHERE void sweep_upper(int n, bool fp32, const Ilu *ilu, const double *y, double *z)
{
    const Triangle upper = ilu->upper;
    for (int64_t step = 0, rows = ilu->a->host.rows; step < rows; step++) {
        const int64_t first = (rows - 1 - step) * n;
        double sum[MAX_BLOCK];
        for (int i = 0; i < n; i++)
            sum[i] = y[first + i];
        add_row_times(n, -1, upper.blocks, fp32, upper.column, upper.start[step], upper.start[step + 1], z, sum);
        for (int i = 0; i < n; i++)
            z[first + i] = sum[i];
    }
}

EVERYWHERE void sweep_both(int n, bool fp32, const Ilu *ilu, double scale, const double *r, double *z)
{
    sweep_lower(n, fp32, ilu, scale, r, z);
    sweep_upper(n, fp32, ilu, z, z);
}

EVERYWHERE void sweep_eisenstat(int n, const Ilu *ilu, const double *v, double *t, double *w)
{
    const int64_t rows = ilu->a->host.rows;
    const Triangle lower = ilu->lower;
    sweep_upper(n, false, ilu, v, t);
    for (int64_t row = 0; row < rows; row++) {
        double sum[MAX_BLOCK];
        for (int i = 0; i < n; i++)
            sum[i] = v[row * n + i];
        add_block_times(n, 1, ilu->eisenstat_diagonal, false, row * n * n, t + row * n, sum);
        add_row_times(n, -1, lower.blocks, false, lower.column, lower.start[row], lower.start[row + 1] - 1, w, sum);
        for (int i = 0; i < n; i++)
            w[row * n + i] = sum[i];
    }
    for (int64_t i = 0; i < rows * n; i++)
        w[i] += t[i];
}

void cpu_ilu_apply(Ilu *ilu, double scale, const double *r, double *z)
{
    if (is_cancelled())
        return;
    if (ilu->settings.fp32)
        WITH_BLOCK_SIZE(ilu->a->host.block_size, sweep_both, true, ilu, scale, r, z);
    else
        WITH_BLOCK_SIZE(ilu->a->host.block_size, sweep_both, false, ilu, scale, r, z);
}

/* The steps of either sweep from `first` up to `end`. */
EVERYWHERE void sweep_panel(int n, bool fp32, const Ilu *ilu, bool upper, double scale, int32_t first, int32_t end,
                            Panel panel)
{
    const Triangle triangle = upper ? ilu->upper : ilu->lower;
    const double *const *z = (const double *const *)panel.out;
    for (int64_t step = first, rows = ilu->a->host.rows; step < end; step++) {
        const int64_t row = upper ? rows - 1 - step : step, last = triangle.start[step + 1] - !upper;
        PanelNumber sum[PANEL_MAX_BLOCK];
        if (upper) {
            panel_load(n, z, row * n, sum);
        } else {
            panel_clear(n, sum);
            prefetch_blocks(n, triangle.blocks, fp32, last * n * n);
            panel_add_block_times(n, scale, triangle.blocks, fp32, last * n * n, panel.in, row * n, sum);
        }
        for (int64_t k = triangle.start[step]; k < last; k++) {
            prefetch_blocks(n, triangle.blocks, fp32, k * n * n);
            panel_add_block_times(n, -1, triangle.blocks, fp32, k * n * n, z, (int64_t)triangle.column[k] * n, sum);
        }
        panel_store(n, sum, panel.out, row * n);
    }
}

static void sweep_batch(const Ilu *ilu, bool upper, double scale, const Batch *batch)
{
    const Pattern *a = &ilu->a->host;
    for (int32_t first = 0, end; first < a->rows && !is_cancelled(); first = end) {
        end = panel_range_end(first, a->rows);
        for (int c = 0; c < batch->count; c += PANEL) {
            const Panel panel = panel_at(batch, c);
            if (ilu->settings.fp32)
                WITH_SMALL_BLOCK_SIZE(a->block_size, sweep_panel, true, ilu, upper, scale, first, end, panel);
            else
                WITH_SMALL_BLOCK_SIZE(a->block_size, sweep_panel, false, ilu, upper, scale, first, end, panel);
        }
    }
}

void cpu_ilu_apply_batch(Ilu *ilu, double scale, const Batch *batch)
{
    if (panels_do_not_pay(ilu->a->host.block_size, batch)) {
        for (int c = 0; c < batch->count; c++)
            cpu_ilu_apply(ilu, scale, batch->in[c], batch->out[c]);
        return;
    }
    sweep_batch(ilu, false, scale, batch);
    sweep_batch(ilu, true, 1, batch);
}

void cpu_ilu_left(Ilu *ilu, const double *r, double *out)
{
    sweep_lower(ilu->a->host.block_size, false, ilu, 1, r, out);
}

void cpu_ilu_eisenstat(Ilu *ilu, const double *v, double *t, double *w)
{
    WITH_BLOCK_SIZE(ilu->a->host.block_size, sweep_eisenstat, ilu, v, t, w);
}

void cpu_ilu_destroy(Ilu *ilu)
{
    if (ilu)
        arena_free(&ilu->arena);
}
