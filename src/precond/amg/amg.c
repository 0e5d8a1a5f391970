/* One multigrid cycle. In a block matrix each unknown is taken by itself, without its couplings to the others. */
#include "src/precond/amg/condensed.h"

#include <inttypes.h>

enum { SWEEPS = 1 };

static Status analyse(Precond *pc, Error *err)
{
    Condensed *condensed = NULL;
    const Status rc = condensed_create(pc->a, &(Condensing){0}, 0, &condensed, err);
    pc->state = condensed;
    return rc;
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Distribution *rows = pc->a->rows;
    Condensed *condensed = pc->state;
    int32_t zero;
    TRY(condensed_update(condensed, &zero, err));
    if (zero >= 0)
        rc = fail(err, STATUS_PRECONDITIONER, "amg: the %sdiagonal entry of row %" PRId64 " is zero or missing",
                  rows->parts == 2 ? "real part of the " : "", client_row(rows, zero));
    TRY(team_agree(rows->team, rc, err));
    TRY(hierarchy_setup(pc, &condensed->a, condensed->names, SWEEPS, &condensed->hierarchy, err));
done:
    return rc;
}

static void apply(Precond *pc, const double *r, double *z)
{
    hierarchy_cycle(((Condensed *)pc->state)->hierarchy, r, z);
}

static void release(Precond *pc)
{
    Condensed *condensed = pc->state;
    condensed_destroy(&condensed);
}

const PrecondOps precond_amg = {.analyse = analyse, .setup = setup, .apply = apply, .release = release};
