/* Which bytes of a client's array lie where in a rank's share of it. */
#ifndef PROTO_SPAN_H
#define PROTO_SPAN_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t first, count;
} Range;

/* A client and a rank each hold a range of the items of every column, one column after another. */
typedef struct {
    int64_t item_bytes, columns;
    Range client, rank;
} Overlap;

/* Bytes that are consecutive on both sides. */
typedef struct {
    int64_t client_offset, rank_offset, bytes;
} Span;

int64_t overlap_bytes(const Overlap *overlap);

/* The span of at most `limit` bytes that follows the overlap's first `*done` bytes, which it advances.
 * False at the end. */
bool overlap_next(const Overlap *overlap, int64_t limit, int64_t *done, Span *span);

#endif
