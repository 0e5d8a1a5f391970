#include "kernels/plan/chunks.h"

bool row_chunks_create(Arena *arena, const Pattern *a, int32_t max_entries, RowChunks *out)
{
    const int32_t *start = a->row_start, full = start[a->rows] / max_entries;
    /* Any two adjacent chunks hold more than max_entries, unless a long row lies between them. */
    *out = (RowChunks){.chunks = HOST_ARRAY(arena, RowChunk, 3 * (int64_t)full + 3),
                       .long_rows = HOST_ARRAY(arena, LongRow, full)};
    if (arena->failed)
        return false;
    for (int32_t row = 0, end; row < a->rows; row = end) {
        for (end = row; end < a->rows && start[end + 1] - start[row] <= max_entries;)
            end++;
        if (end > row) {
            out->chunks[out->count++] = (RowChunk){row, end - row, start[row], start[end] - start[row]};
            continue;
        }
        const int32_t first_piece = out->pieces;
        end++;
        for (int32_t left = start[end] - start[row]; left > 0; left -= max_entries)
            out->chunks[out->count++] =
                (RowChunk){out->pieces++, 0, start[end] - left, left < max_entries ? left : max_entries};
        out->long_rows[out->long_row_count++] = (LongRow){row, first_piece, out->pieces - first_piece};
    }
    return true;
}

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
