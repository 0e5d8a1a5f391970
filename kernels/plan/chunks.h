/* Runs of diagonal blocks that one thread block can hold in shared memory. */
#ifndef KERNELS_PLAN_CHUNKS_H
#define KERNELS_PLAN_CHUNKS_H

#include "kernels/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whole diagonal blocks. One that exceeds the limit of numbers is a chunk of its own. */
typedef struct {
    int64_t first_number;
    int32_t first_row;
    uint32_t rows : 9, numbers : 23;
} __attribute__((aligned(16))) BlockChunk;

/* A row's block, within its chunk. */
typedef struct {
    uint32_t first_number : 15, first_row : 8, size : 9;
} BlockOfRow;

typedef struct {
    int32_t count;
    int64_t numbers;
    BlockChunk *chunks;
    BlockOfRow *of_row;
} BlockChunks;

/* A chunk has at most MAX_BLOCK rows. */
bool block_chunks_create(Arena *arena, int32_t blocks, const int32_t *start, int32_t max_numbers, BlockChunks *out);

#ifdef __cplusplus
}
#endif

#endif
