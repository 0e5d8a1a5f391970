#include "src/matrix/traits.h"

#include "kernels/arithmetic.h"

enum { MAX_SAMPLED_ROWS = 2048, MAX_SAMPLED_NUMBERS = 1 << 19 };

static const double ROUNDING = 1e-10;
static const double CANCELS_WITHIN = 0.02, DIFFUSIVE_SHARE = 0.1;
static const double MAX_COUPLING_SUM = 2, M_LIKE_SHARE = 0.75;
static const double MAX_SKEW = 0.5;
static const double HIGH_CONTRAST = 1e3;
enum { WALKED_ROWS = 128, MIN_DEGREE = 5, MAX_DEGREE = 32 };
static const double BRANCHING_SHARE = 0.1, MAX_DISTINCT_ENDS = 0.9;

/* Sums over the sampled rows. From COUPLED on, only rows with off-diagonal entries count. */
enum {
    POSITIVE,
    NEGATIVE,
    ZERO,
    SINGULAR,
    ASYMMETRIC,
    WALKED,
    BRANCHING,
    WALKS,
    DISTINCT_ENDS,
    COUPLED,
    M_LIKE,
    SKEW,
    CANCELLED,
    TALLIES = CANCELLED + MAX_BLOCK
};

/* Row by row: the diagonal block, and then each other block with its transposed entry. */
typedef struct {
    int32_t rows, blocks;
    int32_t start[MAX_SAMPLED_ROWS + 1];
    int32_t *position; /* in the matrix's values; -1 for a transposed entry that is not stored */
} Sample;

static void add_row(const Matrix *a, int32_t row, int32_t capacity, Sample *sample)
{
    const Pattern *inner = &a->local.interior.host;
    const int32_t begin = inner->row_start[row], end = inner->row_start[row + 1];
    if (sample->blocks + 2 * (int64_t)(end - begin) > capacity)
        return;
    sample->position[sample->blocks++] = find_column(inner->column, begin, end, row);
    for (int32_t k = begin; k < end; k++) {
        const int32_t other = inner->column[k];
        if (other == row)
            continue;
        sample->position[sample->blocks++] = k;
        sample->position[sample->blocks++] =
            find_column(inner->column, inner->row_start[other], inner->row_start[other + 1], row);
    }
    sample->start[++sample->rows] = sample->blocks;
}

static int32_t degree(const Pattern *a, int32_t row) { return a->row_start[row + 1] - a->row_start[row] - 1; }

/* Walks of up to two steps. In a mesh many end at the same row, unless its rows have very few neighbours. */
static void tally_walks(const Pattern *a, int32_t row, double *tally)
{
    int64_t ends[(MAX_DEGREE + 1) * (MAX_DEGREE + 1)], count = 0;
    tally[WALKED]++;
    if (degree(a, row) < MIN_DEGREE || degree(a, row) > MAX_DEGREE)
        return;
    for (int32_t k = a->row_start[row]; k < a->row_start[row + 1]; k++) {
        const int32_t via = a->column[k];
        if (via == row || degree(a, via) > MAX_DEGREE)
            continue;
        for (int32_t e = a->row_start[via]; e < a->row_start[via + 1]; e++)
            if (a->column[e] != row)
                ends[count++] = a->column[e];
    }
    tally[BRANCHING]++;
    tally[WALKS] += (double)count;
    tally[DISTINCT_ENDS] += (double)sort_distinct(ends, count);
}

static int32_t sampled_row(int32_t rows, int32_t k)
{
    return rows <= MAX_SAMPLED_ROWS ? k : (int32_t)(scrambled(k) % (uint64_t)rows);
}

static void tally_diagonal(int n, const double *block, double *tally)
{
    for (int i = 0; i < n; i++)
        tally[block[i * n + i] > 0 ? POSITIVE : block[i * n + i] < 0 ? NEGATIVE : ZERO]++;
}

/* Of one row's couplings and their transposed entries. */
typedef struct {
    double size, difference;
} Skew;

static void compare_transposed(int n, const double *diagonal, const double *block, const double *transposed, Skew *skew,
                               double *tally)
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            const double size = fabs(block[i * n + j]) + fabs(transposed[j * n + i]);
            const double difference = fabs(block[i * n + j] - transposed[j * n + i]);
            tally[ASYMMETRIC] += difference > ROUNDING * (size + fabs(diagonal[i * n + i]));
            skew->size += size;
            skew->difference += difference;
        }
}

static void tally_row(int n, const double *diagonal, int32_t couplings, double *inverse, double *tally)
{
    const int64_t area = (int64_t)n * n;
    const double *blocks = diagonal + area;
    Skew own = {0}, skew = {0};
    tally_diagonal(n, diagonal, tally);
    compare_transposed(n, diagonal, diagonal, diagonal, &own, tally);
    for (int64_t k = 0; k < couplings; k++)
        compare_transposed(n, diagonal, blocks + 2 * k * area, blocks + (2 * k + 1) * area, &skew, tally);
    double scale[MAX_BLOCK];
    int pivot[MAX_BLOCK];
    const bool regular = block_invert(n, diagonal, inverse, scale, pivot);
    tally[SINGULAR] += !regular;
    if (!regular || skew.size == 0)
        return;
    tally[COUPLED]++;
    tally[SKEW] += skew.difference / skew.size;
    for (int unknown = 0; unknown < n; unknown++) {
        double sum = 0, weight = 0;
        for (int64_t k = 0; k < couplings; k++) {
            const double coupling = own_coupling(n, inverse, blocks + 2 * k * area, unknown, false);
            sum += coupling;
            weight += fabs(coupling);
        }
        tally[CANCELLED + unknown] += fabs(1 + sum) < CANCELS_WITHIN;
        tally[M_LIKE] += (sum <= 0 && weight < MAX_COUPLING_SUM) / (double)n;
    }
}

/* Collective. Of a scalar matrix, over the rows that conserve their flux, which leaves out penalties. */
static bool has_high_contrast(const Team *team, const Sample *sample, const double *values)
{
    double largest = 0, largest_inverse = 0;
    for (int32_t k = 0; k < sample->rows; k++) {
        const double diagonal = values[sample->start[k]];
        double sum = diagonal;
        for (int32_t at = sample->start[k] + 1; at < sample->start[k + 1]; at += 2)
            sum += values[at];
        if (fabs(sum) < CANCELS_WITHIN * fabs(diagonal)) {
            largest = fmax(largest, fabs(diagonal));
            largest_inverse = fmax(largest_inverse, 1 / fabs(diagonal));
        }
    }
    largest = team_max(team, largest);
    return largest * team_max(team, largest_inverse) > HIGH_CONTRAST;
}

static Traits conclude(const double *tally, int n)
{
    Traits traits = {.symmetric = !tally[ASYMMETRIC],
                     .one_signed = !tally[ZERO] && !(tally[POSITIVE] && tally[NEGATIVE]),
                     .regular_blocks = !tally[SINGULAR],
                     .like_m_matrix = tally[M_LIKE] > M_LIKE_SHARE * tally[COUPLED],
                     .nearly_symmetric = tally[SKEW] <= MAX_SKEW * tally[COUPLED]};
    traits.scattered =
        tally[BRANCHING] > BRANCHING_SHARE * tally[WALKED] && tally[DISTINCT_ENDS] > MAX_DISTINCT_ENDS * tally[WALKS];
    for (int unknown = 0; unknown < n; unknown++)
        traits.diffusive |= tally[CANCELLED + unknown] > DIFFUSIVE_SHARE * tally[COUPLED];
    return traits;
}

/* Couplings to other ranks are left out: their transposed entries are off-rank. */
Status traits_of(const Matrix *a, Traits *traits, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = a->backend;
    Arena scratch = arena_on(backend);
    const int n = a->rows->block_size, area = n * n;
    const int32_t rows = a->rows->rows;
    const int32_t capacity = (int32_t)fmin(2 * (double)a->local.interior_blocks, (double)MAX_SAMPLED_NUMBERS / area);
    Sample sample = {.position = HOST_ARRAY(&scratch, int32_t, capacity)};
    for (int32_t k = 0; sample.position && k < rows && k < MAX_SAMPLED_ROWS; k++)
        add_row(a, sampled_row(rows, k), capacity, &sample);

    const int64_t count = (int64_t)sample.blocks * area;
    const GatherMap map = {.count = sample.blocks,
                           .width = area,
                           .source = arena_share(&scratch, sample.position, sample.blocks, sizeof(int32_t))};
    double *gathered = DEVICE_ARRAY(&scratch, double, count), *inverse = HOST_ARRAY(&scratch, double, area);
    if (!scratch.failed)
        backend->ops->gather(backend, &map, a->local.interior.values, false, gathered);
    const double *values = arena_download(&scratch, gathered, count, sizeof *values);
    double tally[TALLIES] = {0};
    for (int32_t k = 0; k < rows && k < WALKED_ROWS; k++)
        tally_walks(&a->local.interior.host, sampled_row(rows, k), tally);
    TRY(team_check(a->team, backend, err));
    for (int32_t k = 0; k < sample.rows; k++)
        tally_row(n, values + (int64_t)sample.start[k] * area, (sample.start[k + 1] - sample.start[k]) / 2, inverse,
                  tally);
    MPI_Allreduce(MPI_IN_PLACE, tally, CANCELLED + n, MPI_DOUBLE, MPI_SUM, a->team->comm);
    *traits = conclude(tally, n);
    traits->high_contrast = n == 1 && has_high_contrast(a->team, &sample, values);
done:
    arena_free(&scratch);
    return rc;
}
