/* Smoothed aggregation's P, by the row kernels of kernels/rowwise/aggregate.h. The roots of the aggregates are an MIS-2
 * of the nodes' graph. An aggregate may span ranks: its root's rank factors its rows of the near null space. */
#include "src/precond/amg/level.h"

/* omega = 4 / (3 rho), where D has been multiplied by an estimate of rho that is about 5% high. */
static const double DAMPING = 1.4;

void graph_update(Level *finer)
{
    AGGREGATION(finer->arena.backend, weigh_couplings, finer->a.m.rows, &finer->scaling.args);
}

Status graph_create(Level *finer, Arena *arena, DistCsr *graph, Error *err)
{
    *graph = (DistCsr){finer->a.m, finer->a.columns, {0}};
    graph->m.height = graph->m.width = 0;
    graph->m.values = finer->scaling.args.graph;
    graph_update(finer);
    return column_map_halo(arena, &graph->columns, 1, &graph->halo, NULL, err);
}

/* Every node with a strong coupling is within two of them from a root. The state becomes its aggregate's number. */
static void join_aggregates(Level *level, DistCsr *graph)
{
    const Coarsening *c = &level->coarsening;
    double *numbers[] = {c->state, c->work};
    for (int round = 0; round < 2; round++) {
        AGGREGATION(level->arena.backend, join_aggregate, graph->m.rows,
                    &(Joining){graph->m, c->strength, numbers[round], numbers[!round]});
        halo_fill(&graph->halo, numbers[!round], graph->m.rows);
    }
}

static void copy_candidates(Level *level, const NearNullVectors *finest)
{
    Tentative *args = &level->aggregation.args;
    const Level *finer = level->finer;
    args->b = finer->finer ? (NearNullVectors){finer->aggregation.args.coarse_b, args->t.width, 1, false} : *finest;
    AGGREGATION(level->arena.backend, copy_candidates, csr_scalar_rows(&args->t), args);
}

/* From B and its transpose to T and B_c. */
static void orthonormalise(Level *level)
{
    Backend *backend = level->arena.backend;
    Aggregation *g = &level->aggregation;
    AGGREGATION(backend, factor_aggregate, g->args.transposed.rows, &g->args);
    halo_fill(&g->tentative.halo, g->args.coarse_b, g->args.transposed.rows);
    AGGREGATION(backend, orthonormalise, csr_scalar_rows(&g->args.t), &g->args);
}

static void smooth(Level *level)
{
    const Tentative *args = &level->aggregation.args;
    AGGREGATION(level->arena.backend, smooth_tentative, args->p.rows * args->p.width, args);
}

Status aggregation_create(Level *level, DistCsr *graph, const NearNullVectors *finest, const int64_t *natural,
                          const int64_t *offsets, Error *err)
{
    Status rc = STATUS_OK;
    Arena *arena = &level->arena;
    Backend *backend = arena->backend;
    Aggregation *g = &level->aggregation;
    Prolongation *t = &g->tentative, *p = &level->p;
    Tentative *args = &g->args;
    const DistCsr *a = &level->finer->a;
    const int m = level->block_size;
    join_aggregates(level, graph);
    TRY(coarse_columns_create(level, natural, offsets, &t->columns, err));
    *args = (Tentative){.aggregate = level->coarsening.state,
                        .coarse = t->columns.device,
                        .scale = level->finer->scaling.args.scale,
                        .inverse = level->finer->scaling.args.inverse.values,
                        .t = csr_begin_blocks(arena, a->m.rows, a->m.height, m),
                        .coarse_b = DEVICE_UNINIT(arena, double, (int64_t)m *m *all_columns(&t->columns)),
                        .damping = DAMPING};
    AGGREGATION(backend, count_tentative, a->m.rows, args);
    csr_allocate(arena, &args->t);
    AGGREGATION(backend, list_tentative, a->m.rows, args);
    t->m = args->t;
    copy_candidates(level, finest);
    TRY(column_map_halo(arena, &t->columns, m * m, &t->halo, &t->send_indices, err));
    TRY(restriction_create(arena, t, &a->columns, &g->transposed, err));
    args->transposed = g->transposed.m;
    orthonormalise(level);

    TRY(fetch_external_rows(arena, &t->m, &t->columns, &a->halo, &g->extended, err));
    p->columns = g->extended.columns;
    p->m = args->p = csr_multiply(arena, &a->m, &g->extended.m, all_columns(&p->columns));
    args->t_column = g->extended.m.column;
    smooth(level);
    TRY(column_map_halo(arena, &p->columns, m, &p->halo, &p->send_indices, err));
done:
    return rc;
}

void aggregation_update(Level *level, const NearNullVectors *finest)
{
    Backend *backend = level->arena.backend;
    Aggregation *g = &level->aggregation;
    copy_candidates(level, finest);
    restriction_update(backend, &g->tentative, &g->transposed);
    orthonormalise(level);
    extended_csr_update(&g->extended);
    csr_multiply_numeric(backend, &level->finer->a.m, &g->extended.m, all_columns(&level->p.columns), &level->p.m);
    smooth(level);
}
