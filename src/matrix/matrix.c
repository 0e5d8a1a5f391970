/* A matrix's lifetime, its pattern on the host, and the distributed SpMV. */
#include "src/matrix/matrix.h"

#include "kernels/cancellation.h"
#include "kernels/residual.h"

void *matrix_object(Backend *backend, const Distribution *rows, size_t size)
{
    Matrix *a = arena_object(backend, size);
    if (a)
        *a = (Matrix){
            .arena = a->arena, .backend = backend, .team = rows->team, .rows = rows, .host_pattern = arena_on(backend)};
    return a;
}

void share_pattern(Arena *arena, LocalMatrix *a)
{
    a->device = a->host;
    a->device.row_start = arena_share(arena, a->host.row_start, (int64_t)a->host.rows + 1, sizeof(int32_t));
    a->device.column = arena_share(arena, a->host.column, a->host.row_start[a->host.rows], sizeof(int32_t));
}

bool matrix_fetch_pattern(const Matrix *a)
{
    Matrix *cache = (Matrix *)a;
    LocalMatrix *interior = &cache->local.interior;
    if (interior->host.row_start)
        return true;
    Pattern copy = interior->device;
    copy.row_start = arena_download(&cache->host_pattern, copy.row_start, (int64_t)copy.rows + 1, sizeof(int32_t));
    copy.column = arena_download(&cache->host_pattern, copy.column, a->local.interior_blocks, sizeof(int32_t));
    if (a->backend->failure == BACKEND_OK)
        interior->host = copy;
    else
        arena_free(&cache->host_pattern);
    return interior->host.row_start;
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
    arena_free(&a->host_pattern);
    arena_free(&a->arena);
    *matrix = NULL;
}

void matrix_visit(const Matrix *a, void (*visit)(void *context, int32_t block, int32_t row, int32_t column),
                  void *context)
{
    const Pattern *interior = &a->local.interior.host, *boundary = &a->local.boundary.host;
    if (!matrix_fetch_pattern(a))
        return;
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
    return column < a->rows->rows ? global_row(a->rows, column) : a->halo.global[column - a->rows->rows];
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

void matrix_apply_batch(Matrix *a, const Batch *batch)
{
    const BackendOps *ops = a->backend->ops;
    for (int c = 0; c < batch->count; c++) {
        if (a->matrix_free) {
            a->matrix_free->apply(a, batch->in[c], batch->out[c]);
            continue;
        }
        halo_begin(&a->halo, batch->in[c]);
        if (c == 0)
            ops->batch->spmm(a->spmvs[KERNELS_NATIVE].interior, batch);
        halo_end(&a->halo);
        if (a->halo.ghosts)
            ops->native->spmv(a->spmvs[KERNELS_NATIVE].boundary, a->halo.incoming, batch->out[c]);
    }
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
