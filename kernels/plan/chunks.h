/* Runs of rows that one thread block can hold in shared memory, for kernels that stream a matrix as it is stored. */
#ifndef KERNELS_PLAN_CHUNKS_H
#define KERNELS_PLAN_CHUNKS_H

#include "kernels/arena.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whole block rows; or, if `rows` is 0, a piece of a row too long for one chunk, and `first_row` numbers the piece. */
typedef struct {
    int32_t first_row, rows, first_entry, entries;
} __attribute__((aligned(16))) RowChunk;

typedef struct {
    int32_t row, first_piece, pieces;
} LongRow;

typedef struct {
    int32_t count, long_row_count, pieces;
    RowChunk *chunks;
    LongRow *long_rows;
} RowChunks;

bool row_chunks_create(Arena *arena, const Pattern *a, int32_t max_entries, RowChunks *out);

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
