/* The shared buffers that clients on this host have handed to this rank. */
#ifndef SERVER_RANK_BUFFERS_H
#define SERVER_RANK_BUFFERS_H

#include "src/matrix/platform.h"
#include "src/server/queue/order.h"

typedef struct Buffers Buffers;

/* Starts a thread that takes buffers from those who know `key`. */
Status buffers_start(Platform *platform, uint64_t instance, uint64_t key, int rank, Buffers **out, Error *err);
void buffers_stop(Buffers **buffers);

/* The rest is for the main thread. Memory stays mapped until it calls buffers_sweep, whatever the client does. */
Status buffers_find(Buffers *buffers, const Part *part, int64_t bytes, bool pin, char **memory, Error *err);

/* Unmaps the buffers that their clients have freed or left behind. */
void buffers_sweep(Buffers *buffers);

#endif
