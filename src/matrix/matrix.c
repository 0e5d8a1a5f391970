/* A matrix's symbolic assembly, and the distributed SpMV. */
#include "src/matrix/matrix.h"

#include "kernels/cancellation.h"
#include "kernels/residual.h"

#include <inttypes.h>

static Status check_own_entries(const MatrixShape *shape, const MatrixEntries *entries, Error *err)
{
    const int64_t low = shape->index_base, high = shape->rows / shape->entry_size - 1 + low;
    const char *unit = shape->entry_size > 1 ? "block " : "";
    for (int64_t e = 0; e < entries->count; e++) {
        const int64_t row = ((const int64_t *)entries->row)[e], column = ((const int64_t *)entries->column)[e];
        const bool bad_row = row < low || row > high;
        const char *kind = bad_row ? "row" : "column";
        if (bad_row || column < low || column > high)
            return fail(err, STATUS_BAD_INPUT,
                        "entry %" PRId64 " has %s%s %" PRId64 ", which is out of range: %s%ss run from %" PRId64
                        " to %" PRId64,
                        entries->first + e + low, unit, kind, bad_row ? row : column, unit, kind, low, high);
    }
    return STATUS_OK;
}

Status matrix_check_entries(const Team *team, const MatrixShape *shape, const MatrixEntries *entries, Error *err)
{
    return team_agree(team, check_own_entries(shape, entries, err), err);
}

/* The block row or column of an index, counted from 0. */
static int64_t block_of(const MatrixShape *shape, int64_t index)
{
    index -= shape->index_base;
    return shape->entry_size == shape->block_size ? index : index / shape->block_size;
}

static Status route_entries(Matrix *a, const MatrixShape *shape, const MatrixEntries *entries, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    int *owner = NULL;
    if (a->team->size > 1) {
        /* Neighbouring entries mostly share a row, which is then looked up once. */
        int64_t *run_row = HOST_ARRAY(&scratch, int64_t, entries->count), runs = 0;
        int *run_owner;
        owner = HOST_ARRAY(&scratch, int, entries->count);
        TRY(team_check(a->team, a->backend, err));
        for (int64_t e = 0; e < entries->count && not_cancelled(e); e++) {
            const int64_t row = block_of(shape, ((const int64_t *)entries->row)[e]);
            if (!runs || run_row[runs - 1] != row)
                run_row[runs++] = row;
            owner[e] = (int)(runs - 1);
        }
        TRY(distributed_lookup(&scratch, a->team, a->rows->home, a->rows->owner, runs, run_row, &run_owner, err));
        for (int64_t e = 0; e < entries->count; e++)
            owner[e] = run_owner[owner[e]];
    }
    TRY(exchange_plan_create(&a->arena, a->team, entries->count, owner, &a->entry_plan, err));
done:
    arena_free(&scratch);
    return rc;
}

/* Builds the halo, and numbers the columns that are still -1 as its ghosts. */
static Status number_ghosts(Matrix *a, const MatrixShape *shape, const int64_t *global_column, LocalEntries *local,
                            Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    int32_t foreign = 0;
    for (int32_t e = 0; e < local->count; e++)
        foreign += local->column[e] < 0;
    int64_t *wanted = HOST_ARRAY(&scratch, int64_t, foreign);
    int32_t *place = HOST_ARRAY(&scratch, int32_t, foreign);
    TRY(team_check(a->team, a->backend, err));
    for (int32_t e = 0, k = 0; k < foreign; e++)
        if (local->column[e] < 0)
            wanted[k++] = block_of(shape, global_column[e]);
    local->ghosts = (int32_t)sort_distinct(wanted, foreign);
    if (((int64_t)local->rows + local->ghosts) * a->rows->block_size >= INT32_MAX)
        rc = fail(err, STATUS_NO_MEMORY, "rank %d would need more than %d columns; use more ranks", a->team->rank,
                  INT32_MAX - 1);
    TRY(team_agree(a->team, rc, err));
    TRY(halo_create(&a->arena, a->rows, local->ghosts, wanted, place, &a->halo, err));
    for (int32_t e = 0; foreign && e < local->count && not_cancelled(e); e++)
        if (local->column[e] < 0)
            local->column[e] =
                local->rows + place[position_in(wanted, local->ghosts, block_of(shape, global_column[e]))];
done:
    arena_free(&scratch);
    return rc;
}

static Status build_pattern(Matrix *a, const MatrixShape *shape, const MatrixEntries *entries, Error *err)
{
    Status rc = STATUS_OK;
    Arena scratch = arena_on(a->backend);
    const int64_t *row = exchange_forward(&a->entry_plan, &scratch, entries->row, sizeof *row, err);
    const int64_t *column =
        row ? exchange_forward(&a->entry_plan, &scratch, entries->column, sizeof *column, err) : NULL;
    TRY(column ? STATUS_OK : err->status);

    const int32_t count = (int32_t)a->entry_plan.received, n = shape->block_size;
    int32_t *local_row = HOST_ARRAY(&scratch, int32_t, count), *local_column = HOST_ARRAY(&scratch, int32_t, count);
    uint16_t *element = shape->entry_size < n ? HOST_ARRAY(&scratch, uint16_t, count) : NULL;
    TRY(team_check(a->team, a->backend, err));
    for (int32_t e = 0; e < count && not_cancelled(e); e++) {
        local_row[e] = e && row[e] == row[e - 1] ? local_row[e - 1]
                                                 : position_in(a->rows->global, a->rows->rows, block_of(shape, row[e]));
        local_column[e] = position_in(a->rows->global, a->rows->rows, block_of(shape, column[e]));
        if (element)
            element[e] = (uint16_t)((row[e] - shape->index_base) % n * n + (column[e] - shape->index_base) % n);
    }
    LocalEntries local = {a->rows->rows,    0, n, shape->entry_size, count, local_row, local_column, element,
                          shape->is_complex};
    TRY(number_ghosts(a, shape, column, &local, err));
    arena_drop(&scratch, row);
    arena_drop(&scratch, column);
    if (assemble(&a->arena, &local, &a->local)) {
        a->local.map.transposed_size = shape->column_major && shape->entry_size > 1 ? shape->entry_size : 0;
        a->local.interior.values = DEVICE_ARRAY(&a->arena, double, gather_result_size(&a->local.map));
    }
    TRY(team_check(a->team, a->backend, err));
    a->local.boundary.values =
        a->local.interior.values + a->local.interior_blocks * a->rows->block_size * a->rows->block_size;
done:
    arena_free(&scratch);
    return rc;
}

void *matrix_object(Backend *backend, const Distribution *rows, size_t size)
{
    Matrix *a = arena_object(backend, size);
    if (a)
        *a = (Matrix){
            .arena = a->arena, .backend = backend, .team = rows->team, .rows = rows, .staging = arena_on(backend)};
    return a;
}

Status matrix_create(Backend *backend, const Distribution *rows, const MatrixShape *shape, const MatrixEntries *entries,
                     Matrix **out, Error *err)
{
    Status rc = STATUS_OK;
    Matrix *a = matrix_object(backend, rows, sizeof *a);
    if (a) {
        a->first_entry = entries->first;
        a->index_base = shape->index_base;
    }
    TRY(team_check(rows->team, backend, err));
    TRY(route_entries(a, shape, entries, err));
    TRY(build_pattern(a, shape, entries, err));
    *out = a;
    a = NULL;
done:
    matrix_destroy(&a);
    return rc;
}

static void drop_spmvs(Matrix *a, Kernels kernels)
{
    const SparseOps *ops = sparse_ops(a->backend, kernels);
    if (ops)
        ops->spmv_destroy(a->spmvs[kernels].interior);
    a->backend->ops->native->spmv_destroy(a->spmvs[kernels].boundary);
    a->spmvs[kernels].interior = a->spmvs[kernels].boundary = NULL;
}

void matrix_destroy(Matrix **matrix)
{
    Matrix *a = *matrix;
    if (!a)
        return;
    if (a->matrix_free)
        a->matrix_free->release(a);
    for (Kernels kernels = 0; kernels < KERNEL_CHOICES; kernels++)
        drop_spmvs(a, kernels);
    arena_free(&a->staging);
    arena_free(&a->arena);
    *matrix = NULL;
}

void matrix_visit(const Matrix *a, void (*visit)(void *context, int32_t block, int32_t row, int32_t column),
                  void *context)
{
    const Pattern *interior = &a->local.interior.host, *boundary = &a->local.boundary.host;
    for (int32_t row = 0; row < interior->rows && blocks_not_cancelled(interior->block_size, row); row++)
        for (int32_t k = interior->row_start[row]; k < interior->row_start[row + 1]; k++)
            visit(context, k, row, interior->column[k]);
    for (int32_t listed = 0; listed < boundary->rows && not_cancelled(listed); listed++)
        for (int32_t k = boundary->row_start[listed]; k < boundary->row_start[listed + 1]; k++)
            visit(context, (int32_t)a->local.interior_blocks + k, a->local.boundary_rows[listed],
                  interior->rows + boundary->column[k]);
}

int64_t matrix_global_column(const Matrix *a, int32_t column)
{
    return column < a->rows->rows ? a->rows->global[column] : a->halo.global[column - a->rows->rows];
}

const SparseOps *sparse_ops(const Backend *backend, Kernels kernels)
{
    return kernels == KERNELS_VENDOR ? backend->ops->vendor : backend->ops->native;
}

Status matrix_prepare(Matrix *a, Kernels kernels, Error *err)
{
    const SparseOps *ops = sparse_ops(a->backend, kernels);
    if (!ops)
        return fail(err, STATUS_BAD_INPUT, "kernels=vendor needs a GPU, and this matrix is on the CPU");
    if (a->matrix_free || a->spmvs[kernels].interior)
        return STATUS_OK;
    a->spmvs[kernels].interior = ops->spmv_create(a->backend, &a->local.interior);
    a->spmvs[kernels].boundary = a->backend->ops->native->spmv_create(a->backend, &a->local.boundary);
    const Status rc = team_check(a->team, a->backend, err);
    if (rc != STATUS_OK)
        drop_spmvs(a, kernels);
    return rc;
}

void matrix_apply(Matrix *a, Kernels kernels, const double *x, double *y)
{
    if (a->matrix_free) {
        a->matrix_free->apply(a, x, y);
        return;
    }
    halo_begin(&a->halo, x);
    sparse_ops(a->backend, kernels)->spmv(a->spmvs[kernels].interior, x, y);
    halo_end(&a->halo);
    if (a->halo.ghosts)
        a->backend->ops->native->spmv(a->spmvs[kernels].boundary, a->halo.incoming, y);
}

void matrix_abs_apply(Matrix *a, const double *x, double *y)
{
    const int n = a->rows->block_size;
    const LocalMatrix *boundary = &a->local.boundary;
    RESIDUAL_STEP(a->backend, abs_product, a->rows->rows * n, &(AbsProduct){a->local.interior, x, y});
    if (a->matrix_free)
        return;
    if (x) {
        halo_begin(&a->halo, x);
        halo_end(&a->halo);
    }
    RESIDUAL_STEP(a->backend, abs_product, boundary->host.rows * n,
                  &(AbsProduct){*boundary, x ? a->halo.incoming : NULL, y});
}

void matrix_accurate_residual(Matrix *a, const double *b, const double *x, double *r)
{
    halo_begin(&a->halo, x);
    halo_end(&a->halo);
    RESIDUAL_STEP(a->backend, sparse_residual, (int32_t)scalar_rows(a->rows),
                  &(SparseResidual){a->local.interior, a->local.boundary, x, a->halo.incoming, b, r});
}
