#include "kernels/rowwise/multigrid.h"
#include "kernels/cpu/cpu.h"

MULTIGRID_ROW_KERNELS(CPU_ROW_KERNEL)

static int64_t scan(Backend *backend, int32_t count, int32_t *numbers)
{
    int64_t total = 0;
    if (is_cancelled())
        return 0;
    for (int64_t i = 0; backend->failure == BACKEND_OK && i <= count; i++) {
        const int32_t number = i < count ? numbers[i] : 0;
        numbers[i] = (int32_t)total;
        total += number;
    }
    return total;
}

/* Gustavson's algorithm: counts the columns of each row of a b, or lists them once c->column exists. */
static void spgemm_symbolic(Backend *backend, const Csr *a, const Csr *b, int32_t columns, const Csr *c)
{
    Arena scratch = arena_on(backend);
    int32_t *seen_before_row = HOST_ARRAY(&scratch, int32_t, columns);
    for (int32_t i = 0; backend->failure == BACKEND_OK && i < a->rows && not_cancelled(i); i++) {
        int32_t *list = c->column ? c->column + c->start[i] : NULL, length = 0;
        FOR_ENTRIES (k, *a, i)
            FOR_ENTRIES (e, *b, a->column[k]) {
                const int32_t column = b->column[e];
                if (seen_before_row[column] == i + 1)
                    continue;
                seen_before_row[column] = i + 1;
                if (list)
                    list[length] = column;
                length++;
            }
        if (list)
            sort_ascending(list, length);
        else
            c->start[i] = length;
    }
    arena_free(&scratch);
}

static void spgemm_numeric(Backend *backend, const Csr *a, const Csr *b, int32_t columns, const Csr *c)
{
    Arena scratch = arena_on(backend);
    double *sums = HOST_ARRAY(&scratch, double, columns);
    for (int32_t i = 0; backend->failure == BACKEND_OK && i < a->rows && not_cancelled(i); i++) {
        FOR_ENTRIES (k, *a, i)
            FOR_ENTRIES (e, *b, a->column[k])
                sums[b->column[e]] += multiply_unfused(a->values[k], b->values[e]);
        FOR_ENTRIES (k, *c, i) {
            c->values[k] = sums[c->column[k]];
            sums[c->column[k]] = 0;
        }
    }
    arena_free(&scratch);
}

EVERYWHERE void spmv_rows(bool fp32, const ScaledCsr *m, const SpmvArgs *s)
{
    for (int32_t i = 0; i < m->m.rows; i++) {
        double sum = 0;
        FOR_ENTRIES (k, m->m, i)
            sum += number_at(m->values, fp32, k) * s->x[m->m.column[k]];
        s->out[i] = s->gamma * sum + axpby_terms(s, m->remainder, i);
    }
}

static void spmv_axpby(Backend *backend, const ScaledCsr *m, const SpmvArgs *arguments)
{
    const SpmvArgs s = *arguments;
    if (backend->failure != BACKEND_OK || is_cancelled())
        return;
    if (m->fp32)
        spmv_rows(true, m, &s);
    else
        spmv_rows(false, m, &s);
}

const MultigridOps cpu_multigrid_ops = {MULTIGRID_ROW_KERNELS(ROW_KERNEL_ENTRY) scan, spgemm_symbolic, spgemm_numeric,
                                        spmv_axpby};
