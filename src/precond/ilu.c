/* The ILU family, on each rank's square part: couplings between ranks are left out. */
#include "src/precond/precond.h"
#include "src/precond/subdomains.h"

#include <inttypes.h>

typedef struct {
    Arena arena;
    const SparseOps *ops;
    Ilu *factors;
    Subdomains subdomains;
} State;

/* Sweeps count as settled if the last one moved no pivot by more than this share. */
static const double SETTLED_CHANGE = 0.5;

static bool changes_only_pivots(const Precond *pc) { return pc->ops == &precond_dilu || pc->ops == &precond_eisenstat; }

static Status check_vendor_options(const Precond *pc, Error *err)
{
    if (pc->options.kernels != KERNELS_VENDOR)
        return STATUS_OK;
    if (changes_only_pivots(pc) || pc->ops == &precond_chow_patel)
        return fail(err, STATUS_BAD_INPUT, "kernels=vendor has no pc=%s", pc->name);
    if (pc->fp32)
        return fail(err, STATUS_BAD_INPUT, "kernels=vendor has no pc.precision=fp32");
    return STATUS_OK;
}

static Status analyse(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    const LocalMatrix *factored = &a->local.interior;
    TRY(check_vendor_options(pc, err));
    State *state = pc->state = arena_object(a->backend, sizeof *state);
    TRY(team_check(a->team, a->backend, err));
    state->ops = sparse_ops(a->backend, pc->options.kernels);
    if (pc->ops == &precond_subdomain_ilu) {
        TRY(subdomains_create(a, pc->options.subdomain_rows, &state->arena, &state->subdomains, err));
        factored = &state->subdomains.matrix;
    }
    pc->splits =
        pc->ops == &precond_eisenstat && a->team->size == 1 && !pc->fp32 && a->rows->block_size <= LARGEST_SPLIT_BLOCK;
    const IluSettings settings = {.diagonal_only = changes_only_pivots(pc),
                                  .split = pc->splits,
                                  .fp32 = pc->fp32,
                                  .schedule = pc->options.schedule,
                                  .patience = pc->options.patience};
    state->factors = state->ops->ilu_create(a->backend, factored, &settings);
    const double blocks = factored->host.row_start[factored->host.rows], n = factored->host.block_size;
    pc->bytes = blocks * n * n * stored_number_size(pc) + (blocks - factored->host.rows) * sizeof(int32_t);
done:
    return rc;
}

static bool stalled(Precond *pc)
{
    const State *state = pc->state;
    return state->ops->ilu_stalled && state->ops->ilu_stalled(state->factors);
}

static SetupOutcome factor_exactly(Precond *pc)
{
    const State *state = pc->state;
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
    const State *state = pc->state;
    const SetupOutcome outcome = state->ops->ilu_factor(state->factors, pc->options.sweeps);
    if (!team_total(pc->a->team, outcome.singular >= 0 || outcome.last_change > SETTLED_CHANGE))
        return outcome;
    precond_note(pc, "the Chow-Patel sweeps diverged or had not settled, so the set-up fell back to exact ILU(0)");
    return factor_exactly(pc);
}

static Status check_pivots(const Precond *pc, int64_t singular, Error *err)
{
    const Distribution *d = pc->a->rows;
    if (singular < 0)
        return STATUS_OK;
    const int64_t row = client_row(d, singular * d->block_size);
    if (client_block_size(d) == 1)
        return fail(err, STATUS_PRECONDITIONER, "%s: row %" PRId64 " has a zero pivot", pc->name, row);
    return fail(err, STATUS_PRECONDITIONER,
                "%s: block row %" PRId64 " (rows %" PRId64 " to %" PRId64 ") has a singular pivot", pc->name,
                d->global[singular] + d->index_base, row, row + client_block_size(d) - 1);
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    const Subdomains *subdomains = &((State *)pc->state)->subdomains;
    if (subdomains->matrix.values)
        a->backend->ops->gather(a->backend, &subdomains->map, a->local.interior.values, false,
                                subdomains->matrix.values);
    const SetupOutcome outcome = pc->ops == &precond_chow_patel ? factor_by_sweeps(pc) : factor_exactly(pc);
    TRY(team_check(a->team, a->backend, err));
    TRY(team_agree(a->team, check_pivots(pc, outcome.singular, err), err));
    TRY(precond_keep_range(pc, &outcome, err));
done:
    return rc;
}

static void apply(Precond *pc, const double *r, double *z)
{
    const State *state = pc->state;
    state->ops->ilu_apply(state->factors, pc->options.relaxation, r, z);
}

static void left(Precond *pc, const double *r, double *out)
{
    const State *state = pc->state;
    state->ops->ilu_left(state->factors, r, out);
}

static void split(Precond *pc, const double *v, double *t, double *w)
{
    const State *state = pc->state;
    state->ops->ilu_split(state->factors, v, t, w);
}

static void release(Precond *pc)
{
    State *state = pc->state;
    if (state->factors)
        state->ops->ilu_destroy(state->factors);
    arena_free(&state->arena);
}

const PrecondOps precond_bilu0 = {analyse, setup, apply, stalled, release, NULL, NULL};
const PrecondOps precond_dilu = {analyse, setup, apply, stalled, release, NULL, NULL};
const PrecondOps precond_eisenstat = {analyse, setup, apply, stalled, release, left, split};
const PrecondOps precond_subdomain_ilu = {analyse, setup, apply, stalled, release, NULL, NULL};
const PrecondOps precond_chow_patel = {analyse, setup, apply, stalled, release, NULL, NULL};
