/* The pattern alone does not show nodes: files leave out zeros, and scalar DG or a grid of three layers has blocks too.
 * So a size is accepted if a constant in one unknown of each node exerts no force on the other unknowns. That holds
 * for any operator that is invariant under translation, and is what multigrid assumes of blocks. */
#include "src/matrix/nodes.h"

enum { MAX_FOUND_SIZE = 6, SAMPLED_ROWS = 128, MAX_SAMPLED_LENGTH = 1024 };

/* The first allows for values with six digits, and the second for rows beside eliminated unknowns. */
static const double CANCELS_WITHIN = 1e-4, MIN_SHARE = 0.25;

/* On the host. Row k has the entries start[k] up to start[k + 1]. */
typedef struct {
    int32_t rows, row[SAMPLED_ROWS], start[SAMPLED_ROWS + 1];
    const int32_t *column;
    const double *value;
} SampledEntries;

static const int32_t *fetch_indices(Arena *arena, const int32_t *from, const int32_t *positions, int32_t count)
{
    int32_t *to = DEVICE_ARRAY(arena, int32_t, count);
    ASSEMBLY_STEP(arena->backend, copy_sources, count, &(SourceCopy){1, positions, from, to});
    return arena_download(arena, to, count, sizeof *to);
}

static bool reaches_other_ranks(const Matrix *a, int32_t row)
{
    const int32_t count = a->local.boundary.host.rows;
    return count && find_column(a->local.boundary_rows, 0, count, row) >= 0;
}

/* Needs a check. */
static void take_sample(const Matrix *a, Arena *arena, SampledEntries *sample)
{
    Backend *backend = a->backend;
    const Pattern *interior = &a->local.interior.device;
    int32_t ends[2 * SAMPLED_ROWS] = {0}, count = 0;
    for (int k = 0; a->rows->rows && k < SAMPLED_ROWS; k++) {
        const int32_t row = (int32_t)(scrambled(k) % (uint64_t)a->rows->rows);
        for (int end = 0; end < 2 && !reaches_other_ranks(a, row); end++)
            ends[count++] = row + end;
    }
    const int32_t *at =
        fetch_indices(arena, interior->row_start, arena_upload(arena, ends, count, sizeof *ends), count);
    int32_t *positions = HOST_UNINIT(arena, int32_t, (int64_t)SAMPLED_ROWS * MAX_SAMPLED_LENGTH), entries = 0;
    for (int32_t k = 0; backend->failure == BACKEND_OK && k < count; k += 2) {
        for (int32_t p = at[k]; p < at[k + 1] && at[k + 1] - at[k] <= MAX_SAMPLED_LENGTH; p++)
            positions[entries++] = p;
        sample->row[sample->rows] = ends[k];
        sample->start[++sample->rows] = entries;
    }
    const int32_t *source = arena_share(arena, positions, entries, sizeof *positions);
    double *values = DEVICE_ARRAY(arena, double, entries);
    if (backend->failure == BACKEND_OK)
        backend->ops->gather(backend, &(GatherMap){entries, 1, .source = source}, a->local.interior.values, false,
                             values);
    sample->column = fetch_indices(arena, interior->column, source, entries);
    sample->value = arena_download(arena, values, entries, sizeof *values);
}

/* Of the sampled rows: those that are coupled to other unknowns, and those where each such coupling sums to zero. */
typedef struct {
    int coupled, cancelled;
} Votes;

static void vote(const Distribution *d, const SampledEntries *sample, int32_t k, int size, Votes *votes)
{
    const int64_t own = global_row(d, sample->row[k]) % size;
    double sums[MAX_FOUND_SIZE] = {0}, weight = 0, left = 0;
    for (int32_t at = sample->start[k]; at < sample->start[k + 1]; at++) {
        const int64_t unknown = global_row(d, sample->column[at]) % size;
        const double value = unknown == own ? 0 : sample->value[at];
        sums[unknown] += value;
        weight += fabs(value);
    }
    for (int unknown = 0; unknown < size; unknown++)
        left += fabs(sums[unknown]);
    votes->coupled += weight > 0;
    votes->cancelled += left < CANCELS_WITHIN * weight;
}

Status find_node_size(const Matrix *a, int *size, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = a->rows;
    const bool is_scalar = d->block_size == 1 && !a->matrix_free;
    *size = is_scalar && d->node_size ? d->node_size : 1;
    if (!is_scalar || *size > 1)
        return STATUS_OK;
    Arena scratch = arena_on(a->backend);
    SampledEntries sample = {0};
    Votes votes[MAX_FOUND_SIZE + 1] = {0};
    take_sample(a, &scratch, &sample);
    TRY(team_check(a->team, a->backend, err));
    for (int n = 2; n <= MAX_FOUND_SIZE; n++)
        for (int32_t k = 0; all_block_rows(d) % n == 0 && k < sample.rows; k++)
            vote(d, &sample, k, n, &votes[n]);
    MPI_Allreduce(MPI_IN_PLACE, votes, 2 * (MAX_FOUND_SIZE + 1), MPI_INT, MPI_SUM, a->team->comm);
    for (int n = 2; n <= MAX_FOUND_SIZE; n++)
        *size = votes[n].cancelled > MIN_SHARE * votes[n].coupled ? n : *size;
done:
    arena_free(&scratch);
    return rc;
}

static bool has_whole_nodes(const Distribution *d, int size)
{
    bool whole = d->rows % size == 0;
    for (int32_t row = 0; whole && row < d->rows; row += size)
        whole = global_row(d, row) % size == 0 && global_row(d, row + size - 1) == global_row(d, row) + size - 1;
    return whole;
}

/* A node is in the input range of its first row. */
Status distribution_of_nodes(const Distribution *d, int node_size, Distribution **out, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = d->team;
    *out = NULL;
    if (team_total(team, !has_whole_nodes(d, node_size)))
        return STATUS_OK;
    Arena scratch = arena_on(d->arena.backend);
    int64_t *home = HOST_ARRAY(&scratch, int64_t, team->size + 1);
    int *owner = d->owner ? HOST_ARRAY(&scratch, int, home_rows(d) / node_size + 1) : NULL;
    TRY(team_check(team, scratch.backend, err));
    for (int rank = 0; rank <= team->size; rank++)
        home[rank] = (d->home[rank] + node_size - 1) / node_size;
    for (int64_t node = home[team->rank]; owner && node < home[team->rank + 1]; node++)
        owner[node - home[team->rank]] = d->owner[node * node_size - d->home[team->rank]];
    const MatrixShape shape = {.block_size = node_size, .index_base = d->index_base};
    TRY(distribution_create(scratch.backend, team, &shape, home, owner, out, err));
    (*out)->origin = d->origin;
done:
    arena_free(&scratch);
    return rc;
}
