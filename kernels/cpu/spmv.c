#include "kernels/cpu/cpu.h"

struct Spmv {
    Arena arena;
    const LocalMatrix *a;
};

Spmv *cpu_spmv_create(Backend *backend, const LocalMatrix *a)
{
    Spmv *spmv = arena_object(backend, sizeof *spmv);
    if (spmv)
        spmv->a = a;
    return spmv;
}

EVERYWHERE void multiply(int n, const LocalMatrix *a, const double *x, double *y)
{
    const int32_t *row_start = a->host.row_start, *column = a->host.column;
    for (int32_t row = 0; row < a->host.rows; row++) {
        double *out = y + (int64_t)(a->row_of ? a->row_of[row] : row) * n, sum[MAX_BLOCK];
        for (int i = 0; i < n; i++)
            sum[i] = a->row_of ? out[i] : 0;
        if (n == 1)
            prefetch_entries(column, a->values, false, row_start[row]);
        for (int64_t k = row_start[row]; k < row_start[row + 1]; k++) {
            prefetch_blocks(n, a->values, false, k * n * n);
            add_block_times(n, 1, a->values, false, k * n * n, x + (int64_t)column[k] * n, sum);
        }
        for (int i = 0; i < n; i++)
            out[i] = sum[i];
    }
}

void cpu_spmv(Spmv *spmv, const double *x, double *y)
{
    WITH_BLOCK_SIZE(spmv->a->host.block_size, multiply, spmv->a, x, y);
}

void cpu_spmv_destroy(Spmv *spmv)
{
    if (spmv)
        arena_free(&spmv->arena);
}
