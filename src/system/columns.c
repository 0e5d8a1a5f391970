#include "src/system/columns.h"

#include "kernels/meter.h"
#include "src/system/auto_solve.h"

#include <math.h>
#include <stdlib.h>

/* With batch=auto, the entries that a matrix needs on each rank: to repay the turns of a batch at all, and to repay
 * them by the SpMM alone, although a GPU then launches each kernel by itself. */
static const double MIN_ENTRIES = 2e4, MIN_ENTRIES_FOR_SPMM_ALONE = 5e6;

/* A batch's further workspaces take at most this share of the memory that is left. */
static const double MAX_MEMORY_SHARE = 0.5;

typedef struct {
    Solve *solve;
    int first, count;
    Workspace spaces[MAX_BATCH - 1]; /* the first column has the system's */
    bool is_solved[MAX_BATCH];
} ColumnBatch;

/* Of the current choice. */
static bool batch_pays(const Solve *solve)
{
    const Matrix *a = solve->state->a;
    const Precond *pc = solve->state->pc;
    if (solve->asked.batch != BATCH_AUTO)
        return true;
    if (is_factorisation(pc->options.kind) || pc->eisenstat)
        return false;
    const double entries = (double)pc->a->local.blocks * a->rows->block_size * a->rows->block_size;
    const double least = pc->ops->apply_batch ? MIN_ENTRIES : a->matrix_free ? INFINITY : MIN_ENTRIES_FOR_SPMM_ALONE;
    return team_max(a->team, entries) >= least;
}

static int affordable_columns(const Solve *solve)
{
    const Matrix *a = solve->state->a;
    const Workspace *space = solve->space;
    const double bytes = (double)solve->workspace_size.vectors * (double)space->stride * sizeof(double);
    const double left = MAX_MEMORY_SHARE * (double)meter_left(a->backend->is_gpu ? MEMORY_GPU : MEMORY_HOST);
    return 1 + (int)team_min(a->team, fmin(left / fmax(bytes, 1), MAX_BATCH - 1));
}

static void release(ColumnBatch *batch)
{
    for (int k = 0; k < batch->count - 1; k++) {
        arena_free(&batch->spaces[k].arena);
        batch->spaces[k] = (Workspace){0};
    }
    precond_reserve_batch(batch->solve->state->pc, 0);
}

static Status reserve(ColumnBatch *batch, Error *err)
{
    Status rc = STATUS_OK;
    const Solve *solve = batch->solve;
    const Matrix *a = solve->state->a;
    precond_reserve_batch(solve->state->pc, batch->count);
    TRY(team_check(a->team, a->backend, err));
    for (int k = 0; k < batch->count - 1; k++)
        TRY(workspace_reserve(&batch->spaces[k], a->rows, a->backend, solve->workspace_size, err));
done:
    return rc;
}

static Status solve_member(void *context, Lockstep *lockstep, int member, Error *err)
{
    ColumnBatch *batch = context;
    Solve own = *batch->solve;
    own.lockstep = lockstep;
    own.space = member ? &batch->spaces[member - 1] : own.space;
    const Status rc = solve_with_fallbacks(&own, batch->first + member, err);
    batch->is_solved[member] = rc == STATUS_OK && !own.must_go_alone;
    return rc;
}

static void forget_result(ColumnResult *result)
{
    free(result->history);
    meter_give_back(MEMORY_HOST, result->history_bytes);
    *result = (ColumnResult){0};
}

static Status run_batch(ColumnBatch *batch, Error *err)
{
    const Solve *solve = batch->solve;
    const Status rc = lockstep_run(solve->state->a, solve->state->pc, batch->count, solve_member, batch, err);
    for (int k = 0; k < batch->count; k++)
        if (!batch->is_solved[k])
            forget_result(&solve->report->columns[batch->first + k]);
    return rc;
}

/* The size of batches that are as even as can be. */
static int even_size(int columns, int limit)
{
    const int batches = (columns + limit - 1) / limit;
    return (columns + batches - 1) / batches;
}

/* Solves what it can of the next columns, and sets batch->count. Lowers `*limit` for those to come where memory is
 * short, or where most columns need another solver. */
static Status try_batch(ColumnBatch *batch, int *limit, Error *err)
{
    Status rc = STATUS_OK;
    Solve *solve = batch->solve;
    bool is_settled;
    TRY(auto_prepare_settled_choice(solve, batch->first, &is_settled, err));
    if (!is_settled)
        return STATUS_OK;
    const int affordable = batch_pays(solve) ? affordable_columns(solve) : 1;
    *limit = affordable < *limit ? affordable : *limit;
    while ((batch->count = even_size(solve->request->columns - batch->first, *limit)) > 1) {
        const bool fits = (rc = reserve(batch, err)) == STATUS_OK;
        if (fits)
            rc = run_batch(batch, err);
        release(batch);
        if (rc == STATUS_NO_MEMORY)
            *limit = (batch->count + 1) / 2;
        if (fits || rc != STATUS_NO_MEMORY)
            break;
    }
    int solved = 0;
    for (int k = 0; k < batch->count; k++)
        solved += batch->is_solved[k];
    if (rc == STATUS_OK && 2 * solved < batch->count)
        *limit = 1;
    return rc == STATUS_NO_MEMORY ? STATUS_OK : rc;
done:
    return rc;
}

Status solve_columns(Solve *solve, Error *err)
{
    Status rc = STATUS_OK;
    const Options *asked = &solve->asked;
    const int columns = solve->request->columns;
    int limit = asked->batch == BATCH_AUTO ? MAX_BATCH : asked->batch;
    if (asked->view || asked->solver.pc.kernels == KERNELS_VENDOR)
        limit = 1;
    for (int first = 0; first < columns;) {
        ColumnBatch batch = {.solve = solve, .first = first, .count = 1};
        if (limit > 1 && columns - first > 1)
            TRY(try_batch(&batch, &limit, err));
        for (int k = 0; k < batch.count; k++)
            if (!batch.is_solved[k])
                TRY(solve_with_fallbacks(solve, first + k, err));
        first += batch.count;
    }
done:
    return rc;
}
