/* The C/F splitting by PMIS, and the agglomeration of small levels onto fewer ranks. */
#include "src/precond/amg/level.h"

/* With fewer rows per rank, a level's communication costs more than its arithmetic. */
static const int64_t MIN_ROWS_PER_CPU = 1000, MIN_ROWS_PER_GPU = 50000;

/* The fraction of rows whose strong couplings may change before the level is coarsened again. */
static const double MAX_OUTDATED = 0.05;

typedef struct {
    Backend *backend;
    DistCsr *a;
    Halo back;
    const Coarsening *args;
} Pmis;

static void sum_work_on_owners(Pmis *pmis)
{
    halo_begin(&pmis->back, pmis->args->work);
    halo_end(&pmis->back);
    MULTIGRID(
        pmis->backend, add_at_positions, pmis->back.ghosts,
        &(Picking){.position = pmis->a->halo.pack.source, .addends = pmis->back.incoming, .sums = pmis->args->work});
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

static Status pmis_run(Pmis *pmis, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = pmis->backend;
    const Coarsening *args = pmis->args;
    const int32_t rows = args->a.rows;
    MULTIGRID(backend, find_strong, rows, args);
    sum_work_on_owners(pmis);
    MULTIGRID(backend, pmis_add_random, rows, args);
    for (int64_t undecided = 1; undecided;) {
        backend->ops->clear(backend, args->work, sizeof(double) * all_columns(&pmis->a->columns));
        backend->ops->clear(backend, args->count, sizeof *args->count);
        halo_fill(&pmis->a->halo, args->state, rows);
        MULTIGRID(backend, pmis_compare, rows, args);
        sum_work_on_owners(pmis);
        MULTIGRID(backend, pmis_mark_coarse, rows, args);
        halo_fill(&pmis->a->halo, args->state, rows);
        MULTIGRID(backend, pmis_mark_fine, rows, args);
        TRY(read_count(pmis->a->columns.team, backend, args->count, &undecided, err));
    }
done:
    return rc;
}

/* Agglomeration: rank k * rank_stride takes the rows of the next rank_stride - 1 ranks too. */
static void agglomerate(Level *level, const AmgOptions *options, const int64_t *natural, int64_t *offsets)
{
    const int ranks = level->finer->a.columns.team->size;
    int64_t min_rows = level->arena.backend->is_gpu ? MIN_ROWS_PER_GPU : MIN_ROWS_PER_CPU;
    if (options->rank_rows != AMG_AUTO)
        min_rows = options->rank_rows;
    int stride = level->finer->rank_stride;
    while (stride < ranks &&
           (level->rows <= MAX_COARSE_ROWS || level->rows < min_rows * ((ranks + stride - 1) / stride)))
        stride *= 2;
    for (int rank = 0; rank <= ranks; rank++) {
        const int next_holder = (rank + stride - 1) / stride * stride;
        offsets[rank] = natural[next_holder < ranks ? next_holder : ranks];
    }
    level->rank_stride = stride;
}

Status coarsening_create(Level *level, const AmgOptions *options, const int64_t *random_seeds, Arena *scratch,
                         const int64_t **natural, const int64_t **offsets, Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena;
    DistCsr *a = &level->finer->a;
    const Team *team = a->columns.team;
    const int32_t rows = a->m.rows, columns = all_columns(&a->columns);
    Coarsening *args = &level->coarsening;
    /* A small matrix on several ranks keeps all its points, and is only agglomerated for the coarse solve. */
    *args = (Coarsening){.a = a->m,
                         .threshold = options->threshold,
                         .keep_all = level->finer->rows <= MAX_COARSE_ROWS,
                         .first = a->columns.host.first,
                         .random_seeds = random_seeds,
                         .strength = DEVICE_ARRAY(arena, uint8_t, a->m.nnz),
                         .is_coarse = DEVICE_ARRAY(arena, uint8_t, rows),
                         .state = DEVICE_ARRAY(scratch, double, columns),
                         .work = DEVICE_ARRAY(scratch, double, columns),
                         .count = DEVICE_ARRAY(scratch, int32_t, (int64_t)rows + 1)};
    Pmis pmis = {arena->backend, a, {0}, args};
    int64_t *gathered = HOST_ARRAY(arena, int64_t, team->size + 1), *ranges;
    TRY(halo_reverse(scratch, &a->halo, rows, &pmis.back, err));
    TRY(pmis_run(&pmis, err));

    MULTIGRID(arena->backend, list_coarse, rows, args);
    TRY(offsets_create(scratch, team, MULTIGRID(arena->backend, scan, rows, args->count), &ranges, err));
    args->first = ranges[team->rank];
    MULTIGRID(arena->backend, number_coarse, rows, args);
    halo_fill(&a->halo, args->state, rows);
    level->rows = ranges[team->size];
    agglomerate(level, options, ranges, gathered);
    *natural = ranges;
    *offsets = gathered;
    args->count = DEVICE_ARRAY(arena, int32_t, 1);
    TRY(team_check(team, arena->backend, err));
done:
    return rc;
}

Status coarsening_is_outdated(Level *level, bool *outdated, Error *err)
{
    Backend *backend = level->arena.backend;
    const Coarsening *args = &level->coarsening;
    int64_t moved = 0;
    backend->ops->clear(backend, args->count, sizeof *args->count);
    MULTIGRID(backend, count_outdated, args->a.rows, args);
    const Status rc = read_count(level->a.columns.team, backend, args->count, &moved, err);
    *outdated = !args->keep_all && (double)moved > MAX_OUTDATED * (double)level->finer->rows;
    return rc;
}
