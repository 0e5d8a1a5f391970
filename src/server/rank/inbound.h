/* Request parsing and replies, common to all of the daemon's sockets. */
#ifndef SERVER_RANK_INBOUND_H
#define SERVER_RANK_INBOUND_H

#include "proto/fault.h"
#include "src/server/rank/store.h"
#include "src/server/settings/limits.h"

typedef struct {
    void *socket;
    Envelope envelope;
    Kd__Request *request;
    size_t request_bytes; /* of memory, which may be many times its header's */
} Inbound;

/* Call before any socket is served. */
void inbound_set_limits(const Limits *limits);
int inbound_chunk_bytes(void);

/* False if no message is ready. A malformed message gets an error reply here, and leaves `request` NULL. */
bool inbound_receive(void *socket, Inbound *inbound);
void inbound_close(Inbound *inbound);

/* These return 0 or an errno. */
int send_failure(void *socket, const Peer *peer, uint64_t id, const Fault *fault);
int send_chunk_reply(void *socket, const Peer *peer, const Kd__Request *request, zmq_msg_t *payload);

void fault_from_error(Fault *fault, const Error *err);

/* Checks the header of a put or get. */
bool inbound_chunk(Inbound *inbound, Chunk *chunk, Fault *fault);

/* Refuses a request that would add to a backlog which has passed its limit. */
bool inbound_check_backlog(const Kd__Request *request, Store *store, const Backlog *backlog, Fault *fault);

/* Serves a put or get for this rank, and replies on success. */
bool inbound_serve_chunk(Inbound *inbound, Store *store, Backlog *backlog, Fault *fault);

/* Serves one put or get on a shared buffer's connection. False if that is closed, or its client breaks the framing or
 * reads no replies. */
bool inbound_serve_shared_chunk(int connection, Store *store, char *buffer, int64_t bytes);

#endif
