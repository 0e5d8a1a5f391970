/* The shared buffers that clients on this host have handed to this rank. */
#ifndef SERVER_RANK_BUFFERS_H
#define SERVER_RANK_BUFFERS_H

#include "src/server/access/admission.h"
#include "src/server/queue/command.h"
#include "src/server/queue/ledger.h"

typedef struct Buffers Buffers;

/* Starts a thread that takes buffers from those who know `key`. Only rank 0 has a ledger: it counts each buffer once,
 * for the whole host, and refuses one that would pass a limit. */
Status buffers_start(Platform *platform, Ledger *ledger, const Admission *admission, uint64_t instance, uint64_t key,
                     int rank, Buffers **out, Error *err);
void buffers_stop(Buffers **buffers);

/* A client, whose buffers rank 0 takes from buffers_add_owner to buffers_remove_owner. */
typedef struct BufferOwner BufferOwner;
struct BufferOwner {
    BufferOwner *next;
    uint64_t id;
    Account *account;
};
void buffers_add_owner(Buffers *buffers, BufferOwner *owner);
void buffers_remove_owner(Buffers *buffers, const BufferOwner *owner);

/* Takes away the buffers of a client that has not let go of them, and says whether there were any. */
bool buffers_evict(Buffers *buffers, uint64_t owner);

/* The rest is for the main thread. Memory that it has found stays mapped until it calls buffers_sweep, whatever the
 * client does. */
Status buffers_find(Buffers *buffers, const Part *part, int64_t bytes, bool pin, char **memory, Error *err);

/* Unmaps the buffers that their clients have freed or left behind. */
void buffers_sweep(Buffers *buffers);

#endif
