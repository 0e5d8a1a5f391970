#include "src/matrix/traits.h"

#include "src/matrix/index_sort.h"
#include "src/matrix/nodes.h"

enum { MAX_SAMPLED_ROWS = 2048, MAX_SAMPLED_NUMBERS = 1 << 19 };

static const double ROUNDING = 1e-10;
static const double CANCELS_WITHIN = 0.02, DIFFUSIVE_SHARE = 0.1;
static const double MAX_COUPLING_SUM = 2, M_LIKE_SHARE = 0.75;
static const double MAX_SKEW = 0.5;
static const double HIGH_CONTRAST = 1e3;

/* The largest entry's share of a row is 1/2 in a second-order operator or a tie, and less in a sum of fluxes. */
static const double MAX_FLUX_SHARE = 0.4;

/* Taylor-Hood elements in 3-D have 4% of pressures. */
static const double MIN_STABILISED_SHARE = 0.015;

enum { WALKED_ROWS = 128, MIN_DEGREE = 5 };
static const double BRANCHING_SHARE = 0.1, MAX_DISTINCT_ENDS = 0.9;

/* Sums over the sampled rows. From COUPLED on, only rows with off-diagonal entries count. */
enum {
    POSITIVE,
    NEGATIVE,
    ZERO,
    DIVERGENCE,
    STABILISED_POSITIVE,
    STABILISED_NEGATIVE,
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

/* Row k has the blocks start[k] up to start[k + 1], in the order of a RowSample. */
typedef struct {
    int32_t rows;
    int32_t row[MAX_SAMPLED_ROWS], start[MAX_SAMPLED_ROWS + 1];
} SampledRows;

/* Walks of up to two steps. In a mesh many end at the same row, unless its rows have very few neighbours. */
static void tally_walks(int32_t degree, const int32_t *ends, double *tally)
{
    int64_t list[MAX_WALKS], count = 0;
    tally[WALKED]++;
    if (degree < MIN_DEGREE || degree > MAX_WALK_DEGREE)
        return;
    for (; count < MAX_WALKS && ends[count]; count++)
        list[count] = ends[count];
    tally[BRANCHING]++;
    tally[WALKS] += (double)count;
    tally[DISTINCT_ENDS] += (double)sort_distinct(list, count);
}

/* Picks rows at random, walks from the first, and keeps those that fit the sample. */
static void choose_rows(const Matrix *a, Arena *arena, SampledRows *sample, double *tally)
{
    Backend *backend = a->backend;
    const int32_t rows = a->rows->rows, count = rows < MAX_SAMPLED_ROWS ? rows : MAX_SAMPLED_ROWS;
    const int32_t walked = rows < WALKED_ROWS ? rows : WALKED_ROWS;
    for (int32_t k = 0; k < count; k++)
        sample->row[k] = rows == count ? k : (int32_t)(scrambled(k) % (uint64_t)rows);
    const RowSample chosen = {a->local.interior.device, count, arena_share(arena, sample->row, count, sizeof(int32_t)),
                              DEVICE_ARRAY(arena, int32_t, count),
                              .ends = DEVICE_ARRAY(arena, int32_t, (int64_t)walked * MAX_WALKS)};
    ASSEMBLY_STEP(backend, sample_lengths, count, &chosen);
    ASSEMBLY_STEP(backend, sample_walks, walked, &chosen);
    const int32_t *length = arena_download(arena, chosen.length, count, sizeof *length);
    const int32_t *ends = arena_download(arena, chosen.ends, (int64_t)walked * MAX_WALKS, sizeof *ends);
    const int64_t capacity = MAX_SAMPLED_NUMBERS / (a->rows->block_size * a->rows->block_size);
    for (int32_t k = 0; backend->failure == BACKEND_OK && k < count; k++) {
        const int64_t end = sample->start[sample->rows] + 2 * (int64_t)length[k] - 1;
        if (k < walked)
            tally_walks(length[k] - 1, ends + (int64_t)k * MAX_WALKS, tally);
        if (end >= capacity)
            continue;
        sample->row[sample->rows] = sample->row[k];
        sample->start[++sample->rows] = (int32_t)end;
    }
}

static const double *fetch_values(const Matrix *a, Arena *arena, const SampledRows *sample)
{
    Backend *backend = a->backend;
    const int32_t blocks = sample->start[sample->rows], area = a->rows->block_size * a->rows->block_size;
    const RowSample rows = {a->local.interior.device, sample->rows,
                            arena_share(arena, sample->row, sample->rows, sizeof(int32_t)),
                            .start = arena_share(arena, sample->start, sample->rows + 1, sizeof(int32_t)),
                            .position = DEVICE_ARRAY(arena, int32_t, blocks)};
    double *gathered = DEVICE_ARRAY(arena, double, (int64_t)blocks *area);
    ASSEMBLY_STEP(backend, sample_blocks, blocks, &rows);
    if (backend->failure == BACKEND_OK)
        backend->ops->gather(backend, &(GatherMap){blocks, area, .source = rows.position}, a->local.interior.values,
                             false, gathered);
    return arena_download(arena, gathered, (int64_t)blocks * area, sizeof *gathered);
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

/* A sum of fluxes, whose diagonal entry is zero, or too small for diffusion. */
static void tally_divergence(double diagonal, int32_t couplings, const double *pairs, double *tally)
{
    double largest = 0, sum = 0;
    for (int64_t k = 0; k < couplings; k++) {
        largest = fmax(largest, fabs(pairs[2 * k]));
        sum += fabs(pairs[2 * k]);
    }
    if (largest < MAX_FLUX_SHARE * sum && sum > MAX_COUPLING_SUM * fabs(diagonal))
        tally[diagonal > 0 ? STABILISED_POSITIVE : diagonal < 0 ? STABILISED_NEGATIVE : DIVERGENCE]++;
}

static void tally_row(int n, const double *diagonal, int32_t couplings, double *inverse, double *tally)
{
    const int64_t area = (int64_t)n * n;
    const double *blocks = diagonal + area;
    Skew own = {0}, skew = {0};
    tally_diagonal(n, diagonal, tally);
    if (n == 1)
        tally_divergence(*diagonal, couplings, blocks, tally);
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
static bool has_high_contrast(const Team *team, const SampledRows *sample, const double *values)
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
    traits.symmetric_in_sample = traits.symmetric;
    const double nonzero = tally[POSITIVE] + tally[NEGATIVE], rarer = fmin(tally[POSITIVE], tally[NEGATIVE]);
    const double stabilised = tally[rarer == tally[NEGATIVE] ? STABILISED_NEGATIVE : STABILISED_POSITIVE];
    const bool is_stabilised = !tally[ZERO] && 2 * stabilised > rarer && rarer > MIN_STABILISED_SHARE * nonzero;
    traits.saddle_point = is_stabilised || (tally[ZERO] && tally[ZERO] <= nonzero && tally[SINGULAR]);
    traits.has_divergence = is_stabilised || 2 * tally[DIVERGENCE] > tally[ZERO];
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
    SampledRows sample = {0};
    double tally[TALLIES] = {0}, *inverse = HOST_ARRAY(&scratch, double, area);
    choose_rows(a, &scratch, &sample, tally);
    const double *values = fetch_values(a, &scratch, &sample);
    TRY(team_check(a->team, backend, err));
    for (int32_t k = 0; k < sample.rows; k++)
        tally_row(n, values + (int64_t)sample.start[k] * area, (sample.start[k + 1] - sample.start[k]) / 2, inverse,
                  tally);
    MPI_Allreduce(MPI_IN_PLACE, tally, CANCELLED + n, MPI_DOUBLE, MPI_SUM, a->team->comm);
    *traits = conclude(tally, n);
    traits->high_contrast = n == 1 && has_high_contrast(a->team, &sample, values);
    int node_size = 1;
    if (traits->one_signed && !traits->like_m_matrix)
        TRY(find_node_size(a, &node_size, err));
    traits->has_nodes = node_size > 1;
done:
    arena_free(&scratch);
    return rc;
}

/* x . A y = y . A x for random x and y. They are scaled so that each row counts alike, whatever its norm. */
Status traits_check_symmetry(Matrix *a, Traits *traits, Error *err)
{
    if (!traits->symmetric)
        return STATUS_OK;
    Status rc = STATUS_OK;
    Backend *backend = a->backend;
    Arena scratch = arena_on(backend);
    const int32_t n = (int32_t)scalar_rows(a->rows);
    double *vectors[] = {DEVICE_UNINIT(&scratch, double, n), DEVICE_UNINIT(&scratch, double, n)};
    double *product = DEVICE_UNINIT(&scratch, double, n), *dots = DEVICE_ARRAY(&scratch, double, 2);
    TRY(team_check(a->team, backend, err));
    TRY(matrix_prepare(a, KERNELS_NATIVE, err));
    matrix_abs_apply(a, NULL, product);
    for (int k = 0; k < 2; k++)
        ASSEMBLY_STEP(backend, scaled_noise, n, &(ScaledNoise){product, (2LL * a->team->rank + k) << 32, vectors[k]});
    for (int k = 0; k < 2; k++) {
        matrix_apply(a, KERNELS_NATIVE, vectors[k], product);
        backend->ops->multi_dot(backend, n, &(Basis){.first = vectors[1 - k], .count = 1}, product, dots + k);
    }
    const double *local = arena_download(&scratch, dots, 2, sizeof *dots);
    TRY(team_check(a->team, backend, err));
    double difference = local[0] - local[1];
    MPI_Allreduce(MPI_IN_PLACE, &difference, 1, MPI_DOUBLE, MPI_SUM, a->team->comm);
    traits->symmetric = fabs(difference) <= ROUNDING * sqrt((double)all_block_rows(a->rows) * a->rows->block_size);
done:
    arena_free(&scratch);
    return rc;
}
