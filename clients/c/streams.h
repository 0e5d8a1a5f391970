/* Moves a job's streamed arrays in chunks: on the ranks' own ports where they answer, else on the main socket. */
#ifndef CLIENT_STREAMS_H
#define CLIENT_STREAMS_H

#include "clients/c/array.h"
#include "clients/c/descriptor.h"
#include "proto/keys.h"
#include "proto/span.h"
#include "proto/wire.h"

#include <stdatomic.h>

/* A connection that carries chunks. */
typedef struct {
    void *socket;
    int in_flight;
    bool answers;
    double opened_at;
    double waiting_since; /* its last reply, or the chunk that ended its idleness */
    Descriptor descriptor;
} Lane;

/* How far the chunks for one rank have come. */
typedef struct {
    size_t layout;
    int64_t done;
} Cursor;

typedef struct {
    const Kd__Welcome *welcome;
    const Address *daemon;
    const KeyPair *own_key;
    int max_per_rank;
    void *context;
    Lane *lanes; /* one for each port */
    Lane main;
    int64_t chunk_bytes;
    Cursor *cursors;       /* one for each rank */
    zmq_pollitem_t *items; /* one for each lane, plus EXTRA_POLL_ITEMS */

    /* The current transfer. */
    const Kd__Transfer *transfer;
    const Array *arrays;
    uint64_t job;
    _Atomic int64_t moved;
    int64_t total;
    double silence; /* how long chunks have been in flight on the ports, without progress on any */
} Streams;

enum { EXTRA_POLL_ITEMS = 3 };

bool streams_init(Streams *streams, const Kd__Welcome *welcome, const Address *daemon, const KeyPair *own_key,
                  void *socket, int max_per_rank, Fault *fault);
void streams_destroy(Streams *streams);

/* The transfer and the arrays must last until streams_end. */
bool streams_begin(Streams *streams, uint64_t job, const Kd__Transfer *transfer, const Array *arrays, Fault *fault);

/* Takes the rank's next chunk of at most `limit` bytes, for the caller to move. False if it has none left. The chunk's
 * `tag` is its offset in the caller's array. */
bool streams_take_chunk(Streams *streams, int rank, int64_t limit, Kd__Chunk *chunk);

/* A put or a get. */
Kd__Request streams_chunk_request(const Streams *streams, Kd__Chunk *chunk);

/* Sends what the windows allow. */
bool streams_push(Streams *streams, Fault *fault);

/* Whether a port has moved part of a chunk since the last call, which ends the silence. */
bool streams_have_progressed(Streams *streams);

/* Adds `listened` to the silence. False once that exceeds `limit`: the main socket may work while a rank is
 * unreachable. */
bool streams_check_liveness(Streams *streams, double listened, double limit, Fault *fault);

/* Takes a reply from any lane, which may be NULL for the main socket. Those of other jobs are ignored. */
bool streams_receive(Streams *streams, Lane *lane, const Kd__Reply *reply, zmq_msg_t *payload, Fault *fault);

/* Afterwards ZeroMQ holds no pointer into the arrays, however far the transfer had come. */
void streams_end(Streams *streams);

#endif
