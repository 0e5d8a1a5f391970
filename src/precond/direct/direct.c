/* z = inv(A) r, by sparse LU or LDL^T on the host. */
#include "src/precond/direct/direct.h"

#include "src/matrix/nodes.h"
#include "src/precond/direct/mumps.h"

#include <stdio.h>
#include <string.h>

/* Below this, about two seconds on a core, other ranks save little; and only one rank gives the same bits each time. */
static const double MIN_DISTRIBUTED_FLOPS = 3e10;

/* Nested dissection halves the flops of a large problem, and takes the time of this many for each row and entry of the
 * graph. */
static const double DISSECTION_FLOPS_PER_ROW = 2e5, DISSECTION_FLOPS_PER_ENTRY = 1.5e4;

/* After this many workspaces have proved too small, the analysis has not foreseen the pivots. */
enum { SHORTAGES_BEFORE_MATCHING = 2 };

typedef struct {
    Arena arena;
    Triplets triplets;
    Mumps *mumps;
    MumpsPlan plan;
    TripletForm analysed;
    bool is_planned;        /* the plan is final */
    int64_t listed_version; /* of the values that direct_predict has listed, or 0 */

    /* On the host. Rank 0 gathers r rank by rank, and then sorts it into the client's order. */
    double *own, *gathered, *whole;
    int *counts, *starts; /* of each rank's numbers */
    int64_t *block_rows;  /* of `gathered` */
} DirectSolver;

bool direct_is_built(void) { return true; }

static Status connect_vectors(const Matrix *a, DirectSolver *s, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = a->team;
    const int side = a->rows->block_size, own_rows = a->rows->rows;
    const int64_t rows = team->rank ? 0 : all_block_rows(a->rows);
    s->own = HOST_ARRAY(&s->arena, double, scalar_rows(a->rows));
    if (team->size > 1) {
        s->gathered = HOST_ARRAY(&s->arena, double, rows *side);
        s->whole = HOST_ARRAY(&s->arena, double, rows *side);
        s->block_rows = HOST_ARRAY(&s->arena, int64_t, team->rank ? own_rows : rows);
        s->counts = HOST_ARRAY(&s->arena, int, team->size);
        s->starts = HOST_ARRAY(&s->arena, int, team->size);
    }
    TRY(team_check(team, a->backend, err));
    if (team->size == 1)
        goto done;
    MPI_Allgather(&own_rows, 1, MPI_INT, s->counts, 1, MPI_INT, team->comm);
    for (int rank = 1; rank < team->size; rank++)
        s->starts[rank] = s->starts[rank - 1] + s->counts[rank - 1];
    for (int32_t row = 0; row < own_rows; row++)
        s->block_rows[row] = global_row(a->rows, row);
    MPI_Gatherv(team->rank ? s->block_rows : MPI_IN_PLACE, own_rows, MPI_INT64_T, s->block_rows, s->counts, s->starts,
                MPI_INT64_T, 0, team->comm);
    for (int rank = 0; rank < team->size; rank++) {
        s->counts[rank] *= side;
        s->starts[rank] *= side;
    }
done:
    return rc;
}

/* MUMPS's analysis reads values, which a child's matrix may not have yet, so it waits for the first set-up. */
static Status analyse(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    DirectSolver *s = pc->state = arena_object(a->backend, sizeof *s);
    TRY(team_check(a->team, a->backend, err));
    TRY(triplets_create(&s->arena, a, &s->triplets, err));
    TRY(connect_vectors(a, s, err));
done:
    return rc;
}

static Status analyse_with(DirectSolver *s, MumpsPlan plan, Error *err)
{
    mumps_destroy(&s->mumps);
    s->plan = plan;
    s->analysed = s->triplets.form;
    return mumps_analyse(&s->triplets, plan, &s->mumps, err);
}

/* Minimum degree on one rank is quick, and tells what else would pay. */
static Status list_and_analyse(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    DirectSolver *s = pc->state;
    if (!s->listed_version || s->listed_version != pc->a->version)
        TRY(triplets_update(&s->arena, &s->triplets, err));
    s->listed_version = 0;
    if (!s->triplets.n || (s->mumps && same_form(&s->analysed, &s->triplets.form)))
        goto done;
    s->is_planned = false;
    MumpsPlan plan = {.node_size = 1};
    if (s->triplets.form.symmetric && !s->triplets.form.zero_diagonals) {
        TRY(find_node_size(pc->a, &plan.node_size, err));
        plan.node_size *= client_block_size(pc->a->rows);
    }
    TRY(analyse_with(s, plan, err));
done:
    return rc;
}

/* The flops that nested dissection is expected to save, less its own cost. */
static double gain_of_dissection(const DirectSolver *s)
{
    const double size = s->plan.node_size;
    return mumps_cost(s->mumps).flops / 2 - DISSECTION_FLOPS_PER_ROW * s->triplets.n / size -
           DISSECTION_FLOPS_PER_ENTRY * (double)s->triplets.form.count / (size * size);
}

Status direct_predict(Precond *pc, DirectCost *cost, Error *err)
{
    Status rc = STATUS_OK;
    DirectSolver *s = pc->state;
    *cost = (DirectCost){0};
    TRY(list_and_analyse(pc, err));
    s->listed_version = pc->a->version;
    if (s->mumps)
        *cost = mumps_cost(s->mumps);
    if (s->mumps && !s->is_planned)
        cost->flops -= fmax(0, gain_of_dissection(s));
done:
    return rc;
}

static Status finish_plan(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    DirectSolver *s = pc->state;
    const DirectRanks ranks = pc->options.direct_ranks;
    const double flops = mumps_cost(s->mumps).flops;
    MumpsPlan plan = {.dissects = gain_of_dissection(s) > 0, .node_size = s->plan.node_size};
    plan.distributed = pc->a->team->size > 1 &&
                       (ranks == DIRECT_RANKS_AUTO ? flops >= MIN_DISTRIBUTED_FLOPS : ranks == DIRECT_RANKS_ALL);
    if (plan.dissects || plan.distributed)
        TRY(analyse_with(s, plan, err));
    if (plan.dissects && mumps_cost(s->mumps).flops > 2 * flops) {
        plan.dissects = false;
        TRY(analyse_with(s, plan, err));
    }
    s->is_planned = true;
done:
    return rc;
}

static Status factor(DirectSolver *s, Error *err)
{
    Status rc = STATUS_OK;
    bool is_short = true;
    for (int shortages = 0; is_short; shortages++) {
        if (shortages == SHORTAGES_BEFORE_MATCHING)
            TRY(analyse_with(s, (MumpsPlan){s->plan.distributed, s->plan.dissects, .matches = true, .node_size = 1},
                             err));
        TRY(mumps_factor(s->mumps, &is_short, err));
    }
done:
    return rc;
}

static Status setup(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    DirectSolver *s = pc->state;
    TRY(list_and_analyse(pc, err));
    if (!s->mumps)
        goto done;
    if (!s->is_planned)
        TRY(finish_plan(pc, err));
    TRY(factor(s, err));
    TRY(team_check(pc->a->team, pc->a->backend, err));
    pc->bytes = sizeof(double) * mumps_cost(s->mumps).factor_entries / pc->a->team->size;
    pc->null_pivots = mumps_null_pivots(s->mumps);
    if (pc->null_pivots == s->triplets.n)
        TRY(fail(err, STATUS_PRECONDITIONER, "direct: every pivot is zero, from row %d on", pc->a->rows->index_base));
    if (pc->null_pivots) {
        char note[96];
        snprintf(note, sizeof note, "direct found the matrix singular to within rounding, with %d null pivot%s",
                 pc->null_pivots, pc->null_pivots > 1 ? "s" : "");
        precond_note(pc, note);
    }
    if (pc->fp32)
        precond_note(pc, "direct keeps its factors in fp64");
done:
    return rc;
}

static void solve_on_several_ranks(const Matrix *a, DirectSolver *s)
{
    const int side = a->rows->block_size, count = s->counts[a->team->rank];
    const int64_t rows = a->team->rank ? 0 : all_block_rows(a->rows);
    MPI_Gatherv(s->own, count, MPI_DOUBLE, s->gathered, s->counts, s->starts, MPI_DOUBLE, 0, a->team->comm);
    for (int64_t k = 0; k < rows; k++)
        memcpy(s->whole + s->block_rows[k] * side, s->gathered + k * side, side * sizeof(double));
    mumps_solve(s->mumps, s->whole);
    for (int64_t k = 0; k < rows; k++)
        memcpy(s->gathered + k * side, s->whole + s->block_rows[k] * side, side * sizeof(double));
    MPI_Scatterv(s->gathered, s->counts, s->starts, MPI_DOUBLE, s->own, count, MPI_DOUBLE, 0, a->team->comm);
}

static void apply(Precond *pc, const double *r, double *z)
{
    DirectSolver *s = pc->state;
    Backend *backend = pc->a->backend;
    const size_t bytes = (size_t)scalar_rows(pc->a->rows) * sizeof *r;
    if (!s->mumps)
        return;
    backend->ops->copy(backend, s->own, r, bytes);
    backend->ops->wait(backend);
    if (pc->a->team->size == 1)
        mumps_solve(s->mumps, s->own);
    else
        solve_on_several_ranks(pc->a, s);
    backend->ops->copy(backend, z, s->own, bytes);
    backend->ops->wait(backend);
}

static void release(Precond *pc)
{
    DirectSolver *s = pc->state;
    mumps_destroy(&s->mumps);
    arena_free(&s->arena);
}

const PrecondOps precond_direct = {.flags = PC_SYNCHRONISES | PC_INVERTS_BLOCKS | PC_NO_SHIFT,
                                   .analyse = analyse,
                                   .setup = setup,
                                   .apply = apply,
                                   .release = release};
