#include "src/matrix/null_space.h"

#include "kernels/arithmetic.h"

#include <inttypes.h>
#include <string.h>

/* A vector is dropped as dependent if orthogonalisation leaves at most this fraction of its norm. */
static const double DEPENDENT_BELOW = 1e-12;

/* The orthonormal vectors so far, and space for the next, on this rank's input range. */
typedef struct {
    const Distribution *rows;
    Backend *cpu;
    int64_t length;
    double *vectors, *weights;
    int count;
} GramSchmidt;

static double *vector_at(const GramSchmidt *g, int position) { return g->vectors + position * g->length; }

/* Collective. This rank's input range of a listed vector. NULL after a failure. */
static const void *vector_at_home(const GramSchmidt *g, const NullSpaceInput *input, int position, Arena *arena,
                                  Error *err)
{
    const Distribution *d = g->rows;
    const size_t size = (input->vectors.type == VALUES_FP32 ? sizeof(float) : sizeof(double)) * d->parts;
    const int64_t count = g->length / d->parts, *own = input->offsets + d->team->rank;
    int64_t *rows = HOST_UNINIT(arena, int64_t, count);
    if (team_check(d->team, arena->backend, err) != STATUS_OK)
        return NULL;
    for (int64_t k = 0; k < count; k++)
        rows[k] = d->home[d->team->rank] * client_block_size(d) + k;
    const char *vectors = input->vectors.data;
    return distributed_lookup_items(arena, d->team, input->offsets,
                                    vectors ? vectors + position * (own[1] - own[0]) * size : NULL, size, count, rows,
                                    err);
}

/* Copies the client's vector, with its largest number scaled to 1 so that no square leaves fp64's range. */
static Status take_vector(const GramSchmidt *g, const NullSpaceInput *input, int position, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = g->rows;
    Arena scratch = arena_on(d->arena.backend);
    const bool moves = input->offsets && position != FROM_CONSTANTS;
    const void *given = moves ? vector_at_home(g, input, position, &scratch, err) : input->vectors.data;
    if (moves && !given)
        TRY(err->status);
    const int64_t first = moves ? 0 : position * g->length;
    double *v = vector_at(g, g->count);
    for (int64_t i = 0; i < g->length; i++)
        v[i] = position == FROM_CONSTANTS ? i % d->parts == 0
                                          : number_at(given, input->vectors.type == VALUES_FP32, first + i);
    const FiniteCheck check = g->cpu->ops->check_finite(g->cpu, v, false, g->length);
    if (check.first_not_finite >= 0)
        rc = fail(err, STATUS_NOT_FINITE, "null vector %d is not finite (NaN or infinity) in row %" PRId64,
                  position + d->index_base,
                  (d->home[d->team->rank] * d->block_size + check.first_not_finite) / d->parts + d->index_base);
    TRY(team_agree(d->team, rc, err));
    const double largest = team_max(d->team, check.largest);
    if (largest == 0)
        TRY(fail(err, STATUS_BAD_INPUT, "null vector %d is zero", position + d->index_base));
    for (int64_t i = 0; i < g->length; i++)
        v[i] /= largest;
done:
    arena_free(&scratch);
    return rc;
}

/* Removes from the next vector its components along the first `count`, and returns the norm that is left. */
static double orthogonalise(const GramSchmidt *g, int count)
{
    const Distribution *d = g->rows;
    const Basis basis = {g->vectors, g->length, count, d->parts == 2};
    double *v = vector_at(g, g->count), square[2];
    g->cpu->ops->multi_dot(g->cpu, g->length, &basis, v, g->weights);
    MPI_Allreduce(MPI_IN_PLACE, g->weights, count * d->parts, MPI_DOUBLE, MPI_SUM, d->team->comm);
    g->cpu->ops->multi_axpy(g->cpu, g->length, &basis, -1, g->weights, v, square);
    MPI_Allreduce(MPI_IN_PLACE, square, 1, MPI_DOUBLE, MPI_SUM, d->team->comm);
    return sqrt(square[0]);
}

static Status orthonormalise(GramSchmidt *g, const NullSpaceInput *input, int *origin, Error *err)
{
    Status rc = STATUS_OK;
    for (int position = input->constants ? FROM_CONSTANTS : 0; position < input->count; position++) {
        TRY(take_vector(g, input, position, err));
        const double whole = orthogonalise(g, 0);
        orthogonalise(g, g->count);
        const double left = orthogonalise(g, g->count);
        if (left <= DEPENDENT_BELOW * whole)
            continue;
        for (int64_t i = 0; i < g->length; i++)
            vector_at(g, g->count)[i] /= left;
        origin[g->count++] = position;
    }
done:
    return rc;
}

static Status import_basis(const GramSchmidt *g, Arena *arena, Basis *basis, Error *err)
{
    Status rc = STATUS_OK;
    const int64_t stride = scalar_rows(g->rows);
    double *vectors = arena_device(arena, g->count * stride, sizeof *vectors);
    TRY(team_check(g->rows->team, arena->backend, err));
    for (int k = 0; k < g->count; k++)
        TRY(vector_import(g->rows, vector_at(g, k), vectors + k * stride, err));
    *basis = (Basis){vectors, stride, g->count, g->rows->parts == 2};
done:
    return rc;
}

static Status import_probe(const GramSchmidt *g, NullSpace *space, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *d = g->rows;
    for (int64_t i = 0; i < g->length; i++)
        g->vectors[i] = sqrt(12) * (ldexp((double)scrambled(d->home[d->team->rank] * d->block_size + i), -64) - 0.5);
    space->probe = DEVICE_ARRAY(&space->arena, double, scalar_rows(d));
    TRY(team_check(d->team, d->arena.backend, err));
    TRY(vector_import(d, g->vectors, space->probe, err));
done:
    return rc;
}

static Status fill(GramSchmidt *g, const NullSpaceInput *input, NullSpace *space, Error *err)
{
    Status rc = STATUS_OK;
    TRY(orthonormalise(g, input, space->origin, err));
    TRY(import_basis(g, &space->arena, &space->basis, err));
    space->conjugate = space->basis;
    if (space->basis.is_complex) {
        for (int64_t i = 1; i < g->count * g->length; i += 2)
            g->vectors[i] = -g->vectors[i];
        TRY(import_basis(g, &space->arena, &space->conjugate, err));
    }
    TRY(import_probe(g, space, err));
    TRY(team_check(g->rows->team, space->arena.backend, err));
done:
    return rc;
}

Status null_space_set(const Distribution *rows, Backend *cpu, const NullSpaceInput *input, NullSpace **out, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = rows->arena.backend;
    const int64_t count = input->count + input->constants;
    if (!count || !all_block_rows(rows)) {
        null_space_destroy(out);
        return STATUS_OK;
    }
    Arena scratch = arena_on(backend);
    GramSchmidt g = {.rows = rows, .cpu = cpu, .length = home_rows(rows) * rows->block_size};
    g.vectors = arena_host(&scratch, count * g.length, sizeof *g.vectors);
    g.weights = arena_host(&scratch, count * rows->parts, sizeof *g.weights);
    NullSpace *space = arena_object(backend, sizeof *space);
    if (space)
        space->origin = HOST_ARRAY(&space->arena, int, count);
    TRY(team_check(rows->team, backend, err));
    TRY(fill(&g, input, space, err));
    null_space_destroy(out);
    *out = space;
    space = NULL;
done:
    null_space_destroy(&space);
    arena_free(&scratch);
    return rc;
}

void null_space_destroy(NullSpace **space)
{
    if (*space)
        arena_free(&(*space)->arena);
    *space = NULL;
}
