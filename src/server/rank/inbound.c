#include "src/server/rank/inbound.h"

#include "proto/handover.h"
#include "src/server/monitor/journal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>

static int max_header_bytes = WIRE_HEADER_BYTES, max_chunk_bytes = WIRE_CHUNK_BYTES;

void inbound_set_limits(const Limits *limits)
{
    max_header_bytes = (int)limits->header_bytes;
    max_chunk_bytes = (int)limits->chunk_bytes / 8 * 8; /* so that no chunk splits a number */
}

int inbound_chunk_bytes(void) { return max_chunk_bytes; }

static void *allocate_counted(void *total, size_t bytes)
{
    enum { MALLOC_OVERHEAD = 24 };
    *(size_t *)total += bytes + MALLOC_OVERHEAD;
    return malloc(bytes);
}

static void free_counted(void *total, void *memory)
{
    (void)total;
    free(memory);
}

static bool read_header(Inbound *inbound, Fault *fault)
{
    zmq_msg_t *header = &inbound->envelope.header;
    if (zmq_msg_size(header) > (size_t)max_header_bytes)
        return refuse(fault, PROTOCOL, "a header of %zu bytes is over the limit of %d", zmq_msg_size(header),
                      max_header_bytes);
    ProtobufCAllocator counting = {allocate_counted, free_counted, &inbound->request_bytes};
    inbound->request_bytes = 0;
    inbound->request = kd__request__unpack(&counting, zmq_msg_size(header), zmq_msg_data(header));
    if (!inbound->request)
        return refuse(fault, PROTOCOL, "the header is not a krylovd request");
    if (inbound->envelope.has_extra_frames)
        return refuse(fault, PROTOCOL, "a message has a header and at most one payload, but this one has more frames");
    if (inbound->request->kind_case == KD__REQUEST__KIND__NOT_SET)
        return refuse(fault, PROTOCOL, "the request is empty, or of a kind that this daemon does not know");
    return true;
}

static void drop_request(Inbound *inbound)
{
    if (inbound->request)
        kd__request__free_unpacked(inbound->request, NULL);
    inbound->request = NULL;
}

bool inbound_receive(void *socket, Inbound *inbound)
{
    Fault fault;
    inbound->socket = socket;
    inbound->request = NULL;
    if (!wire_receive(socket, true, &inbound->envelope))
        return false;
    if (!read_header(inbound, &fault)) {
        send_failure(socket, &inbound->envelope.peer, inbound->request ? inbound->request->id : 0, &fault);
        journal_request(NULL, inbound->request, &fault);
        drop_request(inbound);
    }
    return true;
}

void inbound_close(Inbound *inbound)
{
    drop_request(inbound);
    envelope_close(&inbound->envelope);
}

int send_failure(void *socket, const Peer *peer, uint64_t id, const Fault *fault)
{
    Kd__Failure failure = fault_to_wire(fault);
    Kd__Reply reply = KD__REPLY__INIT;
    reply.id = id;
    reply.kind_case = KD__REPLY__KIND_FAILURE;
    reply.failure = &failure;
    return wire_send(socket, peer, &reply.base, NULL);
}

static Kd__Chunk *chunk_of(const Kd__Request *request)
{
    return request->kind_case == KD__REQUEST__KIND_PUT ? request->put : request->get;
}

int send_chunk_reply(void *socket, const Peer *peer, const Kd__Request *request, zmq_msg_t *payload)
{
    Kd__Chunk echo = *chunk_of(request);
    echo.base.n_unknown_fields = 0; /* which could fill a whole header */
    Kd__Reply reply = KD__REPLY__INIT;
    reply.id = request->id;
    reply.kind_case = KD__REPLY__KIND_CHUNK;
    reply.chunk = &echo;
    return wire_send(socket, peer, &reply.base, payload);
}

void fault_from_error(Fault *fault, const Error *err)
{
    static const Kd__Status statuses[] = {[STATUS_OK] = KD__STATUS__OK,
                                          [STATUS_BAD_INPUT] = KD__STATUS__INPUT,
                                          [STATUS_NOT_FINITE] = KD__STATUS__NOT_FINITE,
                                          [STATUS_PRECONDITIONER] = KD__STATUS__PRECONDITIONER,
                                          [STATUS_NO_MEMORY] = KD__STATUS__MEMORY,
                                          [STATUS_DEVICE] = KD__STATUS__DEVICE,
                                          [STATUS_CANCELLED] = KD__STATUS__CANCELLED,
                                          [STATUS_INTERNAL] = KD__STATUS__INTERNAL};
    fault_set(fault, statuses[err->status], "%s", err->message);
}

static bool read_chunk(const Kd__Chunk *given, Chunk *chunk, Fault *fault)
{
    if ((unsigned)given->role >= WIRE_ROLES)
        return refuse(fault, PROTOCOL, "a chunk has the unknown role %d", (int)given->role);
    if (given->bytes < 1 || given->bytes > max_chunk_bytes)
        return refuse(fault, PROTOCOL, "a chunk has from 1 to %d bytes, not %" PRId64, max_chunk_bytes, given->bytes);
    *chunk = (Chunk){given->ticket, given->rank, given->role, given->offset, given->bytes};
    return true;
}

bool inbound_chunk(Inbound *inbound, Chunk *chunk, Fault *fault)
{
    const size_t payload = zmq_msg_size(&inbound->envelope.payload);
    return read_chunk(chunk_of(inbound->request), chunk, fault) &&
           (inbound->request->kind_case == KD__REQUEST__KIND_GET || payload == (size_t)chunk->bytes ||
            refuse(fault, PROTOCOL, "a chunk declares %" PRId64 " bytes but carries %zu", chunk->bytes, payload));
}

/* A user who is at the limit can still download a solution, with a full window on each of a rank's usual ports. */
bool inbound_check_backlog(const Kd__Request *request, Store *store, const Backlog *backlog, Fault *fault)
{
    enum { EXEMPT_CHUNKS = 4 * WIRE_WINDOW };
    const int64_t allowance =
        request->kind_case == KD__REQUEST__KIND_GET ? store_host_allowance(store, request->get->ticket) : 0;
    return backlog_check(backlog, (int64_t)EXEMPT_CHUNKS * max_chunk_bytes, allowance, fault);
}

bool inbound_serve_chunk(Inbound *inbound, Store *store, Backlog *backlog, Fault *fault)
{
    Chunk chunk;
    Error err;
    zmq_msg_t fetched;
    const bool get = inbound->request->kind_case == KD__REQUEST__KIND_GET;
    if (!inbound_chunk(inbound, &chunk, fault) ||
        (get && !inbound_check_backlog(inbound->request, store, backlog, fault)))
        return false;
    if (get && zmq_msg_init_size(&fetched, (size_t)chunk.bytes) != 0)
        return refuse(fault, MEMORY, "the daemon is out of host memory for a chunk");
    void *bytes = zmq_msg_data(get ? &fetched : &inbound->envelope.payload);
    if (store_copy(store, &chunk, get ? ACCESS_GET : ACCESS_PUT, bytes, &err) == STATUS_OK) {
        if (get)
            backlog_add(backlog, &fetched);
        send_chunk_reply(inbound->socket, &inbound->envelope.peer, inbound->request, get ? &fetched : NULL);
        return true;
    }
    if (get)
        zmq_msg_close(&fetched);
    fault_from_error(fault, &err);
    return false;
}

static bool copy_shared_chunk(const Kd__Request *request, Store *store, char *buffer, int64_t bytes, Fault *fault)
{
    Chunk chunk;
    Error err;
    const bool get = request->kind_case == KD__REQUEST__KIND_GET;
    if (!get && request->kind_case != KD__REQUEST__KIND_PUT)
        return refuse(fault, PROTOCOL, "a shared buffer's connection takes only put and get");
    const int64_t offset = chunk_of(request)->buffer_offset;
    if (!read_chunk(chunk_of(request), &chunk, fault))
        return false;
    if (offset < 0 || offset > bytes - chunk.bytes)
        return refuse(fault, INPUT, "%" PRId64 " bytes at %" PRId64 " lie outside a shared buffer of %" PRId64 " bytes",
                      chunk.bytes, offset, bytes);
    if (store_copy(store, &chunk, get ? ACCESS_GET : ACCESS_PUT, buffer + offset, &err) == STATUS_OK)
        return true;
    fault_from_error(fault, &err);
    return false;
}

bool inbound_serve_shared_chunk(int connection, Store *store, char *buffer, int64_t bytes)
{
    uint8_t packet[HANDOVER_PACKET_BYTES];
    const ssize_t size = recv(connection, packet, sizeof packet, 0);
    Kd__Request *request = size > 0 ? kd__request__unpack(NULL, (size_t)size, packet) : NULL;
    if (!request)
        return false;
    Fault fault;
    Kd__Failure failure;
    Kd__Reply reply = KD__REPLY__INIT;
    reply.id = request->id;
    if (copy_shared_chunk(request, store, buffer, bytes, &fault)) {
        reply.kind_case = KD__REPLY__KIND_CHUNK;
        reply.chunk = chunk_of(request);
    } else {
        failure = fault_to_wire(&fault);
        reply.kind_case = KD__REPLY__KIND_FAILURE;
        reply.failure = &failure;
    }
    const bool sent = kd__reply__get_packed_size(&reply) <= sizeof packet &&
                      send(connection, packet, kd__reply__pack(&reply, packet), MSG_NOSIGNAL) > 0;
    kd__request__free_unpacked(request, NULL);
    return sent;
}
