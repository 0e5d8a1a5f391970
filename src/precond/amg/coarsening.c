/* Which points become coarse, and which ranks hold them. */
#include "src/precond/amg/level.h"

/* With fewer rows than this for each, a level's messages cost more than its arithmetic. */
static const int64_t ROWS_A_CPU = 1000, ROWS_A_GPU = 50000;

/* The share of the rows whose strong couplings may have moved. */
static const double MAX_OUTDATED = 0.05;

typedef struct {
    Backend *backend;
    Square *a;
    Halo back;
    const Coarsening *steps;
} Election;

static void collect_votes(Election *e)
{
    halo_begin(&e->back, e->steps->votes);
    halo_end(&e->back);
    MULTIGRID(e->backend, add_at_positions, e->back.ghosts,
              &(Picking){.position = e->a->halo.pack.source, .addends = e->back.incoming, .sums = e->steps->votes});
}

static Status read_count(const Team *team, Backend *backend, const int32_t *count, int64_t *total, Error *err)
{
    int32_t own = 0;
    backend->ops->copy(backend, &own, count, sizeof own);
    const Status rc = team_check(team, backend, err);
    if (rc == STATUS_OK)
        *total = team_total(team, own);
    return rc;
}

static Status hold_election(Election *e, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = e->backend;
    const Coarsening *steps = e->steps;
    const int32_t rows = steps->a.rows;
    MULTIGRID(backend, find_strong, rows, steps);
    collect_votes(e);
    MULTIGRID(backend, draw_lots, rows, steps);
    for (int64_t undecided = 1; undecided;) {
        backend->ops->clear(backend, steps->votes, sizeof(double) * all_columns(&e->a->columns));
        backend->ops->clear(backend, steps->count, sizeof *steps->count);
        halo_fill(&e->a->halo, steps->state, rows);
        MULTIGRID(backend, contest, rows, steps);
        collect_votes(e);
        MULTIGRID(backend, elect, rows, steps);
        halo_fill(&e->a->halo, steps->state, rows);
        MULTIGRID(backend, follow, rows, steps);
        TRY(read_count(e->a->columns.team, backend, steps->count, &undecided, err));
    }
done:
    return rc;
}

/* Every rank_stride-th rank takes the ranges up to the next such rank. */
static void gather_ranges(Level *level, const AmgOptions *options, const int64_t *natural, int64_t *offsets)
{
    const int ranks = level->finer->a.columns.team->size;
    int64_t least = level->arena.backend->is_gpu ? ROWS_A_GPU : ROWS_A_CPU;
    if (options->rank_rows != AMG_AUTO)
        least = options->rank_rows;
    int stride = level->finer->rank_stride;
    while (stride < ranks && (level->rows <= BOTTOM_ROWS || level->rows < least * ((ranks + stride - 1) / stride)))
        stride *= 2;
    for (int rank = 0; rank <= ranks; rank++) {
        const int next_holder = (rank + stride - 1) / stride * stride;
        offsets[rank] = natural[next_holder < ranks ? next_holder : ranks];
    }
    level->rank_stride = stride;
}

Status coarsening_create(Level *level, const AmgOptions *options, const int64_t *names, Arena *scratch,
                         const int64_t **natural, const int64_t **offsets, Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena;
    Square *a = &level->finer->a;
    const Team *team = a->columns.team;
    const int32_t rows = a->m.rows, columns = all_columns(&a->columns);
    Coarsening *steps = &level->coarsening;
    /* A small matrix on several ranks is only moved, for a dense solve on one. */
    *steps = (Coarsening){.a = a->m,
                          .threshold = options->threshold,
                          .keep_all = level->finer->rows <= BOTTOM_ROWS,
                          .first = a->columns.host.first,
                          .names = names,
                          .strength = DEVICE_ARRAY(arena, uint8_t, a->m.entries),
                          .is_coarse = DEVICE_ARRAY(arena, uint8_t, rows),
                          .state = DEVICE_ARRAY(scratch, double, columns),
                          .votes = DEVICE_ARRAY(scratch, double, columns),
                          .count = DEVICE_ARRAY(scratch, int32_t, (int64_t)rows + 1)};
    Election election = {arena->backend, a, {0}, steps};
    int64_t *gathered = HOST_ARRAY(arena, int64_t, team->size + 1), *ranges;
    TRY(halo_reverse(scratch, &a->halo, rows, &election.back, err));
    TRY(hold_election(&election, err));

    MULTIGRID(arena->backend, list_coarse, rows, steps);
    TRY(offsets_create(scratch, team, MULTIGRID(arena->backend, scan, rows, steps->count), &ranges, err));
    steps->first = ranges[team->rank];
    MULTIGRID(arena->backend, number_coarse, rows, steps);
    halo_fill(&a->halo, steps->state, rows);
    level->rows = ranges[team->size];
    gather_ranges(level, options, ranges, gathered);
    *natural = ranges;
    *offsets = gathered;
    steps->count = DEVICE_ARRAY(arena, int32_t, 1);
    TRY(team_check(team, arena->backend, err));
done:
    return rc;
}

Status coarsening_is_outdated(Level *level, bool *outdated, Error *err)
{
    Backend *backend = level->arena.backend;
    const Coarsening *steps = &level->coarsening;
    int64_t moved = 0;
    backend->ops->clear(backend, steps->count, sizeof *steps->count);
    MULTIGRID(backend, count_outdated, steps->a.rows, steps);
    const Status rc = read_count(level->a.columns.team, backend, steps->count, &moved, err);
    *outdated = !steps->keep_all && (double)moved > MAX_OUTDATED * (double)level->finer->rows;
    return rc;
}
