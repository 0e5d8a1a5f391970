/* The ILU family. Each rank factors its own rows with an overlap of its neighbours', and keeps its own rows of the
 * result: restricted additive Schwarz. */
#include "src/precond/ilu_fill.h"
#include "src/precond/precond.h"
#include "src/precond/subdomains.h"

#include <inttypes.h>

typedef struct {
    bool diagonal_only, eisenstat, in_subdomains, by_sweeps;
} Variant;

typedef struct {
    Arena arena;
    Variant variant;
    const SparseOps *ops;
    Ilu *factors;
    Overlapped overlap;
    PatternCopy subdomains, filled;                        /* each is optional, and copies what comes before it */
    Arena batch_arena;                                     /* all of these but the first */
    double *extended_r[MAX_BATCH], *extended_z[MAX_BATCH]; /* on the overlap's rows */
} IluPrecond;

/* Sweeps count as settled if the last one moved no pivot by more than this share. */
static const double SETTLED_CHANGE = 0.5;

static Status check_vendor_options(const Precond *pc, Variant variant, Error *err)
{
    if (pc->options.kernels != KERNELS_VENDOR)
        return STATUS_OK;
    if (variant.diagonal_only || variant.by_sweeps)
        return fail(err, STATUS_BAD_INPUT, "kernels=vendor has no pc=%s", pc->name);
    if (pc->fp32)
        return fail(err, STATUS_BAD_INPUT, "kernels=vendor has no pc.precision=fp32");
    return STATUS_OK;
}

static void eisenstat_left(void *pc, const double *r, double *out)
{
    const IluPrecond *state = ((Precond *)pc)->state;
    state->ops->ilu_left(state->factors, r, out);
}

static void eisenstat_apply(void *pc, const double *v, double *t, double *w)
{
    const IluPrecond *state = ((Precond *)pc)->state;
    state->ops->ilu_eisenstat(state->factors, v, t, w);
}

static const EisenstatOps eisenstat_ops = {eisenstat_left, eisenstat_apply};

static Status analyse(Precond *pc, Variant variant, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    TRY(check_vendor_options(pc, variant, err));
    IluPrecond *state = pc->state = arena_object(a->backend, sizeof *state);
    TRY(team_check(a->team, a->backend, err));
    state->ops = sparse_ops(a->backend, pc->options.kernels);
    state->variant = variant;
    state->batch_arena = arena_on(a->backend);
    TRY(overlap_create(a, pc->options.overlap, &state->arena, &state->overlap, err));
    state->extended_r[0] = state->overlap.r;
    state->extended_z[0] = state->overlap.z;
    const LocalMatrix *factored = overlap_or_interior(&state->overlap, a);
    if (variant.in_subdomains) {
        TRY(subdomains_create(a, &state->overlap, pc->options.subdomain_rows, &state->arena, &state->subdomains, err));
        factored = &state->subdomains.matrix;
    }
    if (pc->options.fill && !variant.diagonal_only) {
        if (matrix_fetch_pattern(a))
            ilu_fill(&factored->host, pc->options.fill, &state->arena, &state->filled);
        TRY(team_check(a->team, a->backend, err));
        factored = &state->filled.matrix;
    }
    const bool eisenstat =
        variant.eisenstat && a->team->size == 1 && !pc->fp32 && a->rows->block_size <= MAX_EISENSTAT_BLOCK;
    pc->eisenstat = eisenstat ? &eisenstat_ops : NULL;
    const IluSettings settings = {.diagonal_only = variant.diagonal_only,
                                  .eisenstat = eisenstat,
                                  .fp32 = pc->fp32,
                                  .schedule = pc->options.schedule,
                                  .spin_limit = pc->options.patience};
    state->factors = state->ops->ilu_create(a->backend, factored, &settings);
    const double blocks = factored == &a->local.interior ? (double)a->local.interior_blocks
                                                         : factored->host.row_start[factored->host.rows];
    const double n = factored->host.block_size;
    pc->bytes = blocks * n * n * stored_number_size(pc) + (blocks - factored->host.rows) * sizeof(int32_t);
done:
    return rc;
}

static bool stalled(Precond *pc)
{
    const IluPrecond *state = pc->state;
    return state->ops->ilu_stalled && state->ops->ilu_stalled(state->factors);
}

static SetupOutcome factor_exactly(Precond *pc)
{
    const IluPrecond *state = pc->state;
    SetupOutcome outcome = state->ops->ilu_factor(state->factors, 0);
    const bool again = stalled(pc);
    if (again)
        outcome = state->ops->ilu_factor(state->factors, 0);
    if (team_total(pc->a->team, again))
        precond_note(pc, "a dataflow kernel waited too long, so the factorisation went on with ilu.schedule=levels");
    return outcome;
}

static SetupOutcome factor_by_sweeps(Precond *pc)
{
    const IluPrecond *state = pc->state;
    const SetupOutcome outcome = state->ops->ilu_factor(state->factors, pc->options.sweeps);
    if (!team_total(pc->a->team, outcome.singular >= 0 || outcome.last_change > SETTLED_CHANGE))
        return outcome;
    precond_note(pc, "the Chow-Patel sweeps diverged or had not settled, so the set-up fell back to exact ILU(0)");
    return factor_exactly(pc);
}

/* Collective. */
static Status check_pivots(const Precond *pc, int64_t singular, Error *err)
{
    const Distribution *d = pc->a->rows;
    const Overlapped *overlap = &((const IluPrecond *)pc->state)->overlap;
    const int64_t block_row = singular < 0 ? -1 : overlap->global ? overlap->global[singular] : global_row(d, singular);
    const int64_t row = first_client_row(d, block_row * d->block_size), size = client_block_size(d);
    if (row < 0)
        return STATUS_OK;
    if (size == 1)
        return fail(err, STATUS_PRECONDITIONER, "%s: row %" PRId64 " has a zero pivot", pc->name, row);
    if (d->origin)
        return fail(err, STATUS_PRECONDITIONER, "%s: the block that begins with row %" PRId64 " has a singular pivot",
                    pc->name, row);
    return fail(err, STATUS_PRECONDITIONER,
                "%s: block row %" PRId64 " (rows %" PRId64 " to %" PRId64 ") has a singular pivot", pc->name,
                (row - d->index_base) / size + d->index_base, row, row + size - 1);
}

/* Returns the copy's values, or the original's if there is no copy. */
static const double *refresh_copy(Backend *backend, const PatternCopy *copy, const double *original)
{
    if (!copy->matrix.values)
        return original;
    backend->ops->gather(backend, &copy->map, original, false, copy->matrix.values);
    return copy->matrix.values;
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    IluPrecond *state = pc->state;
    if (state->overlap.matrix.values)
        overlap_refresh(&state->overlap, a);
    const double *values =
        refresh_copy(a->backend, &state->subdomains, overlap_or_interior(&state->overlap, a)->values);
    refresh_copy(a->backend, &state->filled, values);
    const SetupOutcome outcome = state->variant.by_sweeps ? factor_by_sweeps(pc) : factor_exactly(pc);
    TRY(team_check(a->team, a->backend, err));
    TRY(check_pivots(pc, outcome.singular, err));
    TRY(precond_keep_range(pc, &outcome, err));
done:
    return rc;
}

static void reserve_batch(Precond *pc, int capacity)
{
    IluPrecond *state = pc->state;
    const BatchOps *ops = pc->a->backend->ops->batch;
    const Pattern *extended = &state->overlap.matrix.host;
    arena_free(&state->batch_arena);
    for (int c = 1; c < capacity && state->overlap.matrix.values; c++) {
        const int64_t n = (int64_t)extended->rows * extended->block_size;
        state->extended_r[c] = DEVICE_ARRAY(&state->batch_arena, double, n);
        state->extended_z[c] = DEVICE_ARRAY(&state->batch_arena, double, n);
    }
    if (ops->ilu_reserve && pc->options.kernels == KERNELS_NATIVE)
        ops->ilu_reserve(state->factors, capacity);
}

static void apply_batch(Precond *pc, const Batch *batch)
{
    IluPrecond *state = pc->state;
    const int extended = state->overlap.matrix.values ? batch->count : 0;
    Batch local = *batch;
    for (int c = 0; c < extended; c++) {
        overlap_extend(&state->overlap, batch->in[c], state->extended_r[c]);
        local.in[c] = state->extended_r[c];
        local.out[c] = state->extended_z[c];
    }
    if (local.count > 1 && pc->options.kernels == KERNELS_NATIVE)
        pc->a->backend->ops->batch->ilu_apply(state->factors, pc->options.relaxation, &local);
    else
        for (int c = 0; c < local.count; c++)
            state->ops->ilu_apply(state->factors, pc->options.relaxation, local.in[c], local.out[c]);
    for (int c = 0; c < extended; c++)
        overlap_restrict(&state->overlap, local.out[c], batch->out[c]);
}

static void release(Precond *pc)
{
    IluPrecond *state = pc->state;
    if (state->factors)
        state->ops->ilu_destroy(state->factors);
    arena_free(&state->arena);
}

#define VARIANT(ops, ...)                                                                                              \
    static Status analyse_##ops(Precond *pc, Error *err) { return analyse(pc, (Variant){__VA_ARGS__}, err); }          \
    const PrecondOps ops = {.flags = PC_ILU | PC_INVERTS_BLOCKS,                                                       \
                            .analyse = analyse_##ops,                                                                  \
                            .setup = setup,                                                                            \
                            .reserve_batch = reserve_batch,                                                            \
                            .apply_batch = apply_batch,                                                                \
                            .stalled = stalled,                                                                        \
                            .release = release}

VARIANT(precond_bilu0, .diagonal_only = false);
VARIANT(precond_dilu, .diagonal_only = true);
VARIANT(precond_eisenstat, .diagonal_only = true, .eisenstat = true);
VARIANT(precond_subdomain_ilu, .in_subdomains = true);
VARIANT(precond_chow_patel, .by_sweeps = true);
