#include "proto/wire.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

void wire_set_option(void *socket, int option, int value) { zmq_setsockopt(socket, option, &value, sizeof value); }

void *wire_socket(void *context, int type)
{
    void *socket = context ? zmq_socket(context, type) : NULL;
    if (!socket)
        return NULL;
    wire_set_option(socket, ZMQ_LINGER, 0);
    /* ZeroMQ's heartbeats drop busy connections. TCP keep-alive detects a dead host in two minutes. */
    wire_set_option(socket, ZMQ_TCP_KEEPALIVE, 1);
    wire_set_option(socket, ZMQ_TCP_KEEPALIVE_IDLE, 60);
    wire_set_option(socket, ZMQ_TCP_KEEPALIVE_INTVL, 10);
    wire_set_option(socket, ZMQ_TCP_KEEPALIVE_CNT, 6);
    if (type == ZMQ_ROUTER) {
        const int64_t max_frame = WIRE_CHUNK_BYTES + 1024;
        zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &max_frame, sizeof max_frame);
        wire_set_option(socket, ZMQ_ROUTER_MANDATORY, 1);
        wire_set_option(socket, ZMQ_RCVHWM, 4 * WIRE_WINDOW);
        wire_set_option(socket, ZMQ_SNDHWM, 256);
        wire_set_option(socket, ZMQ_BACKLOG, 4096);
    } else {
        /* A client that makes no call for weeks must still accept the daemon's probes. */
        wire_set_option(socket, ZMQ_RCVHWM, 0);
    }
    return socket;
}

void wire_close(void **socket)
{
    if (*socket)
        zmq_close(*socket);
    *socket = NULL;
}

void wire_end_context(void **context)
{
    while (*context && zmq_ctx_term(*context) != 0 && errno == EINTR)
        continue;
    *context = NULL;
}

static bool receive_frame(void *socket, zmq_msg_t *frame)
{
    while (zmq_msg_recv(frame, socket, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

bool wire_receive(void *socket, bool routed, Envelope *envelope)
{
    envelope->peer.size = 0;
    envelope->has_extra_frames = false;
    zmq_msg_init(&envelope->header);
    zmq_msg_init(&envelope->payload);
    if (!receive_frame(socket, &envelope->header))
        return false;
    if (routed) {
        envelope->peer.size = (uint8_t)zmq_msg_size(&envelope->header);
        memcpy(envelope->peer.bytes, zmq_msg_data(&envelope->header), envelope->peer.size);
        receive_frame(socket, &envelope->header);
    }
    if (zmq_msg_more(&envelope->header))
        receive_frame(socket, &envelope->payload);
    while (zmq_msg_more(&envelope->payload) && receive_frame(socket, &envelope->payload))
        envelope->has_extra_frames = true;
    return true;
}

void envelope_close(Envelope *envelope)
{
    zmq_msg_close(&envelope->header);
    zmq_msg_close(&envelope->payload);
}

static int send_frame(void *socket, zmq_msg_t *frame, bool more)
{
    while (zmq_msg_send(frame, socket, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0)) < 0)
        if (errno != EINTR)
            return errno;
    return 0;
}

static int send_peer(void *socket, const Peer *peer)
{
    while (zmq_send(socket, peer->bytes, peer->size, ZMQ_DONTWAIT | ZMQ_SNDMORE) < 0)
        if (errno != EINTR)
            return errno;
    return 0;
}

bool wire_pack(const ProtobufCMessage *header, zmq_msg_t *packed, zmq_msg_t *payload)
{
    const bool allocated = zmq_msg_init_size(packed, protobuf_c_message_get_packed_size(header)) == 0;
    if (allocated)
        protobuf_c_message_pack(header, zmq_msg_data(packed));
    else if (payload)
        zmq_msg_close(payload);
    return allocated;
}

int wire_send_packed(void *socket, const Peer *peer, zmq_msg_t *packed, zmq_msg_t *payload)
{
    int error = peer ? send_peer(socket, peer) : 0;
    if (!error)
        error = send_frame(socket, packed, payload);
    if (!error && payload)
        error = send_frame(socket, payload, false);
    zmq_msg_close(packed);
    if (payload)
        zmq_msg_close(payload);
    return error;
}

int wire_send(void *socket, const Peer *peer, const ProtobufCMessage *header, zmq_msg_t *payload)
{
    zmq_msg_t packed;
    return wire_pack(header, &packed, payload) ? wire_send_packed(socket, peer, &packed, payload) : ENOMEM;
}

void *wire_pair(void *context, int (*attach)(void *socket, const char *endpoint), const char *address)
{
    void *pair = zmq_socket(context, ZMQ_PAIR);
    if (!pair)
        return NULL;
    wire_set_option(pair, ZMQ_LINGER, 0);
    wire_set_option(pair, ZMQ_RCVHWM, 0); /* a full queue would stop ZeroMQ's I/O thread */
    if (attach(pair, address) != 0)
        wire_close(&pair);
    return pair;
}

void *wire_watch(void *context, void *socket, int more_events)
{
    char address[64];
    snprintf(address, sizeof address, "inproc://watch-%p", socket);
    const int events = ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | more_events;
    return socket && zmq_socket_monitor(socket, address, events) == 0 ? wire_pair(context, zmq_connect, address) : NULL;
}

void wire_close_watched(void **socket, void **watch)
{
    if (*socket) /* an event with no reader would block ZeroMQ's I/O thread */
        zmq_socket_monitor(*socket, NULL, 0);
    wire_close(socket);
    wire_close(watch);
}

bool wire_next_event(void *watch, WireEvent *event)
{
    Envelope envelope;
    if (!wire_receive(watch, false, &envelope))
        return false;
    memcpy(event, zmq_msg_data(&envelope.header), sizeof *event);
    envelope_close(&envelope);
    return true;
}

void *message_copy(const ProtobufCMessage *message)
{
    uint8_t *packed = malloc(protobuf_c_message_get_packed_size(message) + 1);
    void *copy =
        packed ? protobuf_c_message_unpack(message->descriptor, NULL, protobuf_c_message_pack(message, packed), packed)
               : NULL;
    free(packed);
    return copy;
}

void *messages_new(const ProtobufCMessageDescriptor *type, size_t count)
{
    void **pointers = malloc(1 + count * (sizeof(void *) + type->sizeof_message));
    for (size_t i = 0; pointers && i < count; i++) {
        pointers[i] = (char *)(pointers + count) + i * type->sizeof_message;
        protobuf_c_message_init(type, pointers[i]);
    }
    return pointers;
}

uint64_t wire_secret(void)
{
    uint64_t secret = 0;
    while (getrandom(&secret, sizeof secret, 0) < 0 && errno == EINTR)
        continue;
    return secret | 1;
}
