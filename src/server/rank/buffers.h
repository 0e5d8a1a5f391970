/* The buffers that this rank shares with local clients: memory that they have passed to it, or device memory. */
#ifndef SERVER_RANK_BUFFERS_H
#define SERVER_RANK_BUFFERS_H

#include "src/server/rank/buffer_table.h"

/* Starts threads that accept buffers from clients that know `key`, and copy chunks between them and the store. Only
 * rank 0 has a ledger: it charges each buffer once for the whole host, and refuses one that would exceed a limit. */
Status buffers_start(Store *store, Ledger *ledger, const Admission *admission, uint64_t instance, uint64_t key,
                     Buffers **out, Error *err);
void buffers_stop(Buffers **buffers);

/* Rank 0 accepts a client's buffers between these two calls. */
void buffers_add_owner(Buffers *buffers, BufferOwner *owner);
void buffers_remove_owner(Buffers *buffers, BufferOwner *owner);

/* Drops all of a client's buffers, and returns whether there were any. */
bool buffers_evict(Buffers *buffers, uint64_t owner);

/* The rest is for the main thread. Memory from buffers_find stays mapped until buffers_sweep, whatever the client does.
 */
typedef struct {
    char *memory;
    bool on_own_gpu;
} PartMemory;
Status buffers_find(Buffers *buffers, const Part *part, int64_t bytes, bool pin, PartMemory *found, Error *err);

/* Unmaps the buffers whose clients have freed them or disconnected. */
void buffers_sweep(Buffers *buffers);

#endif
