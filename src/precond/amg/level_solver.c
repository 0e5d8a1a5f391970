#include "src/precond/amg/level_solver.h"

#include "src/matrix/assembly.h"

/* Each entry is given on its row's rank, so none moves. */
static Status create_matrix(LevelSolver *solver, const DistCsr *a, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = solver->arena.backend;
    Arena scratch = arena_on(backend);
    const Team *team = a->columns.team;
    const Csr *m = &a->m;
    const int32_t *start = arena_download(&scratch, m->start, (int64_t)m->rows + 1, sizeof *start);
    const int32_t *local = arena_download(&scratch, m->column, m->nnz, sizeof *local);
    int64_t *row = HOST_UNINIT(&scratch, int64_t, m->nnz), *column = HOST_UNINIT(&scratch, int64_t, m->nnz);
    TRY(team_check(team, backend, err));
    const int64_t first = a->columns.offsets[team->rank];
    const Columns *host = &a->columns.host;
    for (int32_t i = 0; i < m->rows; i++)
        for (int32_t k = start[i]; k < start[i + 1]; k++) {
            row[k] = first + i;
            column[k] = local[k] < host->own ? first + local[k] : host->global[local[k] - host->own];
        }
    const MatrixShape shape = {.block_size = csr_column_width(m), .entry_size = csr_column_width(m)};
    TRY(distribution_create(backend, team, &shape, a->columns.offsets, NULL, &solver->rows, err));
    TRY(matrix_create(backend, solver->rows, &shape, &(MatrixEntries){.count = m->nnz, .row = row, .column = column},
                      &solver->a, err));
done:
    arena_free(&scratch);
    return rc;
}

static void copy_values(LevelSolver *solver)
{
    Backend *backend = solver->arena.backend;
    const Assembly *local = &solver->a->local;
    if (backend->failure == BACKEND_OK)
        backend->ops->gather(backend, &local->map, solver->source->values, false, local->interior.values);
    solver->a->version++;
}

Status level_solver_create(Precond *parent, int slot, const DistCsr *a, LevelSolver **out, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = a->columns.team;
    Backend *backend = parent->a->backend;
    LevelSolver *solver = *out = arena_object(backend, sizeof *solver);
    TRY(team_check(team, backend, err));
    solver->parent = parent;
    solver->source = &a->m;
    TRY(create_matrix(solver, a, err));
    solver->inverse_scale = DEVICE_ARRAY(&solver->arena, double, csr_scalar_rows(&a->m));
    solver->r = DEVICE_ARRAY(&solver->arena, double, csr_scalar_rows(&a->m));
    solver->z = DEVICE_ARRAY(&solver->arena, double, csr_scalar_rows(&a->m));
    static const double ONE = 1;
    solver->one = arena_upload(&solver->arena, &ONE, 1, sizeof ONE);
    copy_values(solver); /* some analyses read them */
    TRY(team_check(team, backend, err));
    TRY(precond_add_child(parent, slot, solver->a, &solver->child, err));
done:
    return rc;
}

Status level_solver_setup(LevelSolver *solver, const double *row_scale, const BlockDiagonal *blocks, Error *err)
{
    Status rc = STATUS_OK;
    Backend *backend = solver->arena.backend;
    const int32_t rows = solver->source->rows;
    copy_values(solver);
    if (row_scale) {
        MULTIGRID(backend, divide, rows, &(Quotient){row_scale, row_scale, solver->inverse_scale});
        MULTIGRID(backend, divide, rows, &(Quotient){solver->inverse_scale, row_scale, solver->inverse_scale});
    } else {
        solver->diagonal = (ScaledCsr){.m = blocks->inverse, .values = blocks->diagonal};
    }
    TRY(team_check(solver->a->team, backend, err));
    rc = precond_setup(solver->child, err);
    if (rc == STATUS_PRECONDITIONER) {
        const Error cause = *err;
        return fail(err, rc, "%s, in its level's own numbering: %s", child_slots[solver->child->slot].prefix,
                    cause.message);
    }
done:
    return rc;
}

void level_solver_apply(LevelSolver *solver, const double *r, const double *x, double *out)
{
    Backend *backend = solver->arena.backend;
    const int32_t rows = csr_scalar_rows(solver->source);
    if (solver->diagonal.values)
        csr_spmv(backend, &solver->diagonal, &(SpmvArgs){.x = r, .gamma = 1, .out = solver->z});
    else
        MULTIGRID(backend, divide, rows, &(Quotient){r, solver->inverse_scale, solver->z});
    precond_apply(solver->child, solver->z, x ? solver->r : out);
    if (x)
        backend->ops->combine(backend, rows,
                              &(Combination){.out = out, .terms = {{x, {.factor = 1}}, {solver->r, {.factor = 1}}}},
                              solver->one);
}

void level_solver_destroy(LevelSolver *solver)
{
    if (!solver)
        return;
    if (solver->a)
        precond_drop_children_on(solver->parent, solver->a);
    matrix_destroy(&solver->a);
    distribution_destroy(&solver->rows);
    arena_free(&solver->arena);
}
