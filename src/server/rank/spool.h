/* Chunks that go to a file on rank 0, or come from one, without the ranks: so a job can be handed in, and a result
 * fetched, while they solve. */
#ifndef SERVER_RANK_SPOOL_H
#define SERVER_RANK_SPOOL_H

#include "src/server/rank/store.h"

struct Spool {
    Spool *next;
    uint64_t ticket;
    Access access;
    int file;
    struct {
        int64_t offset, bytes; /* in the file's payload */
        _Atomic int64_t received;
    } arrays[WIRE_ROLES];
};

/* For the front-end thread. After spool_withdraw, which accepts any spool, no chunk is still being copied. */
void spool_offer(Store *store, Spool *spool);
void spool_withdraw(Store *store, const Spool *spool);

/* Under the store's lock. NULL unless a spool awaits the chunk. */
Spool *spool_find(const Store *store, const Chunk *chunk, Access direction);
Status spool_copy(Spool *spool, const Chunk *chunk, void *bytes, Error *err);

#endif
