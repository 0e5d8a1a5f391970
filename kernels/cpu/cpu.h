/* The CPU back end's parts. It is the reference for the GPU, and a real back end. */
#ifndef KERNELS_CPU_H
#define KERNELS_CPU_H

#include "kernels/arena.h"
#include "kernels/arithmetic.h"
#include "kernels/cancellation.h"
#include "kernels/multigrid.h"
#include "kernels/residual.h"

/* Calls an inlined `function(size, ...)` with the block size as a constant, where it is 1 to 8. */
#define WITH_BLOCK_SIZE(size, function, ...)                                                                           \
    do {                                                                                                               \
        switch (size) {                                                                                                \
        case 1: function(1, __VA_ARGS__); break;                                                                       \
        case 2: function(2, __VA_ARGS__); break;                                                                       \
        case 3: function(3, __VA_ARGS__); break;                                                                       \
        case 4: function(4, __VA_ARGS__); break;                                                                       \
        case 5: function(5, __VA_ARGS__); break;                                                                       \
        case 6: function(6, __VA_ARGS__); break;                                                                       \
        case 7: function(7, __VA_ARGS__); break;                                                                       \
        case 8: function(8, __VA_ARGS__); break;                                                                       \
        default: function(size, __VA_ARGS__);                                                                          \
        }                                                                                                              \
    } while (0)

/* sum += sign * block x, for the row-major n x n block that starts at number `at`. */
EVERYWHERE void add_block_times(int n, double sign, const void *blocks, bool fp32, int64_t at, const double *x,
                                double *restrict sum)
{
    for (int i = 0; i < n; i++) {
        double row = number_at(blocks, fp32, at + (int64_t)i * n) * x[0];
        for (int j = 1; j < n; j++)
            row += number_at(blocks, fp32, at + (int64_t)i * n + j) * x[j];
        sum[i] += sign * row;
    }
}

/* Software prefetch for a stream of blocks: hardware prefetchers stop at page boundaries. */
EVERYWHERE void prefetch_blocks(int n, const void *blocks, bool fp32, int64_t at)
{
    enum { AHEAD = 2048, LINE = 64 };
    const int size = fp32 ? sizeof(float) : sizeof(double);
    if (n > 1 && n <= 8)
        for (int byte = 0; byte < n * n * size; byte += LINE)
            __builtin_prefetch((const char *)blocks + at * size + AHEAD + byte);
}

/* The same for a scalar matrix, for one cache line of fp64 values. */
enum { ENTRIES_IN_LINE = 8 };
EVERYWHERE void prefetch_entries(const int32_t *column, const void *values, bool fp32, int64_t at)
{
    enum { AHEAD = 512 };
    __builtin_prefetch(column + at + AHEAD);
    __builtin_prefetch((const char *)values + (at + AHEAD) * (fp32 ? sizeof(float) : sizeof(double)));
}

/* sum += sign * the blocks from `begin` up to `end` of a CSR row, times x; one after another, as a panel adds them. */
EVERYWHERE void add_row_times(int n, double sign, const void *blocks, bool fp32, const int32_t *column, int64_t begin,
                              int64_t end, const double *x, double *restrict sum)
{
    int64_t k = begin;
    while (n == 1 && k + ENTRIES_IN_LINE <= end) {
        for (int e = 0; e < ENTRIES_IN_LINE; e++, k++)
            add_block_times(1, sign, blocks, fp32, k, x + column[k], sum);
        prefetch_entries(column, blocks, fp32, k);
    }
    for (; k < end; k++) {
        prefetch_blocks(n, blocks, fp32, k * n * n);
        add_block_times(n, sign, blocks, fp32, k * n * n, x + (int64_t)column[k] * n, sum);
    }
}

static inline void store_number(void *numbers, bool fp32, int64_t at, double value)
{
    if (fp32)
        ((float *)numbers)[at] = (float)value;
    else
        ((double *)numbers)[at] = value;
}

/* These row kernels divide by the block size, or loop over it, in every row. */
static inline int *transfer_block_size(CprTransfer *s) { return &s->block_size; }
static inline int *extraction_block_size(ScalarExtraction *c) { return &c->interior.device.block_size; }
static inline int *product_block_size(AbsProduct *p) { return &p->a.device.block_size; }
static inline int *no_block_size(void *arguments)
{
    (void)arguments;
    return NULL;
}

/* clang-format off */
#define BLOCK_SIZE_IN(arguments)                                                                                       \
    _Generic((arguments), CprTransfer *: transfer_block_size, ScalarExtraction *: extraction_block_size,               \
             AbsProduct *: product_block_size, default: no_block_size)(arguments)
/* clang-format on */

/* Runs row_NAME of kernels/rowwise in a loop, with that block size as a constant. */
#define CPU_ROW_KERNEL(name, Arguments)                                                                                \
    EVERYWHERE void name##_loop(int n, int32_t count, Arguments unaliased)                                             \
    {                                                                                                                  \
        int *const block_size = BLOCK_SIZE_IN(&unaliased);                                                             \
        if (block_size)                                                                                                \
            *block_size = n;                                                                                           \
        for (int32_t i = 0; i < count && not_cancelled(i); i++)                                                        \
            row_##name(&unaliased, i);                                                                                 \
    }                                                                                                                  \
    static void name(Backend *backend, int32_t count, const Arguments *arguments)                                      \
    {                                                                                                                  \
        Arguments copy = *arguments;                                                                                   \
        const int *const block_size = BLOCK_SIZE_IN(&copy);                                                            \
        if (backend->failure == BACKEND_OK)                                                                            \
            WITH_BLOCK_SIZE(block_size ? *block_size : 1, name##_loop, count, copy);                                   \
    }

void cpu_gather(Backend *, const GatherMap *, const void *from, bool from_fp32, double *to);
void cpu_scatter(Backend *, const GatherMap *, const double *from, double *to);
void cpu_scale_diagonal(Backend *, const LocalMatrix *a, int width, double factor);
FiniteCheck cpu_check_finite(Backend *, const void *numbers, bool fp32, int64_t count);
void cpu_combine(Backend *, int64_t n, const Combination *, double *scalars);
void cpu_multi_dot(Backend *, int64_t n, const Basis *, const double *w, double *dots);
void cpu_multi_axpy(Backend *, int64_t n, const Basis *, double sign, const double *weights, double *w, double *square);

Spmv *cpu_spmv_create(Backend *, const LocalMatrix *a);
void cpu_spmv(Spmv *, const double *x, double *y);
void cpu_spmv_destroy(Spmv *);

Ilu *cpu_ilu_create(Backend *, const LocalMatrix *a, const IluSettings *);
SetupOutcome cpu_ilu_factor(Ilu *, int sweeps);
void cpu_ilu_apply(Ilu *, double scale, const double *r, double *z);
void cpu_ilu_left(Ilu *, const double *r, double *out);
void cpu_ilu_eisenstat(Ilu *, const double *v, double *t, double *w);
void cpu_ilu_destroy(Ilu *);

BlockInverse *cpu_blocks_create(Backend *, const LocalMatrix *a, int32_t count, const int32_t *start, bool fp32);
SetupOutcome cpu_blocks_invert(BlockInverse *);
void cpu_blocks_apply(BlockInverse *, const double *r, double *z);
void cpu_blocks_destroy(BlockInverse *);

extern const struct MultigridOps cpu_multigrid_ops;
extern const struct ResidualOps cpu_residual_ops;
extern const struct AssemblyOps cpu_assembly_ops;
extern const struct PrimitiveOps cpu_primitive_ops;

#endif
