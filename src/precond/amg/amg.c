/* One multigrid cycle. In a block matrix each unknown is taken by itself, without its couplings to the others. */
#include "src/precond/amg/condensed.h"

#include <inttypes.h>

typedef struct {
    Arena arena;
    Condensed condensed;
} State;

static Status analyse(Precond *pc, Error *err)
{
    State *state = pc->state = arena_object(pc->a->backend, sizeof *state);
    const Status rc = team_check(pc->a->team, pc->a->backend, err);
    return rc == STATUS_OK ? condensed_create(&state->arena, pc->a, NULL, NULL, &state->condensed, err) : rc;
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *rows = pc->a->rows;
    Condensed *condensed = &((State *)pc->state)->condensed;
    int32_t zero;
    TRY(condensed_update(condensed, &zero, err));
    if (zero >= 0)
        rc = fail(err, STATUS_PRECONDITIONER, "amg: the %sdiagonal entry of row %" PRId64 " is zero or missing",
                  rows->parts == 2 ? "real part of the " : "", client_row(rows, zero));
    TRY(team_agree(rows->team, rc, err));
    TRY(hierarchy_setup(pc, &condensed->a, condensed->names, &condensed->hierarchy, err));
done:
    return rc;
}

static void apply(Precond *pc, const double *r, double *z)
{
    hierarchy_cycle(((State *)pc->state)->condensed.hierarchy, r, z);
}

static void release(Precond *pc)
{
    State *state = pc->state;
    hierarchy_destroy(&state->condensed.hierarchy);
    arena_free(&state->arena);
}

const PrecondOps precond_amg = {.analyse = analyse, .setup = setup, .apply = apply, .release = release};
