#include "kernels/cpu/cpu.h"

#include <string.h>

struct BlockInverse {
    Arena arena;
    const LocalMatrix *a;
    int32_t count;
    const int32_t *start;
    bool fp32;
    void *inverses;          /* one row-major block after another */
    double *block, *inverse; /* workspace for the largest */
};

BlockInverse *cpu_blocks_create(Backend *backend, const LocalMatrix *a, int32_t count, const int32_t *start, bool fp32)
{
    BlockInverse *blocks = arena_object(backend, sizeof *blocks);
    if (!blocks)
        return NULL;
    int64_t numbers = 0, largest = 0;
    for (int32_t k = 0; k < count; k++) {
        const int64_t n = start[k + 1] - start[k];
        numbers += n * n;
        largest = n > largest ? n : largest;
    }
    blocks->a = a;
    blocks->count = count;
    blocks->fp32 = fp32;
    blocks->start = arena_upload(&blocks->arena, start, (int64_t)count + 1, sizeof *start);
    blocks->inverses = arena_device(&blocks->arena, numbers, fp32 ? sizeof(float) : sizeof(double));
    blocks->block = DEVICE_ARRAY(&blocks->arena, double, largest *largest);
    blocks->inverse = DEVICE_ARRAY(&blocks->arena, double, largest *largest);
    if (!blocks->arena.failed)
        return blocks;
    cpu_blocks_destroy(blocks);
    return NULL;
}

static void extract(const LocalMatrix *a, int32_t first, int n, double *block)
{
    const int block_size = a->host.block_size;
    memset(block, 0, (size_t)n * (size_t)n * sizeof *block);
    for (int i = 0; i < n; i++) {
        const DiagonalSpan span = diagonal_span(&a->host, first + i, first, n);
        for (int64_t k = span.begin; k < span.end; k++)
            for (int c = 0; c < block_size; c++) {
                const int64_t j = (int64_t)a->host.column[k] * block_size + c - first;
                if (j >= 0 && j < n)
                    block[(int64_t)i * n + j] = a->values[(k * block_size + (first + i) % block_size) * block_size + c];
            }
    }
}

SetupOutcome cpu_blocks_invert(BlockInverse *blocks)
{
    SetupOutcome outcome = {.singular = -1};
    int64_t at = 0;
    for (int32_t k = 0; k < blocks->count && outcome.singular < 0; k++) {
        const int n = blocks->start[k + 1] - blocks->start[k];
        if (!blocks_not_cancelled(n, k))
            break;
        double scale[MAX_BLOCK];
        int pivot[MAX_BLOCK];
        extract(blocks->a, blocks->start[k], n, blocks->block);
        if (!block_invert(n, blocks->block, blocks->inverse, scale, pivot))
            outcome.singular = k;
        for (int e = 0; e < n * n; e++) {
            store_number(blocks->inverses, blocks->fp32, at++, blocks->inverse[e]);
            outcome.exceeds_fp32 |= blocks->fp32 && !inverse_fits_fp32(blocks->inverse[e]);
        }
    }
    return outcome;
}

EVERYWHERE void apply_block(int n, const BlockInverse *blocks, int64_t at, const double *r, double *z)
{
    for (int i = 0; i < n; i++)
        z[i] = 0;
    add_block_times(n, 1, blocks->inverses, blocks->fp32, at, r, z);
}

void cpu_blocks_apply(BlockInverse *blocks, const double *r, double *z)
{
    int64_t at = 0;
    for (int32_t k = 0; k < blocks->count; k++) {
        const int32_t first = blocks->start[k], n = blocks->start[k + 1] - first;
        WITH_BLOCK_SIZE(n, apply_block, blocks, at, r + first, z + first);
        at += (int64_t)n * n;
    }
}

void cpu_blocks_destroy(BlockInverse *blocks)
{
    if (blocks)
        arena_free(&blocks->arena);
}
