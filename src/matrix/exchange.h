/* A reusable all-to-all plan: each item of a list has a destination rank, and replies can travel back. Items arrive
 * sorted by sender, and then by position. Every call is collective. */
#ifndef MATRIX_EXCHANGE_H
#define MATRIX_EXCHANGE_H

#include "kernels/arena.h"
#include "src/base/platform.h"

typedef struct {
    const Team *team;
    int64_t sent, received;
    bool is_local;                       /* no rank sends anything to another, so nothing is copied */
    int32_t *order;                      /* this rank's items, sorted by destination; NULL if `is_local` */
    int64_t *send_start, *receive_start; /* for each rank, and the end */
} ExchangePlan;

/* `destination` is NULL if all items stay on this rank. The plan lives in `arena`. */
Status exchange_plan_create(Arena *arena, const Team *team, int64_t count, const int *destination, ExchangePlan *plan,
                            Error *err);

/* Returns the received items: an array in `arena`, or `items` itself if the plan is local. NULL after a failure. */
const void *exchange_forward(const ExchangePlan *plan, Arena *arena, const void *items, size_t item_size, Error *err);

/* The reverse: sends an answer for each received item to that item's sender. */
Status exchange_back(const ExchangePlan *plan, Backend *backend, const void *answers, size_t item_size, void *out,
                     Error *err);

/* The ranks + 1 offsets of consecutive ranges, of which this rank's has `count` items. They are in `arena`. */
Status offsets_create(Arena *arena, const Team *team, int64_t count, int64_t **offsets, Error *err);
/* The rank r with offsets[r] <= index < offsets[r + 1]. */
int rank_holding(const int64_t *offsets, int ranks, int64_t index);

/* Looks keys up in a table of which each rank holds the range given by `offsets`. The answers are in `arena`. */
Status distributed_lookup(Arena *arena, const Team *team, const int64_t *offsets, const int *table, int64_t count,
                          const int64_t *keys, int **answers, Error *err);

/* The same for a table of any items. NULL after a failure. */
void *distributed_lookup_items(Arena *arena, const Team *team, const int64_t *offsets, const void *table,
                               size_t item_size, int64_t count, const int64_t *keys, Error *err);

#endif
