/* Rank 0 grants a client a buffer on its GPU. Another rank borrows that when a job first needs it, over a connection to
 * rank 0. When the client's connection ends, rank 0 shuts its half of each loan's, and frees the memory once the
 * borrowers have closed theirs. */
#ifndef SERVER_RANK_DEVICE_BUFFERS_H
#define SERVER_RANK_DEVICE_BUFFERS_H

#include "src/server/rank/buffer_table.h"

/* On rank 0, with the lock held: these answer a new connection's request. False if it is refused. */
bool device_buffer_grant(Buffers *buffers, Buffer *buffer, const DeviceRequest *request);
bool device_buffer_lend(const Buffers *buffers, Buffer *loan);

/* For another rank's main thread, without the lock. Leaves `*out` NULL if rank 0 has no such buffer. */
Status device_buffer_borrow(Buffers *buffers, const Part *part, Buffer **out, Error *err);

#endif
