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

/* Aggregates are larger still, and their matrices are as a rule symmetric. */
static const double MIN_SMOOTHED_IF_AGGREGATED = 0.125;

static void choose_smoother_weights(Hierarchy *h, double lowest)
{
    const int sweeps = h->options.sweeps;
    for (int s = 0; s < sweeps; s++)
        h->weights[s] = 2 / (1 + lowest + (1 - lowest) * cos(M_PI * (s + 0.5) / sweeps));
}

static double lowest_smoothed_if_classical(const Hierarchy *h)
{
    const bool is_aggressive = h->finest->coarser && h->finest->coarser->coarsening.is_aggressive;
    return is_aggressive && h->options.sweeps == 1 ? MIN_SMOOTHED_IF_AGGRESSIVE : MIN_SMOOTHED_EIGENVALUE;
}

int aggregation_vectors(const Precond *pc)
{
    const int given = pc->auxiliary.near_null_space.count * pc->a->rows->parts;
    return !given ? pc->a->rows->block_size : given < MAX_NODE_UNKNOWNS ? given : MAX_NODE_UNKNOWNS;
}

static NearNullVectors candidates_of(const Precond *pc)
{
    const NearNullSpace *given = &pc->auxiliary.near_null_space;
    return (NearNullVectors){given->count ? given->vectors : NULL, 1, scalar_rows(pc->a->rows),
                             pc->a->rows->parts == 2};
}

static bool allows_coarse_solve(const Level *level)
{
    return level_unknowns(level) <= MAX_COARSE_ROWS && level->rank_stride >= level->a.columns.team->size;
}

static bool is_coarse_enough(const Hierarchy *h)
{
    return h->has_coarse_child ? level_unknowns(h->coarsest) <= h->options.coarse_rows
                               : allows_coarse_solve(h->coarsest);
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
static Status coarsen(Hierarchy *h, const AmgOptions *options, const int64_t *random_seeds, bool *added, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(h->arena.backend);
    Level *finer = h->coarsest;
    DistCsr graph = finer->a;
    const int64_t *natural, *offsets;
    TRY(append_level(h, finer->a.columns.team, err));
    Level *level = h->coarsest;
    level->block_size = h->vectors ? h->vectors : 1;
    if (h->vectors)
        TRY(graph_create(finer, &scratch, &graph, err));
    TRY(coarsening_create(level, &graph, options, random_seeds, &scratch, &natural, &offsets, err));
    *added = level->rows > 0 && (level->coarsening.keep_all || (double)level->rows <= MAX_KEPT * (double)finer->rows);
    if (*added) {
        TRY(h->vectors ? aggregation_create(level, &graph, &h->near_null_space, natural, offsets, err)
                       : interpolation_create(level, options, natural, offsets, err));
        arena_free(&scratch);
        TRY(galerkin_create(level, err));
        *added = figures_of(h).operator_complexity <= MAX_COMPLEXITY;
    }
    if (!*added)
        drop_coarsest(h);
    else if (h->vectors)
        TRY(block_diagonal_create(level, h->options.sweeps, h->weights, NULL, false, err));
done:
    arena_free(&scratch);
    return rc;
}

/* Where thin aggregates make the level too dense, those over all couplings do not. */
static Status add_level(Hierarchy *h, const int64_t *random_seeds, bool *added, Error *err)
{
    AmgOptions options = h->options;
    const Status rc = coarsen(h, &options, random_seeds, added, err);
    if (rc != STATUS_OK || *added || !h->vectors || options.threshold == 0)
        return rc;
    options.threshold = 0;
    return coarsen(h, &options, random_seeds, added, err);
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
    if (h->options.coarsening == AMG_COARSENING_AGGREGATION && !a->m.height)
        h->options.coarsening = AMG_COARSENING_AUTO;
    if (h->options.coarsening == AMG_COARSENING_AUTO && !defaults.allows_aggressive)
        h->options.coarsening = AMG_COARSENING_STANDARD;
    h->has_coarse_child = precond_names_child(pc, SLOT_AMG_COARSE) || h->options.coarse_rows > MAX_COARSE_ROWS;
    TRY(append_level(h, team, err));
    h->finest->a = *a;
    h->finest->rows = a->columns.offsets[team->size];
    h->finest->nnz = team_total(team, csr_numbers(&a->m));
    h->finest->block_size = csr_column_width(&a->m);
    h->finest->rank_stride = 1;
    if (is_aggregated(h->finest)) {
        h->vectors = aggregation_vectors(pc);
        h->near_null_space = candidates_of(pc);
        choose_smoother_weights(h, h->options.sweeps > 1 ? MIN_SMOOTHED_IF_AGGREGATED : MIN_SMOOTHED_EIGENVALUE);
        TRY(block_diagonal_create(h->finest, h->options.sweeps, h->weights, random_seeds, pc->options.transposed, err));
    }
    for (bool added = true; added && !is_coarse_enough(h) && figures_of(h).levels < MAX_LEVELS;)
        TRY(add_level(h, h->coarsest == h->finest ? random_seeds : NULL, &added, err));
    if (!h->vectors)
        choose_smoother_weights(h, lowest_smoothed_if_classical(h));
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
    if (policy == AMG_STRUCTURE_AUTO && second && (*hierarchy)->vectors)
        graph_update((*hierarchy)->finest);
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

static void refresh(const Hierarchy *h, Level *level)
{
    if (h->vectors)
        aggregation_update(level, &h->near_null_space);
    else
        interpolation_update(level);
    galerkin_update(level);
    if (h->vectors)
        block_diagonal_update(level);
}

static double bytes_of(const ScaledCsr *m)
{
    return (double)m->m.nnz * (double)(sizeof(int32_t) + csr_area(&m->m) * (m->fp32 ? sizeof(float) : sizeof(double)));
}

static double bytes_of_cycle(const Hierarchy *h)
{
    double bytes = 0;
    for (const Level *level = h->finest; level; level = level->coarser)
        bytes +=
            2 * h->options.sweeps * bytes_of(&level->cycle.a) + bytes_of(&level->cycle.p) + bytes_of(&level->cycle.r);
    return bytes;
}

Status hierarchy_setup(Precond *pc, const DistCsr *a, const int64_t *random_seeds, AmgDefaults defaults,
                       Hierarchy **hierarchy, Error *err)
{
    Status rc = STATUS_OK;
    if (*hierarchy && (*hierarchy)->vectors && (*hierarchy)->vectors != aggregation_vectors(pc))
        hierarchy_destroy(hierarchy);
    if (*hierarchy && (*hierarchy)->vectors) {
        (*hierarchy)->near_null_space = candidates_of(pc);
        block_diagonal_update((*hierarchy)->finest);
    }
    if (*hierarchy)
        TRY(drop_if_outdated(pc, hierarchy, err));
    const bool refreshing = *hierarchy;
    if (!refreshing)
        TRY(build(pc, a, random_seeds, defaults, hierarchy, err));
    Hierarchy *h = *hierarchy;
    for (Level *level = h->finest; level; level = level->coarser) {
        if (refreshing && level->finer)
            refresh(h, level);
        cycle_update(level);
        if (level->solver)
            TRY(level_solver_setup(level->solver, level->cycle.a.row_scale, &level->scaling.args, err));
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
