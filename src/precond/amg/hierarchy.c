/* AMG set-up: builds the levels, refreshes them for new values, and rebuilds them when the coarsening is outdated. */
#include "src/precond/amg/hierarchy.h"

#include "src/precond/amg/level.h"

#include <math.h>

enum { MAX_LEVELS = 30 };

/* Coarsening stops if coarse rows / fine rows > MAX_KEPT, or the operator complexity > MAX_COMPLEXITY. Neither happens
 * to a matrix from a mesh. */
static const double MAX_KEPT = 0.9, MAX_COMPLEXITY = 8;

/* The Chebyshev interval is [this, 1]. With a lower bound below 1/3, the smoother would amplify some eigenvalues in the
 * disc |z - 1/2| <= 1/2, where those of a convection problem lie. */
static const double MIN_SMOOTHED_EIGENVALUE = 1.0 / 3;

/* Aggressive coarsening leaves lower eigenvalues to the smoother. A single sweep amplifies none in that disc. */
static const double MIN_SMOOTHED_IF_AGGRESSIVE = 0.2;

static void choose_smoother_weights(Hierarchy *h)
{
    const int sweeps = h->options.sweeps;
    const bool reaches_lower = sweeps == 1 && h->finest->coarser && h->finest->coarser->coarsening.is_aggressive;
    const double lowest = reaches_lower ? MIN_SMOOTHED_IF_AGGRESSIVE : MIN_SMOOTHED_EIGENVALUE;
    for (int s = 0; s < sweeps; s++)
        h->weights[s] = 2 / (1 + lowest + (1 - lowest) * cos(M_PI * (s + 0.5) / sweeps));
}

static bool allows_coarse_solve(const Level *level)
{
    return level->rows <= MAX_COARSE_ROWS && level->rank_stride >= level->a.columns.team->size;
}

static bool is_coarse_enough(const Hierarchy *h)
{
    return h->has_coarse_child ? h->coarsest->rows <= h->options.coarse_rows : allows_coarse_solve(h->coarsest);
}

static void drop_coarsest(Hierarchy *h)
{
    Level *level = h->coarsest;
    h->coarsest = level->finer;
    if (level->finer)
        level->finer->coarser = NULL;
    level_solver_destroy(level->solver);
    arena_free(&level->arena);
}

static Status append_level(Hierarchy *h, const Team *team, Error *err)
{
    Level *level = arena_object(h->arena.backend, sizeof *level);
    if (level) {
        level->finer = h->coarsest;
        *(h->coarsest ? &h->coarsest->coarser : &h->finest) = level;
        h->coarsest = level;
    }
    return team_check(team, h->arena.backend, err);
}

static AmgFigures figures_of(const Hierarchy *h)
{
    AmgFigures figures = {.pressure_index = -1};
    for (const Level *level = h->finest; level; level = level->coarser) {
        figures.levels++;
        figures.operator_complexity += level->finer ? (double)level->nnz / (double)h->finest->nnz : 1;
    }
    return figures;
}

/* `*added` says whether the new level was worth keeping. */
static Status coarsen(Hierarchy *h, const int64_t *random_seeds, bool *added, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(h->arena.backend);
    const Level *finer = h->coarsest;
    const int64_t *natural, *offsets;
    TRY(append_level(h, finer->a.columns.team, err));
    Level *level = h->coarsest;
    TRY(coarsening_create(level, &h->options, random_seeds, &scratch, &natural, &offsets, err));
    *added = level->rows > 0 && (level->coarsening.keep_all || (double)level->rows <= MAX_KEPT * (double)finer->rows);
    if (*added) {
        TRY(prolongation_create(level, &h->options, natural, offsets, err));
        arena_free(&scratch);
        TRY(galerkin_create(level, err));
        *added = figures_of(h).operator_complexity <= MAX_COMPLEXITY;
    }
    if (!*added)
        drop_coarsest(h);
done:
    arena_free(&scratch);
    return rc;
}

static Status add_children(Precond *pc, Hierarchy *h, Error *err)
{
    Status rc = STATUS_OK;
    for (Level *level = h->finest; level; level = level->coarser)
        if (!level->coarser && h->has_coarse_child)
            TRY(level_solver_create(pc, SLOT_AMG_COARSE, &level->a, &level->solver, err));
        else if (precond_names_child(pc, SLOT_AMG_SMOOTHER) && !allows_coarse_solve(level))
            TRY(level_solver_create(pc, SLOT_AMG_SMOOTHER, &level->a, &level->solver, err));
done:
    return rc;
}

static Status build(Precond *pc, const DistCsr *a, const int64_t *random_seeds, AmgDefaults defaults, Hierarchy **out,
                    Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = a->columns.team;
    Hierarchy *h = *out = arena_object(pc->a->backend, sizeof *h);
    TRY(team_check(team, pc->a->backend, err));
    h->options = pc->options.amg;
    if (h->options.sweeps == AMG_AUTO)
        h->options.sweeps = defaults.sweeps;
    if (h->options.coarsening == AMG_COARSENING_AUTO && !defaults.allows_aggressive)
        h->options.coarsening = AMG_COARSENING_STANDARD;
    h->has_coarse_child = precond_names_child(pc, SLOT_AMG_COARSE) || h->options.coarse_rows > MAX_COARSE_ROWS;
    TRY(append_level(h, team, err));
    h->finest->a = *a;
    h->finest->rows = a->columns.offsets[team->size];
    h->finest->nnz = team_total(team, a->m.nnz);
    h->finest->rank_stride = 1;
    for (bool added = true; added && !is_coarse_enough(h) && figures_of(h).levels < MAX_LEVELS;)
        TRY(coarsen(h, h->coarsest == h->finest ? random_seeds : NULL, &added, err));
    choose_smoother_weights(h);
    TRY(add_children(pc, h, err));
    for (Level *level = h->finest; level; level = level->coarser)
        cycle_create(level, h->options.sweeps, pc->options.precision != PRECISION_FP64);
    if (!h->has_coarse_child && allows_coarse_solve(h->coarsest) && h->coarsest->a.m.rows)
        h->coarse_solver = coarse_solver_create(h->coarsest);
    TRY(team_check(team, pc->a->backend, err));
done:
    return rc;
}

static Status drop_if_outdated(Precond *pc, Hierarchy **hierarchy, Error *err)
{
    Level *second = (*hierarchy)->finest->coarser;
    const AmgStructure policy = pc->options.amg.structure;
    bool outdated = false;
    const Status rc =
        policy == AMG_STRUCTURE_AUTO && second ? coarsening_is_outdated(second, &outdated, err) : STATUS_OK;
    if (outdated)
        precond_note(pc, "the strong couplings have moved, so the multigrid levels were chosen again");
    if (!outdated && policy == AMG_STRUCTURE_AUTO && pc->auxiliary.has_slowed) {
        outdated = true;
        precond_note(pc, "the iterations have grown, so the multigrid levels were chosen again");
    }
    /* Trying again is cheap where there was nothing to coarsen. */
    if (outdated || policy == AMG_STRUCTURE_REBUILD || (policy == AMG_STRUCTURE_AUTO && !second))
        hierarchy_destroy(hierarchy);
    return rc;
}

static double bytes_of_cycle(const Hierarchy *h)
{
    double nnz = 0;
    for (const Level *level = h->finest; level; level = level->coarser)
        nnz += 2.0 * h->options.sweeps * level->a.m.nnz + level->p.args.p.nnz + level->r.m.nnz;
    return nnz * (double)(sizeof(int32_t) + (h->finest->cycle.a.fp32 ? sizeof(float) : sizeof(double)));
}

Status hierarchy_setup(Precond *pc, const DistCsr *a, const int64_t *random_seeds, AmgDefaults defaults,
                       Hierarchy **hierarchy, Error *err)
{
    Status rc = STATUS_OK;
    if (*hierarchy)
        TRY(drop_if_outdated(pc, hierarchy, err));
    const bool refreshing = *hierarchy;
    if (!refreshing)
        TRY(build(pc, a, random_seeds, defaults, hierarchy, err));
    Hierarchy *h = *hierarchy;
    for (Level *level = h->finest; level; level = level->coarser) {
        if (refreshing && level->finer) {
            prolongation_update(level);
            galerkin_update(level);
        }
        cycle_update(level);
        if (level->solver)
            TRY(level_solver_setup(level->solver, level->cycle.a.row_scale, err));
    }
    if (h->coarse_solver)
        coarse_solver_update(h->coarse_solver);
    TRY(team_check(a->columns.team, pc->a->backend, err));
    pc->multigrid = figures_of(h);
    pc->bytes = bytes_of_cycle(h);
done:
    if (rc != STATUS_OK)
        hierarchy_destroy(hierarchy);
    return rc;
}

void hierarchy_destroy(Hierarchy **hierarchy)
{
    Hierarchy *h = *hierarchy;
    if (!h)
        return;
    coarse_solver_destroy(h->coarse_solver);
    while (h->coarsest)
        drop_coarsest(h);
    arena_free(&h->arena);
    *hierarchy = NULL;
}
