/* Framing: a message is a protobuf header and at most one raw payload. Nothing here blocks. */
#ifndef PROTO_WIRE_H
#define PROTO_WIRE_H

#include "proto/krylovd.pb-c.h"

#include <stdbool.h>
#include <zmq.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "payloads are little-endian, and are sent as they lie");

enum {
    WIRE_PROTOCOL = 1,
    WIRE_CHUNK_BYTES = 4 << 20,
    WIRE_HEADER_BYTES = 1 << 20, /* of a request */
    WIRE_WINDOW = 4,
    WIRE_OPTIONS_BYTES = 4096,
    WIRE_GROUP_NAME_BYTES = 255,
    WIRE_NAME_BYTES = 255,
    WIRE_MAX_MEMBERS = 1 << 16,
    WIRE_MAX_COLUMNS = 1 << 16,
    WIRE_ROLES = KD__ROLE__CPR_WEIGHTS + 1,
};

/* A connection to a ROUTER socket. */
typedef struct {
    uint8_t size, bytes[255];
} Peer;

typedef struct {
    Peer peer;
    zmq_msg_t header, payload;
    bool has_extra_frames;
} Envelope;

/* A ZMQ_ROUTER or ZMQ_DEALER with the limits and keep-alive that the protocol relies on, or NULL. */
void *wire_socket(void *context, int type);
void wire_set_option(void *socket, int option, int value);

/* Closes the socket, if any, and clears the pointer. */
void wire_close(void **socket);
void wire_end_context(void **context);

/* False if nothing waits. `routed` is for a ROUTER. Close the envelope after use. */
bool wire_receive(void *socket, bool routed, Envelope *envelope);
void envelope_close(Envelope *envelope);

/* 0 or an errno. `peer` is for a ROUTER. The payload may be NULL, and is closed whatever happens. */
int wire_send(void *socket, const Peer *peer, const ProtobufCMessage *header, zmq_msg_t *payload);

/* A ZMQ_PAIR that never makes its peer wait, after zmq_bind or zmq_connect; or NULL. */
void *wire_pair(void *context, int (*attach)(void *socket, const char *endpoint), const char *address);

/* A socket that reports each broken connection of `socket`, each key that was not admitted, and any further
 * ZMQ_EVENT_...; or NULL. One for each context. */
void *wire_watch(void *context, void *socket, int more_events);
void wire_close_watched(void **socket, void **watch);

/* As ZeroMQ's monitor lays it out. */
typedef struct __attribute__((packed)) {
    uint16_t kind;
    int32_t descriptor;
} WireEvent;

/* False if no report waits. */
bool wire_next_event(void *watch, WireEvent *event);

/* A copy that shares nothing, to be freed like an unpacked message; or NULL. */
void *message_copy(const ProtobufCMessage *message);

/* A repeated field, in one block: `count` pointers, followed by the fresh messages that they point to. Or NULL. */
void *messages_new(const ProtobufCMessageDescriptor *type, size_t count);

/* A number that nobody can guess, and never 0. */
uint64_t wire_secret(void);

#endif
