/* Framing: a message is a protobuf header and at most one raw payload. Nothing here blocks. */
#ifndef PROTO_WIRE_H
#define PROTO_WIRE_H

#include "proto/krylovd.pb-c.h"

#include <stdbool.h>
#include <zmq.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "payloads are little-endian, and are sent without conversion");

enum {
    WIRE_PROTOCOL = 2,
    WIRE_OLDEST_PROTOCOL = 1,
    WIRE_CHUNK_BYTES = 4 << 20,
    WIRE_HEADER_BYTES = 1 << 20, /* of a request */
    WIRE_WINDOW = 4,
    WIRE_OPTIONS_BYTES = 4096,
    WIRE_GROUP_NAME_BYTES = 255,
    WIRE_NAME_BYTES = 255,
    WIRE_MAX_MEMBERS = 1 << 16,
    WIRE_MAX_COLUMNS = 1 << 16,
    WIRE_ROLES = KD__ROLE__FIELD_LABELS + 1,
};

/* The routing id of a connection to a ROUTER socket. */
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

/* False if no message is ready. `routed` is for a ROUTER. Close the envelope after use. */
bool wire_receive(void *socket, bool routed, Envelope *envelope);
void envelope_close(Envelope *envelope);

/* Returns 0 or an errno. `peer` is for a ROUTER. The payload may be NULL, and is always closed. */
int wire_send(void *socket, const Peer *peer, const ProtobufCMessage *header, zmq_msg_t *payload);

/* Its two steps. The first fails only for lack of memory, and closes the payload then. */
bool wire_pack(const ProtobufCMessage *header, zmq_msg_t *packed, zmq_msg_t *payload);
int wire_send_packed(void *socket, const Peer *peer, zmq_msg_t *packed, zmq_msg_t *payload);

/* A ZMQ_PAIR with an unbounded receive queue, attached by zmq_bind or zmq_connect; or NULL. */
void *wire_pair(void *context, int (*attach)(void *socket, const char *endpoint), const char *address);

/* A monitor of `socket` for disconnects, authentication failures and `more_events` (ZMQ_EVENT_...); or NULL. */
void *wire_watch(void *context, void *socket, int more_events);
void wire_close_watched(void **socket, void **watch);

/* The layout of ZeroMQ's monitor events. */
typedef struct __attribute__((packed)) {
    uint16_t kind;
    int32_t descriptor;
} WireEvent;

/* False if no event is ready. */
bool wire_next_event(void *watch, WireEvent *event);

/* A deep copy, to be freed like an unpacked message; or NULL. */
void *message_copy(const ProtobufCMessage *message);

/* A repeated field in one allocation: `count` pointers, then the initialised messages. Or NULL. */
void *messages_new(const ProtobufCMessageDescriptor *type, size_t count);

/* A cryptographically random number, never 0. */
uint64_t wire_secret(void);

#endif
