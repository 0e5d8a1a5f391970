#include "src/precond/cpr_weights.h"

#include "kernels/arithmetic.h"

#include <inttypes.h>

static Status widen(const Distribution *d, const MatrixValues *given, double *at_home, Error *err)
{
    for (int64_t row = 0; row < home_rows(d) * d->block_size; row++) {
        at_home[row] = number_at(given->data, given->type == VALUES_FP32, row);
        if (!isfinite(at_home[row]))
            return fail(err, STATUS_NOT_FINITE, "CPR's weight is not finite (NaN or infinity) in row %" PRId64,
                        d->home[d->team->rank] * d->block_size + row + d->index_base);
    }
    return STATUS_OK;
}

static Status import(const Distribution *d, const MatrixValues *given, CprWeights *weights, Error *err)
{
    Status rc = STATUS_OK;
    double *at_home = HOST_ARRAY(&weights->arena, double, home_rows(d) * d->block_size);
    weights->values = DEVICE_ARRAY(&weights->arena, double, scalar_rows(d));
    TRY(team_check(d->team, d->arena.backend, err));
    TRY(team_agree(d->team, widen(d, given, at_home, err), err));
    TRY(vector_import(d, at_home, weights->values, err));
    TRY(team_check(d->team, d->arena.backend, err));
    arena_drop(&weights->arena, at_home);
done:
    return rc;
}

Status cpr_weights_set(const Distribution *rows, const MatrixValues *given, CprWeights *weights, Error *err)
{
    CprWeights fresh = {.arena = arena_on(rows->arena.backend)};
    const Status rc = given ? import(rows, given, &fresh, err) : STATUS_OK;
    arena_free(rc == STATUS_OK ? &weights->arena : &fresh.arena);
    if (rc == STATUS_OK)
        *weights = fresh;
    return rc;
}
