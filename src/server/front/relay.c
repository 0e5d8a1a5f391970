#include "src/server/front/relay.h"

#include "src/server/jobs/replies.h"

#include <stdlib.h>

/* Chunks of cancelled jobs may still be queued, so even a client that respects its window may exceed it here. */
enum { MAX_RELAYS = 4 * WIRE_WINDOW };
enum { MAX_REQUEST_BYTES = 4096 }; /* it is held uncounted */

typedef struct {
    Task task; /* first, so that a Task * can be cast back */
    Payload payload;
    Requester requester;
    Kd__Request *request;
    zmq_msg_t bytes;
} Relay;

static void finish_relay(void *registry, Task *task)
{
    Relay *relay = (Relay *)task;
    Session *session = requester_session(registry, &relay->requester);
    const bool sends_bytes = session && task->outcome.status == STATUS_OK && task->command->kind == COMMAND_GET;
    if (session)
        session->relays--;
    if (session && task->outcome.status == STATUS_OK) {
        session_note_send(registry, session,
                          send_chunk_reply(((Registry *)registry)->socket, &session->peer, relay->request,
                                           sends_bytes ? &relay->bytes : NULL));
    } else if (session) {
        Fault fault;
        fault_from_error(&fault, &task->outcome);
        reply_failure(registry, session, relay->requester.request, &fault);
    }
    if (!sends_bytes)
        zmq_msg_close(&relay->bytes);
    kd__request__free_unpacked(relay->request, NULL);
    task_free(registry, task);
}

static bool enqueue_relay(Registry *registry, Session *session, Inbound *inbound, const Chunk *chunk, Fault *fault)
{
    const bool get = inbound->request->kind_case == KD__REQUEST__KIND_GET;
    Relay *relay = calloc(1, sizeof *relay);
    if (!relay ||
        !(relay->task.command = command_new(
              &(Command){.kind = get ? COMMAND_GET : COMMAND_PUT, .first = chunk->rank, .ranks = 1, .chunk = *chunk},
              "")) ||
        zmq_msg_init_size(&relay->bytes, get ? (size_t)chunk->bytes : 0) != 0) {
        task_free(registry, (Task *)relay);
        return refuse(fault, MEMORY, "the daemon is out of host memory for a chunk");
    }
    if (!get)
        zmq_msg_move(&relay->bytes, &inbound->envelope.payload);
    backlog_add(session->backlog, &relay->bytes);
    relay->payload.in = relay->payload.out = zmq_msg_data(&relay->bytes);
    relay->task.payloads = &relay->payload;
    relay->task.account = session->account;
    relay->task.finish = finish_relay;
    relay->requester = requester_of(session, inbound->request->id);
    relay->request = inbound->request;
    inbound->request = NULL;
    session->relays++;
    registry->relayed_bytes += chunk->bytes;
    queue_add(registry->options.queue, &relay->task);
    return true;
}

bool relay_chunk(Registry *registry, Session *session, Inbound *inbound, Fault *fault)
{
    Chunk chunk;
    if (!inbound_chunk(inbound, &chunk, fault))
        return false;
    if (chunk.rank == 0)
        return inbound_serve_chunk(inbound, registry->options.store, session->backlog, fault);
    if (chunk.rank < 0 || chunk.rank >= registry->options.ranks)
        return refuse(fault, PROTOCOL, "a chunk is for rank %d of %d", chunk.rank, registry->options.ranks);
    if (inbound->request_bytes > MAX_REQUEST_BYTES)
        return refuse(fault, PROTOCOL, "the header of a chunk is too large to be relayed");
    if (session->relays >= MAX_RELAYS)
        return refuse(fault, PROTOCOL, "more than the window of %d chunks await their replies", WIRE_WINDOW);
    return inbound_check_backlog(inbound->request, registry->options.store, session->backlog, fault) &&
           enqueue_relay(registry, session, inbound, &chunk, fault);
}
