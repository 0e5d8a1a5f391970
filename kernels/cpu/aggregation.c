#include "kernels/cpu/cpu.h"
#include "kernels/rowwise/aggregate.h"

AGGREGATION_KERNELS(CPU_ROW_KERNEL)

/* The block shapes of elasticity in two and three dimensions, which get loops of constant length. */
#define BLOCK_SHAPES(X) X(2, 2) X(2, 3) X(3, 2) X(3, 3) X(3, 6) X(6, 3) X(6, 6)
#define PRODUCT_SHAPES(X) X(2, 2, 3) X(3, 2, 3) X(3, 3, 3) X(3, 3, 6) X(6, 3, 6) X(6, 6, 6)

/* Gustavson's algorithm. `position` is workspace for b's columns. */
EVERYWHERE void multiply_blocks(int height, int inner, int width, Csr a, Csr b, Csr c, int32_t *position)
{
    const int64_t area = (int64_t)height * width;
    for (int32_t i = 0; i < a.rows && blocks_not_cancelled(height, i); i++) {
        FOR_ENTRIES (k, c, i)
            position[c.column[k]] = k;
        memset(c.values + c.start[i] * area, 0, (c.start[i + 1] - c.start[i]) * area * sizeof(double));
        FOR_ENTRIES (k, a, i) {
            const double *restrict left = a.values + (int64_t)k * height * inner;
            FOR_ENTRIES (e, b, a.column[k]) {
                const double *restrict right = b.values + (int64_t)e * inner * width;
                double *restrict sum = c.values + position[b.column[e]] * area;
                for (int r = 0; r < height; r++) {
                    double row[MAX_NODE_UNKNOWNS];
                    for (int v = 0; v < width; v++)
                        row[v] = sum[r * width + v];
                    for (int s = 0; s < inner; s++)
                        for (int v = 0; v < width; v++)
                            row[v] += multiply_unfused(left[r * inner + s], right[s * width + v]);
                    for (int v = 0; v < width; v++)
                        sum[r * width + v] = row[v];
                }
            }
        }
    }
}

static void spgemm_numeric(Backend *backend, const Csr *a, const Csr *b, int32_t columns, const Csr *c)
{
    Arena scratch = arena_on(backend);
    int32_t *position = HOST_UNINIT(&scratch, int32_t, columns);
#define IF_SHAPE(H, K, W)                                                                                              \
    if (a->height == (H) && a->width == (K) && b->width == (W))                                                        \
        multiply_blocks(H, K, W, *a, *b, *c, position);                                                                \
    else
    if (backend->failure == BACKEND_OK) {
        PRODUCT_SHAPES(IF_SHAPE)
        multiply_blocks(a->height, a->width, b->width, *a, *b, *c, position);
    }
#undef IF_SHAPE
    arena_free(&scratch);
}

typedef double Pair __attribute__((vector_size(2 * sizeof(double))));

/* Two partial sums of a dot product. The compiler finds no vectors in rows this short by itself. */
EVERYWHERE Pair dot_in_pairs(int width, const void *values, bool fp32, int64_t at, const double *x)
{
    /* Adding -0.0 changes nothing, so it is left out. */
    Pair sum = {width % 2 ? number_at(values, fp32, at + width - 1) * x[width - 1] : -0.0, -0.0};
    for (int c = 0; c + 1 < width; c += 2)
        sum += (Pair){number_at(values, fp32, at + c), number_at(values, fp32, at + c + 1)} * (Pair){x[c], x[c + 1]};
    return sum;
}

EVERYWHERE void multiply_vector(int height, int width, bool fp32, ScaledCsr m, SpmvArgs s)
{
    for (int32_t i = 0; i < m.m.rows; i++) {
        Pair sums[MAX_NODE_UNKNOWNS];
        for (int r = 0; r < height; r++)
            sums[r] = (Pair){0, 0};
        FOR_ENTRIES (k, m.m, i) {
            const double *x = s.x + (int64_t)m.m.column[k] * width;
            const int64_t at = (int64_t)k * height * width;
            prefetch_blocks(height > width ? height : width, m.values, fp32, at);
            for (int r = 0; r < height; r++)
                sums[r] += dot_in_pairs(width, m.values, fp32, at + (int64_t)r * width, x);
        }
        for (int r = 0; r < height; r++)
            s.out[i * height + r] = s.gamma * (sums[r][0] + sums[r][1]) + axpby_terms(&s, NULL, i * height + r);
    }
}

EVERYWHERE void multiply_vector_of_any_shape(bool fp32, const ScaledCsr *m, const SpmvArgs *s)
{
#define IF_SHAPE(H, W)                                                                                                 \
    if (m->m.height == (H) && m->m.width == (W))                                                                       \
        multiply_vector(H, W, fp32, *m, *s);                                                                           \
    else
    BLOCK_SHAPES(IF_SHAPE)
    multiply_vector(m->m.height, m->m.width, fp32, *m, *s);
#undef IF_SHAPE
}

static void spmv_axpby(Backend *backend, const ScaledCsr *m, const SpmvArgs *s)
{
    if (backend->failure != BACKEND_OK || is_cancelled())
        return;
    if (m->fp32)
        multiply_vector_of_any_shape(true, m, s);
    else
        multiply_vector_of_any_shape(false, m, s);
}

const AggregationOps *cpu_aggregation_ops(void)
{
    static const AggregationOps ops = {AGGREGATION_KERNELS(ROW_KERNEL_ENTRY) spgemm_numeric, spmv_axpby};
    return &ops;
}
