/* z = inv(D) r, where D holds A's diagonal blocks, of any sizes, or just its diagonal. */
#include "src/precond/precond.h"

#include <inttypes.h>

static void create_blocks(Precond *pc, int32_t count, const int32_t *start)
{
    const Matrix *a = pc->a;
    pc->state = a->backend->ops->blocks_create(a->backend, &a->local.interior, count, start, pc->fp32);
    pc->bytes = 0;
    for (int32_t k = 0; k < count; k++)
        pc->bytes += stored_number_size(pc) * (start[k + 1] - start[k]) * (start[k + 1] - start[k]);
}

static void create_equal_blocks(Precond *pc, int size)
{
    const int32_t count = (int32_t)(scalar_rows(pc->a->rows) / size);
    Arena scratch = arena_on(pc->a->backend);
    int32_t *start = HOST_ARRAY(&scratch, int32_t, (int64_t)count + 1);
    for (int32_t k = 0; start && k <= count; k++)
        start[k] = k * size;
    if (start)
        create_blocks(pc, count, start);
    arena_free(&scratch);
}

static Status analyse_blocks(Precond *pc, Error *err)
{
    const Distribution *d = pc->a->rows;
    if (d->diagonal_block_start)
        create_blocks(pc, d->diagonal_block_count, d->diagonal_block_start);
    else
        create_equal_blocks(pc, d->block_size);
    (void)err;
    return STATUS_OK;
}

static Status analyse_points(Precond *pc, Error *err)
{
    create_equal_blocks(pc, pc->a->rows->parts);
    (void)err;
    return STATUS_OK;
}

static int64_t block_start(const Distribution *d, int64_t k)
{
    return d->diagonal_block_start ? d->diagonal_block_start[k] : k * d->block_size;
}

/* Collective. Names the first singular block in the whole matrix, by counting the blocks before it on every rank. */
static Status check_blocks(const Distribution *d, int64_t singular, Error *err)
{
    const int64_t own = singular < 0 ? INT64_MAX : client_row(d, block_start(d, singular));
    int64_t first = own, before = 0;
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT64_T, MPI_MIN, d->team->comm);
    if (first == INT64_MAX)
        return STATUS_OK;
    while (before < d->diagonal_block_count && client_row(d, block_start(d, before)) < first)
        before++;
    const int64_t number = team_total(d->team, before) + d->index_base;
    const int64_t size =
        team_total(d->team, own == first ? block_start(d, singular + 1) - block_start(d, singular) : 0);
    return fail(err, STATUS_PRECONDITIONER,
                "vpbjacobi: diagonal block %" PRId64 " (rows %" PRId64 " to %" PRId64 ") is singular", number, first,
                first + size / d->parts - 1);
}

static Status check_points(const Distribution *d, int64_t singular, Error *err)
{
    Status rc = STATUS_OK;
    if (singular >= 0)
        rc = fail(err, STATUS_PRECONDITIONER, "jacobi: the diagonal entry of row %" PRId64 " is zero or missing",
                  client_row(d, singular * d->parts));
    return team_agree(d->team, rc, err);
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    const SetupOutcome outcome = a->backend->ops->blocks_invert(pc->state);
    TRY(team_check(a->team, a->backend, err));
    TRY((pc->ops == &precond_jacobi ? check_points : check_blocks)(a->rows, outcome.singular, err));
    TRY(precond_keep_range(pc, &outcome, err));
done:
    return rc;
}

static void apply(Precond *pc, const double *r, double *z) { pc->a->backend->ops->blocks_apply(pc->state, r, z); }

static void release(Precond *pc) { pc->a->backend->ops->blocks_destroy(pc->state); }

const PrecondOps precond_jacobi = {.flags = PC_DIAGONAL_SUFFICES | PC_NO_SHIFT,
                                   .analyse = analyse_points,
                                   .setup = setup,
                                   .apply = apply,
                                   .release = release};
const PrecondOps precond_vpbjacobi = {.flags = PC_DIAGONAL_SUFFICES | PC_INVERTS_BLOCKS,
                                      .analyse = analyse_blocks,
                                      .setup = setup,
                                      .apply = apply,
                                      .release = release};
