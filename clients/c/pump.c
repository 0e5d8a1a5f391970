#include "clients/c/pump.h"

#include "clients/c/copiers.h"
#include "clients/c/now.h"
#include "clients/c/request.h"
#include "clients/c/send.h"

#include <sys/eventfd.h>
#include <sys/param.h>

enum { MAX_POLL_MILLISECONDS = 100 };
static const double PING_SECONDS = 0.09, QUIET_SECONDS = 0.05;

void client_fail(kd_client *client, const Fault *fault)
{
    if (!client->loss.status)
        client->loss = *fault;
    while (client_first_request(client))
        request_abandon(client_first_request(client), &client->loss);
    copiers_destroy(client);
    streams_destroy(&client->streams);
    descriptor_forget(&client->descriptor);
    if (client->socket)
        wire_set_option(client->socket, ZMQ_LINGER, 0);
    wire_close_watched(&client->socket, &client->watch);
}

static bool is_held(const kd_client *client, uint64_t id)
{
    const kd_matrix *matrix = LIST_FIRST(&client->matrices);
    while (matrix && matrix->id != id)
        matrix = LIST_NEXT(matrix, in_client);
    return matrix;
}

static bool ends_the_connection(const Kd__Reply *reply)
{
    const Kd__Status status = reply->kind_case == KD__REPLY__KIND_FAILURE ? reply->failure->status : KD__STATUS__OK;
    return status == KD__STATUS__LOST || (status == KD__STATUS__REFUSED && reply->id == 0);
}

static void dispatch(kd_client *client, Lane *lane, Kd__Reply **reply, zmq_msg_t *payload)
{
    const Kd__Reply *given = *reply;
    kd_request *current = client_first_request(client);
    Fault fault;
    if (!lane && ends_the_connection(given)) {
        fault_from_wire(&client->loss, given->failure);
    } else if (lane || given->kind_case == KD__REPLY__KIND_CHUNK) {
        if (!streams_receive(&client->streams, lane, given, payload, &fault))
            request_interrupt(current, &fault);
    } else if (given->id != 0 && given->id == client->question && !client->answer) {
        client->answer = *reply;
        *reply = NULL;
    } else if (current && current->state != REQUEST_QUEUED && given->id == current->id) {
        request_receive(current, reply, payload);
    } else if (given->kind_case == KD__REPLY__KIND_DONE && !is_held(client, given->done->matrix)) {
        client_send_release(client, given->done->matrix); /* made for a call that has given up waiting */
    }
}

static void drain(kd_client *client, Lane *lane)
{
    void **socket = lane ? &lane->socket : &client->socket; /* which a reply may lead to closing */
    for (Envelope envelope; *socket && !client->loss.status && wire_receive(*socket, false, &envelope);) {
        Kd__Reply *reply = kd__reply__unpack(NULL, zmq_msg_size(&envelope.header), zmq_msg_data(&envelope.header));
        descriptor_track(lane ? &lane->descriptor : &client->descriptor, zmq_msg_get(&envelope.header, ZMQ_SRCFD));
        client->silence = 0;
        client->awaits_pong &= lane != NULL;
        if (reply)
            dispatch(client, lane, &reply, &envelope.payload);
        else if (!lane)
            fault_set(&client->loss, KD__STATUS__PROTOCOL, "the reply from %s is not krylovd's", client->address_text);
        if (reply)
            kd__reply__free_unpacked(reply, NULL);
        envelope_close(&envelope);
    }
}

static void record_disconnect(kd_client *client, bool unlisted)
{
    char log[600] = "";
    if (!client->greeting) {
        client->refusal = contact_explain_disconnect(&client->contact, &client->endpoint, &client->key, unlisted,
                                                     &client->last_probe, &client->loss);
        return;
    }
    if (client->daemon.pid)
        private_daemon_read_log(&client->daemon, log, sizeof log);
    fault_set(&client->loss, KD__STATUS__LOST,
              "the daemon at %s has stopped, died or restarted, or the connection broke; its matrices are gone",
              client->address_text);
    fault_add_lines(&client->loss, *log ? ". Its log ends:\n" : "");
    fault_add_lines(&client->loss, log);
}

static void read_sockets(kd_client *client, int milliseconds)
{
    enum { MAIN, MONITOR, WAKE };
    Streams *streams = &client->streams;
    zmq_pollitem_t few[EXTRA_POLL_ITEMS], *items = streams->transfer ? streams->items : few;
    const size_t ports = streams->transfer ? streams->welcome->n_ports : 0;
    int count = EXTRA_POLL_ITEMS;
    WireEvent event;
    eventfd_t wakes;
    items[MAIN] = (zmq_pollitem_t){.socket = client->socket, .events = ZMQ_POLLIN};
    items[MONITOR] = (zmq_pollitem_t){.socket = client->watch, .events = ZMQ_POLLIN};
    items[WAKE] = (zmq_pollitem_t){.fd = client->wake_signal, .events = ZMQ_POLLIN};
    for (size_t port = 0; port < ports; port++)
        if (streams->lanes[port].socket)
            items[count++] = (zmq_pollitem_t){.socket = streams->lanes[port].socket, .events = ZMQ_POLLIN};
    if (zmq_poll(items, count, milliseconds) <= 0)
        return;
    if (items[WAKE].revents)
        eventfd_read(client->wake_signal, &wakes);
    for (size_t port = 0; port < ports; port++)
        drain(client, &streams->lanes[port]);
    drain(client, NULL); /* first, since the daemon's last reply may explain a disconnect */
    if (items[MONITOR].revents && !client->loss.status && wire_next_event(client->watch, &event))
        record_disconnect(client, event.kind == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH);
}

/* Only time spent listening counts as silence, so that a client that was suspended does not blame the daemon. On a slow
 * link one message may take longer than the limit, so its bytes count too. A second ping would only queue behind it. */
static void check_liveness(kd_client *client, double listened)
{
    kd_request *current = client_first_request(client);
    Fault fault;
    listened = MIN(listened, 2e-3 * MAX_POLL_MILLISECONDS);
    const bool ports_progress = client->streams.silence > QUIET_SECONDS && streams_have_progressed(&client->streams);
    const bool main_progresses = client->silence > QUIET_SECONDS && descriptor_has_progressed(&client->descriptor);
    client->silence = ports_progress || main_progresses ? 0 : client->silence + listened;
    if (client->silence > client->settings.silence_timeout) {
        fault_set(&client->loss, KD__STATUS__LOST, "the daemon at %s has not answered for %g s", client->address_text,
                  client->settings.silence_timeout);
    } else if (!streams_check_liveness(&client->streams, listened, client->settings.silence_timeout + 1, &fault)) {
        request_interrupt(current, &fault);
    } else if (current && current->state != REQUEST_QUEUED && !client->awaits_pong &&
               now() > client->last_ping + PING_SECONDS) {
        client->awaits_pong = true;
        client->last_ping = now();
        client_send_empty(client, KD__REQUEST__KIND_PING, current->id);
    }
}

static void advance(kd_client *client)
{
    for (const kd_request *previous = NULL;
         client_first_request(client) && client_first_request(client) != previous && !client->loss.status;) {
        previous = client_first_request(client);
        request_advance(client_first_request(client));
    }
    if (client->loss.status)
        client_fail(client, &client->loss);
}

void pump(kd_client *client, double until)
{
    const kd_request *first = client_first_request(client);
    advance(client);
    if (client->loss.status || client_first_request(client) != first)
        return;
    const double start = now();
    read_sockets(client, milliseconds_until(first ? MIN(until, first->deadline) : until, MAX_POLL_MILLISECONDS));
    if (client->greeting && !client->loss.status)
        check_liveness(client, now() - start);
    advance(client);
}

Kd__Reply *client_query(kd_client *client, Kd__Request *request, Kd__Reply__KindCase kind, double seconds, Fault *fault)
{
    const double deadline = now() + seconds;
    request->id = client->question = ++client->last_id;
    client_send(client, request, NULL);
    while (!client->answer && !client->loss.status && now() < deadline &&
           !contact_is_outdated(client->connection_file, &client->contact))
        pump(client, deadline);
    Kd__Reply *answer = client->answer;
    client->answer = NULL;
    client->question = 0;
    if (answer && answer->kind_case == kind)
        return answer;
    if (answer && answer->kind_case == KD__REPLY__KIND_FAILURE)
        fault_from_wire(fault, answer->failure);
    else if (answer)
        fault_set(fault, KD__STATUS__PROTOCOL, "the reply from %s does not fit the request", client->address_text);
    else if (client->loss.status)
        *fault = client->loss;
    else
        fault_set(fault, KD__STATUS__TIMEOUT, "no daemon at %s answered within %g s", client->address_text, seconds);
    if (answer)
        kd__reply__free_unpacked(answer, NULL);
    return NULL;
}
