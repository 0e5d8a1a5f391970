#include "kernels/plan/chunks.h"

bool block_chunks_create(Arena *arena, int32_t blocks, const int32_t *start, int32_t max_numbers, BlockChunks *out)
{
    *out = (BlockChunks){.chunks = HOST_ARRAY(arena, BlockChunk, blocks),
                         .of_row = HOST_ARRAY(arena, BlockOfRow, start[blocks])};
    if (arena->failed)
        return false;
    for (int32_t k = 0; k < blocks; k++) {
        const int32_t n = start[k + 1] - start[k];
        BlockChunk *chunk = out->count ? &out->chunks[out->count - 1] : NULL;
        if (!chunk || chunk->rows + n > MAX_BLOCK || chunk->numbers + n * n > max_numbers) {
            chunk = &out->chunks[out->count++];
            *chunk = (BlockChunk){.first_number = out->numbers, .first_row = start[k]};
        }
        for (int32_t row = start[k]; row < start[k + 1]; row++)
            out->of_row[row] = (BlockOfRow){chunk->numbers, chunk->rows, n};
        chunk->rows += n;
        chunk->numbers += n * n;
        out->numbers += (int64_t)n * n;
    }
    return true;
}
