/* The C/F splitting by PMIS, and the agglomeration of small levels onto fewer ranks. */
#include "src/precond/amg/level.h"

/* With fewer rows per rank, a level's communication costs more than its arithmetic. */
static const int64_t MIN_ROWS_PER_CPU = 1000, MIN_ROWS_PER_GPU = 50000;

/* The fraction of rows whose strong couplings may change before the level is coarsened again. Aggressive
 * coarsening has too few points to cope with a new barrier or inclusion. */
static const double MAX_OUTDATED = 0.05, MAX_OUTDATED_IF_AGGRESSIVE = 0.001;

/* Aggressive coarsening pays where a row has the strong couplings of a compact 3-D stencil, whose standard coarse
 * levels have more entries than the matrix. Rough or anisotropic coefficients leave fewer, and need the standard
 * levels; with more, those are cheap. A small level's set-up takes too little time to matter. */
static const double MIN_AGGRESSIVE_COUPLINGS = 4.5, MAX_AGGRESSIVE_COUPLINGS = 12;
static const int64_t MIN_AGGRESSIVE_ROWS = 100000;

/* Smaller aggregates suit thin bodies and stretched cells, and cost little on coarse levels. */
static const double THRESHOLD = 0.3, THRESHOLD_OF_AGGREGATES = 0.45, THRESHOLD_OF_COARSE_AGGREGATES = 0.6;

/* Rounds after the last one change nothing, and cost less than waiting for the device after each. */
enum { ROUNDS_PER_CHECK = 3 };

typedef struct {
    Backend *backend;
    DistCsr *a;
    Halo back;
    const Coarsening *args;
} Pmis;

static void sum_work_on_owners(Pmis *pmis) { halo_add_to_owners(&pmis->a->halo, &pmis->back, pmis->args->work); }

static Status read_count(const Team *team, Backend *backend, const int32_t *count, int64_t *total, Error *err)
{
    int32_t own = 0;
    backend->ops->copy(backend, &own, count, sizeof own);
    const Status rc = team_check(team, backend, err);
    if (rc == STATUS_OK)
        *total = team_total(team, own);
    return rc;
}

static void pmis_round(Pmis *pmis)
{
    Backend *backend = pmis->backend;
    const Coarsening *args = pmis->args;
    const int32_t rows = args->a.rows;
    backend->ops->clear(backend, args->work, sizeof(double) * all_columns(&pmis->a->columns));
    halo_fill(&pmis->a->halo, args->state, rows);
    MULTIGRID(backend, pmis_compare, rows, args);
    sum_work_on_owners(pmis);
    MULTIGRID(backend, pmis_mark_coarse, rows, args);
    halo_fill(&pmis->a->halo, args->state, rows);
    MULTIGRID(backend, pmis_mark_fine, rows, args);
}

static void mis2_round(Pmis *pmis)
{
    const Coarsening *args = pmis->args;
    halo_fill(&pmis->a->halo, args->state, args->a.rows);
    MULTIGRID(pmis->backend, mis2_spread, args->a.rows, args);
    halo_fill(&pmis->a->halo, args->work, args->a.rows);
    MULTIGRID(pmis->backend, mis2_decide, args->a.rows, args);
}

/* After find_strong. */
static bool is_aggressive(const Level *finer, const AmgOptions *options, const Coarsening *args)
{
    if (is_aggregated(finer))
        return true;
    if (finer->finer || options->coarsening == AMG_COARSENING_STANDARD)
        return false;
    if (options->coarsening == AMG_COARSENING_AGGRESSIVE)
        return true;
    if (finer->rows < MIN_AGGRESSIVE_ROWS)
        return false;
    const int64_t own = scan_lengths(finer->arena.backend, args->a.rows, args->count);
    const double couplings = (double)team_total(finer->a.columns.team, own) / (double)finer->rows;
    return couplings >= MIN_AGGRESSIVE_COUPLINGS && couplings <= MAX_AGGRESSIVE_COUPLINGS;
}

static Status pmis_run(Pmis *pmis, Level *level, const AmgOptions *options, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = pmis->backend;
    const Coarsening *args = pmis->args;
    const Team *team = pmis->a->columns.team;
    const int rounds = backend->is_gpu && team->size == 1 ? ROUNDS_PER_CHECK : 1; /* a halo waits anyway */
    MULTIGRID(backend, find_strong, args->a.rows, args);
    sum_work_on_owners(pmis);
    MULTIGRID(backend, pmis_add_random, args->a.rows, args);
    level->coarsening.is_aggressive = is_aggressive(level->finer, options, args);
    void (*run_round)(Pmis *) = level->coarsening.is_aggressive ? mis2_round : pmis_round;
    for (int64_t undecided = 1; undecided;) {
        for (int round = 1; round < rounds; round++)
            run_round(pmis);
        backend->ops->clear(backend, args->count, sizeof *args->count);
        run_round(pmis);
        TRY(read_count(team, backend, args->count, &undecided, err));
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
    while (stride < ranks && (level_unknowns(level) <= MAX_COARSE_ROWS ||
                              level_unknowns(level) < min_rows * ((ranks + stride - 1) / stride)))
        stride *= 2;
    for (int rank = 0; rank <= ranks; rank++) {
        const int next_holder = (rank + stride - 1) / stride * stride;
        offsets[rank] = natural[next_holder < ranks ? next_holder : ranks];
    }
    level->rank_stride = stride;
}

static double threshold_of(const Level *finer, const AmgOptions *options)
{
    if (options->threshold != AMG_AUTO)
        return options->threshold;
    return !is_aggregated(finer) ? THRESHOLD : finer->finer ? THRESHOLD_OF_COARSE_AGGREGATES : THRESHOLD_OF_AGGREGATES;
}

Status coarsening_create(Level *level, DistCsr *a, const AmgOptions *options, const int64_t *random_seeds,
                         Arena *scratch, const int64_t **natural, const int64_t **offsets, Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena;
    const Team *team = a->columns.team;
    const int32_t rows = a->m.rows, columns = all_columns(&a->columns);
    Coarsening *args = &level->coarsening;
    /* A small matrix on several ranks keeps all its points, and is only agglomerated for the coarse solve. */
    *args = (Coarsening){.a = a->m,
                         .threshold = threshold_of(level->finer, options),
                         .keep_all = !is_aggregated(level->finer) && level->finer->rows <= MAX_COARSE_ROWS,
                         .first = a->columns.host.first,
                         .random_seeds = random_seeds,
                         .strength = DEVICE_UNINIT(arena, uint8_t, a->m.nnz),
                         .is_coarse = DEVICE_UNINIT(arena, uint8_t, rows),
                         .state = DEVICE_ARRAY(scratch, double, columns),
                         .work = DEVICE_ARRAY(scratch, double, columns),
                         .count = DEVICE_ARRAY(scratch, int32_t, (int64_t)rows + 1)};
    Pmis pmis = {arena->backend, a, {0}, args};
    int64_t *gathered = HOST_ARRAY(arena, int64_t, team->size + 1), *ranges;
    TRY(halo_reverse(scratch, &a->halo, 1, rows, &pmis.back, err));
    TRY(pmis_run(&pmis, level, options, err));

    MULTIGRID(arena->backend, list_coarse, rows, args);
    TRY(offsets_create(scratch, team, scan_lengths(arena->backend, rows, args->count), &ranges, err));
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

Status coarse_columns_create(Level *level, const int64_t *natural, const int64_t *offsets, ColumnMap *columns,
                             Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(level->arena.backend);
    const DistCsr *a = &level->finer->a;
    const Team *team = a->columns.team;
    const int32_t ghosts = a->halo.ghosts;
    const bool gives_rows_away = offsets[team->rank] == offsets[team->rank + 1];
    const int64_t given = gives_rows_away ? natural[team->rank + 1] - natural[team->rank] : 0;
    const double *number = arena_download(&scratch, level->coarsening.state + a->m.rows, ghosts, sizeof *number);
    int64_t *needed = HOST_ARRAY(&scratch, int64_t, given + ghosts), count = 0;
    TRY(team_check(team, scratch.backend, err));
    for (; count < given; count++)
        needed[count] = natural[team->rank] + count;
    for (int32_t g = 0; g < ghosts; g++)
        if (number[g] >= 0)
            needed[count++] = (int64_t)number[g];
    *columns = column_map_create(&level->arena, team, offsets, count, needed);
done:
    arena_free(&scratch);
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
    const double fraction = args->is_aggressive ? MAX_OUTDATED_IF_AGGRESSIVE : MAX_OUTDATED;
    *outdated = !args->keep_all && (double)moved > fraction * (double)level->finer->rows;
    return rc;
}
