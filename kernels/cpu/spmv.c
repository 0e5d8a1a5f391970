#include "kernels/cpu/panel.h"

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
        add_row_times(n, 1, a->values, false, column, row_start[row], row_start[row + 1], x, sum);
        for (int i = 0; i < n; i++)
            out[i] = sum[i];
    }
}

void cpu_spmv(Spmv *spmv, const double *x, double *y)
{
    WITH_BLOCK_SIZE(spmv->a->host.block_size, multiply, spmv->a, x, y);
}

EVERYWHERE void multiply_panel(int n, const LocalMatrix *a, int32_t first, int32_t end, Panel panel)
{
    const int32_t *row_start = a->host.row_start, *column = a->host.column;
    const double *values = a->values;
    for (int64_t row = first; row < end; row++) {
        PanelNumber sum[PANEL_MAX_BLOCK];
        panel_clear(n, sum);
        for (int64_t k = row_start[row]; k < row_start[row + 1]; k++) {
            panel_prefetch(n, panel.in, (int64_t)column[k] * n);
            prefetch_blocks(n, values, false, k * n * n);
            panel_add_block_times(n, 1, values, false, k * n * n, panel.in, (int64_t)column[k] * n, sum);
        }
        panel_store(n, sum, panel.out, row * n);
    }
}

void cpu_spmm(Spmv *spmv, const Batch *batch)
{
    const Pattern *a = &spmv->a->host;
    if (panels_do_not_pay(a->block_size, batch)) {
        for (int c = 0; c < batch->count; c++)
            cpu_spmv(spmv, batch->in[c], batch->out[c]);
        return;
    }
    for (int32_t first = 0, end; first < a->rows && !is_cancelled(); first = end) {
        end = panel_range_end(first, a->rows);
        for (int c = 0; c < batch->count; c += PANEL)
            WITH_SMALL_BLOCK_SIZE(a->block_size, multiply_panel, spmv->a, first, end, panel_at(batch, c));
    }
}

void cpu_spmv_destroy(Spmv *spmv)
{
    if (spmv)
        arena_free(&spmv->arena);
}
