#include "clients/c/streams.h"

#include "clients/c/now.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* How long a rank's chunks wait for its ports to answer, before they start to go through rank 0. */
static const double PORT_TIMEOUT_SECONDS = 0.5;
static const double QUICK_CHUNK_SECONDS = 0.05, SLOW_CHUNK_SECONDS = 1;
enum { IO_THREADS = 4, FIRST_CHUNK_BYTES = 128 << 10 };

bool streams_init(Streams *streams, const Kd__Welcome *welcome, const Address *daemon, const KeyPair *own_key,
                  void *socket, int max_per_rank, Fault *fault)
{
    if (welcome->ranks < 1 || welcome->window < 1 || welcome->chunk_bytes < 8 || welcome->chunk_bytes % 8 != 0)
        return refuse(fault, PROTOCOL, "the daemon's welcome makes no sense");
    *streams = (Streams){welcome, daemon, own_key, max_per_rank, .main.socket = socket};
    streams->lanes = calloc(welcome->n_ports + 1, sizeof *streams->lanes);
    streams->cursors = calloc((size_t)welcome->ranks, sizeof *streams->cursors);
    streams->items = calloc(welcome->n_ports + EXTRA_POLL_ITEMS, sizeof *streams->items);
    return (streams->lanes && streams->cursors && streams->items) || refuse(fault, MEMORY, "out of memory");
}

static void close_lanes(Streams *streams)
{
    for (size_t i = 0; streams->context && i < streams->welcome->n_ports; i++) {
        descriptor_forget(&streams->lanes[i].descriptor);
        wire_close(&streams->lanes[i].socket);
        streams->lanes[i] = (Lane){0};
    }
    wire_end_context(&streams->context);
}

void streams_destroy(Streams *streams)
{
    close_lanes(streams);
    free(streams->lanes);
    free(streams->cursors);
    free(streams->items);
    *streams = (Streams){0};
}

static Kd__Request new_request(const Streams *streams, Kd__Request__KindCase kind, uint64_t id)
{
    Kd__Request request = KD__REQUEST__INIT;
    request.id = id;
    request.instance = streams->welcome->instance;
    request.kind_case = kind;
    return request;
}

static bool encrypt_lane(const Streams *streams, const ProtobufCBinaryData *port_key, void *socket)
{
    return port_key->len == 0 ||
           (port_key->len == KEY_BYTES && key_pair_apply(streams->own_key, (const Key *)port_key->data, socket));
}

/* A lane that cannot be opened just never answers. */
static void open_lane(Streams *streams, size_t port)
{
    Lane *lane = &streams->lanes[port];
    Address address;
    Fault ignored;
    lane->opened_at = now();
    if (!streams->context && (streams->context = zmq_ctx_new()))
        zmq_ctx_set(streams->context, ZMQ_IO_THREADS, (int)MIN(streams->welcome->n_ports, IO_THREADS));
    if (!address_parse(streams->welcome->ports[port]->address, &address, &ignored) ||
        !(lane->socket = wire_socket(streams->context, ZMQ_DEALER)))
        return;
    if (strcmp(address.host, "*") == 0)
        snprintf(address.host, sizeof address.host, "%s",
                 streams->daemon->is_ipc ? "127.0.0.1" : streams->daemon->host);
    address.prefers_ipv6 = streams->daemon->host[0] == '[';
    const uint64_t io_thread = UINT64_C(1) << port % IO_THREADS;
    zmq_setsockopt(lane->socket, ZMQ_AFFINITY, &io_thread, sizeof io_thread);
    wire_set_option(lane->socket, ZMQ_RECONNECT_IVL_MAX, 60 * 1000);
    Kd__Empty empty = KD__EMPTY__INIT;
    Kd__Request ping = new_request(streams, KD__REQUEST__KIND_PING, 0);
    ping.ping = &empty;
    if (!encrypt_lane(streams, &streams->welcome->ports[port]->key, lane->socket) ||
        !address_attach(&address, lane->socket, zmq_connect) || wire_send(lane->socket, NULL, &ping.base, NULL) != 0)
        wire_close(&lane->socket);
}

/* The rank's least busy lane, or NULL if its window is full. */
static Lane *choose_lane(Streams *streams, int rank)
{
    const Kd__Welcome *welcome = streams->welcome;
    Lane *best = NULL;
    bool may_yet_answer = false;
    int considered = 0;
    for (size_t port = 0; port < welcome->n_ports && considered < streams->max_per_rank; port++) {
        Lane *lane = &streams->lanes[port];
        if (welcome->ports[port]->rank != rank)
            continue;
        considered++;
        if (lane->opened_at == 0)
            open_lane(streams, port);
        if (lane->answers && (!best || lane->in_flight < best->in_flight))
            best = lane;
        may_yet_answer |= lane->socket && now() < lane->opened_at + PORT_TIMEOUT_SECONDS;
    }
    if (!best && !may_yet_answer)
        best = &streams->main;
    return best && best->in_flight < welcome->window ? best : NULL;
}

static Overlap overlap_with(const Streams *streams, const Kd__Layout *layout, int rank)
{
    const Array *array = &streams->arrays[layout->role];
    Range share = {0, 0};
    if ((size_t)rank + 1 < layout->n_rank_offsets)
        share = (Range){layout->rank_offsets[rank], layout->rank_offsets[rank + 1] - layout->rank_offsets[rank]};
    return (Overlap){array->item_bytes, array->columns, {layout->first, array->items}, share};
}

static bool is_valid_layout(const Streams *streams, const Kd__Layout *layout)
{
    const size_t count = layout->n_rank_offsets;
    bool valid = (unsigned)layout->role < WIRE_ROLES && count >= 2 && count <= (size_t)streams->welcome->ranks + 1 &&
                 layout->rank_offsets[0] == 0;
    for (size_t i = 1; valid && i < count; i++)
        valid = layout->rank_offsets[i - 1] <= layout->rank_offsets[i];
    return valid && layout->first >= 0 &&
           layout->first <= layout->rank_offsets[count - 1] - streams->arrays[layout->role].items;
}

bool streams_begin(Streams *streams, uint64_t job, const Kd__Transfer *transfer, const Array *arrays, Fault *fault)
{
    streams->arrays = arrays;
    streams->job = job;
    streams->moved = streams->total = 0;
    streams->silence = 0;
    streams->chunk_bytes = FIRST_CHUNK_BYTES; /* the link may be slower in this direction, or by now */
    memset(streams->cursors, 0, sizeof *streams->cursors * (size_t)streams->welcome->ranks);
    for (size_t i = 0; i < transfer->n_layouts; i++) {
        if (!is_valid_layout(streams, transfer->layouts[i]))
            return refuse(fault, PROTOCOL, "the daemon has laid out an array in a way that makes no sense");
        streams->total += array_bytes(&arrays[transfer->layouts[i]->role]);
    }
    streams->transfer = transfer;
    return true;
}

bool streams_take_chunk(Streams *streams, int rank, int64_t limit, Kd__Chunk *chunk)
{
    for (Cursor *cursor = &streams->cursors[rank]; cursor->layout < streams->transfer->n_layouts;
         *cursor = (Cursor){cursor->layout + 1, 0}) {
        const Kd__Layout *layout = streams->transfer->layouts[cursor->layout];
        const Overlap overlap = overlap_with(streams, layout, rank);
        Span span;
        if (!overlap_next(&overlap, MIN(streams->welcome->chunk_bytes, limit), &cursor->done, &span))
            continue;
        kd__chunk__init(chunk);
        chunk->ticket = streams->transfer->ticket;
        chunk->rank = rank;
        chunk->role = layout->role;
        chunk->offset = span.rank_offset;
        chunk->bytes = span.bytes;
        chunk->tag = span.client_offset;
        return true;
    }
    return false;
}

Kd__Request streams_chunk_request(const Streams *streams, Kd__Chunk *chunk)
{
    const bool get = chunk->role == KD__ROLE__SOLUTION;
    Kd__Request request = new_request(streams, get ? KD__REQUEST__KIND_GET : KD__REQUEST__KIND_PUT, streams->job);
    *(get ? &request.get : &request.put) = chunk;
    return request;
}

/* Only the ports' sockets read the caller's memory in place, because only they can be closed to release it. */
static int fill_payload(const Array *array, const Kd__Chunk *chunk, bool in_place, zmq_msg_t *payload)
{
    if (in_place && array_is_plain(array))
        return zmq_msg_init_data(payload, array->data + chunk->tag, (size_t)chunk->bytes, NULL, NULL);
    if (zmq_msg_init_size(payload, (size_t)chunk->bytes) != 0)
        return -1;
    array_read(array, chunk->tag, chunk->bytes, zmq_msg_data(payload));
    return 0;
}

static bool send_chunk(Streams *streams, Lane *lane, Kd__Chunk *chunk, Fault *fault)
{
    const bool get = chunk->role == KD__ROLE__SOLUTION;
    const Kd__Request request = streams_chunk_request(streams, chunk);
    zmq_msg_t payload;
    if (!get && fill_payload(&streams->arrays[chunk->role], chunk, lane != &streams->main, &payload) != 0)
        return refuse(fault, MEMORY, "out of memory for a chunk");
    const int error = wire_send(lane->socket, NULL, &request.base, get ? NULL : &payload);
    if (lane->in_flight++ == 0)
        lane->waiting_since = now();
    return !error || refuse(fault, INTERNAL, "cannot send a chunk: %s", zmq_strerror(error));
}

static bool push_to_rank(Streams *streams, int rank, Fault *fault)
{
    Kd__Chunk chunk;
    for (Cursor before = streams->cursors[rank]; streams_take_chunk(streams, rank, streams->chunk_bytes, &chunk);
         before = streams->cursors[rank]) {
        Lane *lane = choose_lane(streams, rank);
        if (!lane) {
            streams->cursors[rank] = before;
            break;
        }
        if (!send_chunk(streams, lane, &chunk, fault))
            return false;
    }
    return true;
}

bool streams_push(Streams *streams, Fault *fault)
{
    for (int rank = 0; rank < streams->welcome->ranks; rank++)
        if (!push_to_rank(streams, rank, fault))
            return false;
    return true;
}

bool streams_have_progressed(Streams *streams)
{
    bool progressed = false;
    for (size_t port = 0; streams->transfer && port < streams->welcome->n_ports; port++)
        progressed |= streams->lanes[port].in_flight > 0 && descriptor_has_progressed(&streams->lanes[port].descriptor);
    if (progressed)
        streams->silence = 0;
    return progressed;
}

/* The ports may share one slow link, on which any of them can starve for a while. */
bool streams_check_liveness(Streams *streams, double listened, double limit, Fault *fault)
{
    const Kd__Port *awaited = NULL;
    for (size_t port = 0; streams->transfer && !awaited && port < streams->welcome->n_ports; port++)
        awaited = streams->lanes[port].in_flight > 0 ? streams->welcome->ports[port] : NULL;
    streams->silence = awaited ? streams->silence + listened : 0;
    return !awaited || streams->silence <= limit ||
           refuse(fault, TIMEOUT, "rank %d has not answered at %.200s for %g s", awaited->rank, awaited->address,
                  limit);
}

/* Chunks start small and grow while they return quickly. A tunnel hides the progress within one, so on a slow link they
 * must stay small. */
static void count_chunk(Streams *streams, Lane *lane, int64_t bytes)
{
    const double waited = now() - lane->waiting_since;
    if (bytes == streams->chunk_bytes && waited < QUICK_CHUNK_SECONDS)
        streams->chunk_bytes = MIN(2 * bytes, WIRE_CHUNK_BYTES);
    else if (bytes == streams->chunk_bytes && waited > SLOW_CHUNK_SECONDS)
        streams->chunk_bytes = MAX(bytes / 2, FIRST_CHUNK_BYTES);
    lane->in_flight--;
    lane->waiting_since = now();
    streams->silence = 0;
    streams->moved += bytes;
}

bool streams_receive(Streams *streams, Lane *lane, const Kd__Reply *reply, zmq_msg_t *payload, Fault *fault)
{
    if (lane && reply->kind_case == KD__REPLY__KIND_PROGRESS)
        lane->answers = true;
    if (!streams->transfer || reply->id != streams->job)
        return true;
    if (reply->kind_case == KD__REPLY__KIND_FAILURE) {
        fault_from_wire(fault, reply->failure);
        return false;
    }
    if (reply->kind_case != KD__REPLY__KIND_CHUNK)
        return true;
    const Kd__Chunk *chunk = reply->chunk;
    if (chunk->role == KD__ROLE__SOLUTION) {
        const Array *solution = &streams->arrays[KD__ROLE__SOLUTION];
        if (chunk->bytes != (int64_t)zmq_msg_size(payload) || chunk->tag < 0 ||
            chunk->tag > array_bytes(solution) - chunk->bytes)
            return refuse(fault, PROTOCOL, "the daemon has sent a chunk that lies outside the solution");
        array_write(solution, chunk->tag, chunk->bytes, zmq_msg_data(payload));
    }
    count_chunk(streams, lane ? lane : &streams->main, chunk->bytes);
    return true;
}

void streams_end(Streams *streams)
{
    for (size_t i = 0; streams->transfer && i < streams->welcome->n_ports; i++)
        if (streams->lanes[i].in_flight > 0)
            close_lanes(streams);
    streams->main.in_flight = 0;
    streams->transfer = NULL;
}
