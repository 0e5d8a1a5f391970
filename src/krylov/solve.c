/* One solve request: the preconditioner, kept or built, and then each right-hand side. */
#include "src/base/clock.h"
#include "src/krylov/driver.h"
#include "src/krylov/null_check.h"
#include "src/krylov/resident.h"

#include <inttypes.h>
#include <stdlib.h>

#define METHOD_ENTRY(name, method) {name, &(method)},

/* In the order of METHOD_CHOICES, so the first is what `auto` means. */
static const struct {
    const char *name;
    const Method *method;
} methods[] = {{"bicgstab", &method_bicgstab}, METHODS(METHOD_ENTRY)};

#define PRECOND_OPS(name, ops) &(ops),

/* In the order of PRECOND_CHOICES. */
static const PrecondOps *const preconditioners[] = {NULL, PRECONDITIONERS(PRECOND_OPS)};

/* Exact elimination of a singular matrix ends in a pivot that is zero, or all rounding error. This share of the
 * diagonal lies well above that, and below most of the spectrum. */
static const double SINGULAR_SHIFT = 1e-9;

typedef struct {
    System *system;
    const System *source; /* of the preconditioner */
    Side *side;
    Options options;
    int null_slot;
    const SolveRequest *request;
    SolveReport *report;
} Solve;

static Status check_source(const Distribution *own, const Distribution *other, Error *err)
{
    const int64_t rows = own->home[own->team->size] * client_block_size(own);
    const int64_t other_rows = other->home[other->team->size] * client_block_size(other);
    if (own->parts != other->parts)
        return fail(err, STATUS_BAD_INPUT,
                    "the system and its preconditioner's matrix must both be real, or both complex");
    if (rows != other_rows || own->block_size != other->block_size)
        return fail(err, STATUS_BAD_INPUT,
                    "the preconditioner's matrix has %" PRId64 " rows in blocks of %d, but the system has %" PRId64
                    " rows in blocks of %d",
                    other_rows, client_block_size(other), rows, client_block_size(own));
    if (own->team != other->team)
        return fail(err, STATUS_BAD_INPUT,
                    "the preconditioner's matrix is on %d ranks and the system on %d; create both with the same "
                    "option ranks=N",
                    other->team->size, own->team->size);
    return STATUS_OK;
}

static bool needs_shift(const Solve *solve)
{
    const PrecondOps *ops = preconditioners[solve->options.pc.kind];
    return (solve->system->null_spaces[0] || solve->system->null_spaces[1]) && ops != &precond_none &&
           ops != &precond_jacobi;
}

static Status copy_source(const Solve *solve, Error *err)
{
    Side *side = solve->side;
    Backend *backend = side->a->backend;
    const Distribution *rows = solve->system->rows;
    const int64_t version = side->source ? side->source->version : 0;
    const Status rc =
        matrix_mirror(solve->source->plain.a, backend, rows, solve->options.transpose, &side->source, err);
    if (rc == STATUS_OK && side->shifted && side->source->version != version)
        backend->ops->scale_diagonal(backend, &side->source->local.interior, rows->parts, 1 + SINGULAR_SHIFT);
    return rc;
}

static Status build_preconditioner(Solve *solve, Error *err)
{
    Status rc = STATUS_OK;
    Side *side = solve->side;
    SolveReport *report = solve->report;
    const double start = clock_seconds();
    side->built_version = 0;
    if (solve->source != solve->system || side->shifted)
        TRY(copy_source(solve, err));
    if (!side->pc) {
        TRY(precond_create(side->source ? side->source : side->a, &solve->options.pc, &side->pc, err));
        solve->system->analyses++;
        report->analysis_seconds = clock_seconds() - start;
    }
    TRY(precond_setup(side->pc, err));
    side->built_version = solve->source->plain.a->version;
    side->fresh_iterations = side->last_iterations = 0;
    report->pc_reused = report->pc_stale = false;
done:
    /* After a singular pivot the analysis is still good. */
    if (rc != STATUS_OK && rc != STATUS_PRECONDITIONER)
        precond_destroy(&side->pc);
    report->setup_seconds += clock_seconds() - start;
    return rc;
}

static Status ready_preconditioner(Solve *solve, Error *err)
{
    Side *side = solve->side;
    const bool other_source = side->source_id != solve->source->id || side->shifted != needs_shift(solve);
    if (other_source || (side->pc && !precond_matches(side->pc, &solve->options.pc)))
        precond_destroy(&side->pc);
    if (other_source)
        matrix_destroy(&side->source);
    side->source_id = solve->source->id;
    side->shifted = needs_shift(solve);

    const bool stale = side->built_version != solve->source->plain.a->version;
    const bool grown = 2 * side->last_iterations > 3 * side->fresh_iterations + 2;
    const PrecondUpdate update = solve->options.update;
    if (!side->pc || !side->built_version || (stale && (update == UPDATE_REBUILD || (update == UPDATE_AUTO && grown))))
        return build_preconditioner(solve, err);
    solve->report->pc_reused = true;
    solve->report->pc_stale = stale;
    return STATUS_OK;
}

static Status solve_column(Solve *solve, int column, Error *err)
{
    Status rc = STATUS_OK;
    Side *side = solve->side;
    Workspace *space = &solve->system->space;
    const Method *method = methods[solve->options.method].method;
    Krylov k = {.a = side->a,
                .wells = solve->system->wells,
                .null_slot = solve->null_slot,
                .pc = side->pc,
                .backend = side->a->backend,
                .options = &solve->options,
                .request = solve->request,
                .report = solve->report,
                .space = space,
                .n = scalar_rows(side->a->rows),
                .is_complex = side->a->rows->parts == 2,
                .b = space->vectors,
                .x = space->vectors + space->stride,
                .r = space->vectors + 2 * space->stride,
                .column = column,
                .result = &solve->report->columns[column],
                .limit = solve->options.max_iter};
    if (side->null_version != solve->system->version)
        TRY(null_check(&k, solve->system->null_spaces, &side->null, err));
    side->null_version = solve->system->version;
    k.null = side->null;
    TRY(driver_begin(&k, err));

    /* A preconditioner that the daemon chose to keep must never cost the answer. */
    const int64_t trial = 2 * side->fresh_iterations + 5;
    const bool on_trial = solve->report->pc_stale && solve->options.update == UPDATE_AUTO;
    if (on_trial && trial < k.limit)
        k.limit = trial;
    TRY(driver_iterate(&k, method, err));
    int64_t earlier = 0;
    if (on_trial && k.result->reason != REASON_CONVERGED && k.result->reason != REASON_INCONSISTENT) {
        earlier = k.result->iterations;
        report_note(solve->report, "the kept preconditioner was rebuilt after %" PRId64 " iterations", earlier);
        TRY(build_preconditioner(solve, err));
        k.limit = solve->options.max_iter;
        TRY(driver_iterate(&k, method, err));
    }
    side->last_iterations = k.result->iterations - earlier;
    if (!solve->report->pc_stale && side->last_iterations > side->fresh_iterations)
        side->fresh_iterations = side->last_iterations;
    double *x = solve->request->x;
    TRY(vector_export(side->a->rows, k.x, x ? x + column * solve->request->stride : NULL, err));
done:
    return rc;
}

static void describe(const Solve *solve)
{
    const System *system = solve->system;
    const Matrix *a = solve->side->a;
    SolveReport *report = solve->report;
    report->method = methods[solve->options.method].name;
    report->pc = solve->side->pc->name;
    report->device = a->backend->is_gpu ? "gpu" : "cpu";
    report->kernels = solve->options.pc.kernels == KERNELS_VENDOR ? "vendor" : "native";
    report->ranks = a->team->size;
    report->analyses = system->analyses;
    report->device_bytes = (int64_t)team_max(a->team, (double)a->backend->peak_bytes);
    report->halo_rows = (int64_t)team_max(a->team, a->halo.ghosts) * client_block_size(a->rows);
    report->halo_neighbours = (int64_t)team_max(a->team, halo_neighbours(&a->halo));
    report_note(report, "%s", solve->side->pc->note);
    if (solve->side->shifted)
        report_note(report,
                    "the matrix is singular, so the preconditioner is built from a copy whose diagonal is larger by %g "
                    "of itself",
                    SINGULAR_SHIFT);
    const char *fallback = platform_fallback(system->platform);
    if (fallback && system->options.device == DEVICE_AUTO)
        report_note(report, "device=auto fell back to the CPU, because %s", fallback);
}

static Status reserve_workspace(Solve *solve, Error *err)
{
    Needs needs = methods[solve->options.method].method->needs(&solve->options);
    solve->null_slot = FIRST_SCALAR + needs.scalars;
    for (int side = 0; side < 2; side++)
        needs.scalars += solve->system->null_spaces[side] ? 1 + solve->system->null_spaces[side]->basis.count : 0;
    return workspace_reserve(&solve->system->space, solve->side->a, needs, err);
}

Status system_solve(System *system, const SolveRequest *request, SolveReport *report, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = system->rows->team;
    Backend *backend = system->plain.a->backend;
    Solve solve = {.system = system,
                   .source = request->preconditioner_source ? request->preconditioner_source : system,
                   .request = request,
                   .report = report};
    *report = (SolveReport){0};
    backend->peak_bytes = backend->bytes_in_use;
    TRY(options_for_solve(&system->options, request->options, &solve.options, err));
    TRY(check_source(system->rows, solve.source->rows, err));
    TRY(team_agree(team, NEW_ARRAY(report->columns, request->columns, err), err));
    report->column_count = request->columns;

    const double start = clock_seconds();
    TRY(system_side(system, &solve.options, &solve.side, err));
    TRY(reserve_workspace(&solve, err));
    report->setup_seconds = clock_seconds() - start;
    TRY(ready_preconditioner(&solve, err));
    for (int column = 0; column < request->columns; column++)
        TRY(solve_column(&solve, column, err));
    report->solve_seconds = clock_seconds() - start - report->setup_seconds;
    describe(&solve);
done:
    return rc;
}
