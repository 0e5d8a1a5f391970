/* Maps the bytes of a client's array to their offsets in a rank's share of it. */
#ifndef PROTO_SPAN_H
#define PROTO_SPAN_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t first, count;
} Range;

/* The client and the rank each store a range of items of every column, column by column. */
typedef struct {
    int64_t item_bytes, columns;
    Range client, rank;
} Overlap;

/* Bytes that are contiguous on both sides. */
typedef struct {
    int64_t client_offset, rank_offset, bytes;
} Span;

/* Where a rank's share starts when items are split evenly, with the remainder on the first ranks. */
static inline int64_t even_share_start(int64_t items, int ranks, int rank)
{
    return items / ranks * rank + (rank < items % ranks ? rank : items % ranks);
}

int64_t overlap_bytes(const Overlap *overlap);

/* Iterates over the overlap in spans of at most `limit` bytes. `*done` starts at 0. False at the end. */
bool overlap_next(const Overlap *overlap, int64_t limit, int64_t *done, Span *span);

#endif
