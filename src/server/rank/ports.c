#include "src/server/rank/ports.h"

#include "src/server/access/listener.h"
#include "src/server/access/zap_handler.h"
#include "src/server/rank/inbound.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Store *store;
    const Admission *admission;
    uint64_t instance;
    void *socket, *watch;
    pthread_t thread;
    bool thread_started;
} Port;

struct Ports {
    void *context;
    ZapHandler *zap_handler;
    int count;
    Port port[];
};

static bool serve_request(const Port *port, Inbound *inbound, Fault *fault)
{
    const Kd__Request *request = inbound->request;
    User user;
    const Credentials credentials = admission_credentials(port->admission, &inbound->envelope.header);
    if (!admission_user(port->admission, &credentials, &user, fault))
        return false;
    if (request->instance != port->instance)
        return refuse(fault, LOST, "this port belongs to another daemon");
    unadmitted_admit(port->admission->unadmitted, zmq_msg_get(&inbound->envelope.header, ZMQ_SRCFD));
    if (request->kind_case == KD__REQUEST__KIND_PUT || request->kind_case == KD__REQUEST__KIND_GET) {
        Backlog *backlog = backlog_of(&port->store->backlogs, user.name);
        return backlog ? inbound_serve_chunk(inbound, port->store, backlog, fault)
                       : refuse(fault, MEMORY, "the daemon is out of host memory for a chunk");
    }
    if (request->kind_case != KD__REQUEST__KIND_PING)
        return refuse(fault, PROTOCOL, "a rank's port takes only ping, put and get");
    Kd__Progress progress = KD__PROGRESS__INIT;
    Kd__Reply reply = KD__REPLY__INIT;
    reply.id = request->id;
    reply.kind_case = KD__REPLY__KIND_PROGRESS;
    reply.progress = &progress;
    wire_send(port->socket, &inbound->envelope.peer, &reply.base, NULL);
    return true;
}

static void *serve(void *argument)
{
    const Port *port = argument;
    zmq_pollitem_t items[] = {{.socket = port->socket, .events = ZMQ_POLLIN},
                              {.socket = port->watch, .events = ZMQ_POLLIN}};
    while (zmq_poll(items, 2, -1) >= 0 || errno == EINTR) {
        Inbound inbound;
        Fault fault;
        for (WireEvent event; items[1].revents && wire_next_event(port->watch, &event);)
            unadmitted_note_event(port->admission->unadmitted, port->watch, &event);
        if (!inbound_receive(port->socket, &inbound))
            continue;
        if (inbound.request && !serve_request(port, &inbound, &fault))
            send_failure(port->socket, &inbound.envelope.peer, inbound.request->id, &fault);
        inbound_close(&inbound);
    }
    return NULL;
}

static Status bind_ipc(Port *port, const PortOptions *options, int number, PortAddress *published, Error *err)
{
    Address address = {.is_ipc = true};
    if (options->other_host) /* on the client's host, anyone could bind that name */
        return STATUS_OK;
    snprintf(published->ipc, sizeof published->ipc, "ipc://@krylovd-%016" PRIx64 "-%d-%d", options->instance,
             port->store->rank, number);
    snprintf(address.host, sizeof address.host, "%s", strchr(published->ipc, '@'));
    return listener_bind(port->socket, port->admission, &address, err);
}

static Status bind_tcp(Port *port, const PortOptions *options, PortAddress *published, Error *err)
{
    Address address = options->widest;
    const bool local = address_is_local(&address);
    address.port = 0;
    address.prefers_ipv6 = address.host[0] == '[';
    if (options->other_host && !local)
        snprintf(address.host, sizeof address.host, "*");
    if (listener_bind(port->socket, port->admission, &address, err) != STATUS_OK)
        return err->status;
    if (!local)
        snprintf(address.host, sizeof address.host, "%s", options->other_host ? options->other_host : "*");
    address_format(&address, published->text);
    published->key = port->admission->own.public;
    return STATUS_OK;
}

static Status bind_port(Port *port, const PortOptions *options, int number, PortAddress *published, Error *err)
{
    Status rc = STATUS_OK;
    const bool only_ipc = options->widest.is_ipc || admission_is_local(port->admission);
    if (only_ipc || (options->has_ipc && port->admission->keyring))
        TRY(bind_ipc(port, options, number, published, err));
    if (!only_ipc)
        TRY(bind_tcp(port, options, published, err));
done:
    return rc;
}

Status ports_start(Store *store, const PortOptions *options, PortAddress *addresses, Ports **out, Error *err)
{
    Status rc = STATUS_OK;
    Ports *ports = *out = array_new(1, sizeof(Ports) + (size_t)options->count * sizeof(Port), err);
    if (!ports)
        return STATUS_NO_MEMORY;
    ports->count = options->count;
    ports->context = zmq_ctx_new();
    zmq_ctx_set(ports->context, ZMQ_IO_THREADS, options->count);
    TRY(zap_handler_start(ports->context, options->admission, NULL, &ports->zap_handler, err));
    for (int number = 0; number < options->count; number++) {
        Port *port = &ports->port[number];
        const uint64_t own_io_thread = UINT64_C(1) << number;
        *port = (Port){.store = store,
                       .admission = options->admission,
                       .instance = options->instance,
                       .socket = wire_socket(ports->context, ZMQ_ROUTER)};
        if (!(port->watch = wire_watch(ports->context, port->socket, ZMQ_EVENT_ACCEPTED)))
            TRY(fail(err, STATUS_INTERNAL, "cannot create a socket: %m"));
        zmq_setsockopt(port->socket, ZMQ_AFFINITY, &own_io_thread, sizeof own_io_thread);
        TRY(bind_port(port, options, number, &addresses[number], err));
        if ((errno = pthread_create(&port->thread, NULL, serve, port)) != 0)
            TRY(fail(err, STATUS_INTERNAL, "cannot start a thread: %m"));
        port->thread_started = true;
    }
done:
    return rc;
}

void ports_stop(Ports **ports)
{
    Ports *self = *ports;
    if (!self)
        return;
    zmq_ctx_shutdown(self->context);
    zap_handler_join(&self->zap_handler);
    for (Port *port = self->port; port < self->port + self->count; port++) {
        if (port->thread_started)
            pthread_join(port->thread, NULL);
        wire_close_watched(&port->socket, &port->watch);
    }
    wire_end_context(&self->context);
    free(self);
    *ports = NULL;
}
