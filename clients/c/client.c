#include "clients/c/changes.h"
#include "clients/c/copiers.h"
#include "clients/c/now.h"
#include "clients/c/pump.h"
#include "clients/c/reach.h"
#include "clients/c/request.h"
#include "clients/c/send.h"
#include "clients/c/shared_memory.h"
#include "clients/c/thread.h"
#include "clients/c/wait.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

static const double CONNECT_SECONDS = 5, DIAGNOSIS_SECONDS = 1;
enum { GOODBYE_MILLISECONDS = 200, MAX_ATTEMPTS = 3, FIRST_PAUSE_MILLISECONDS = 50, MAX_PAUSE_MILLISECONDS = 1000 };

static bool find_daemon(kd_client *client, const char *address, Fault *fault)
{
    const int ranks = client->settings.ranks;
    if (address && *address && ranks)
        return refuse(fault, INPUT, "ranks=%d asks for a private daemon, but the address %.200s names another", ranks,
                      address);
    if (!(address && *address) && !ranks)
        address = getenv("KRYLOVD_SERVER");
    if (!address || !*address)
        return private_daemon_start(&client->settings, &client->daemon, &client->contact.address, fault);
    return contact_find(address, &client->settings, &client->contact, &client->connection_file, &client->key, fault);
}

/* The daemon sends replies to a routing id, which a later connection may claim. So it must not be one of ZeroMQ's
 * consecutive numbers. */
static bool identify(const kd_client *client)
{
    const Contact *contact = &client->contact;
    const uint64_t routing_id[] = {wire_secret(), wire_secret()};
    zmq_setsockopt(client->socket, ZMQ_ROUTING_ID, routing_id, sizeof routing_id);
    return !contact->has_key || key_pair_apply(&client->key.pair, &contact->key, client->socket);
}

static bool open_socket(kd_client *client, Fault *fault)
{
    client->context = zmq_ctx_new();
    client->socket = wire_socket(client->context, ZMQ_DEALER);
    client->watch = wire_watch(client->context, client->socket, 0);
    if (!client->watch)
        return refuse(fault, MEMORY, "cannot create a socket: %m");
    wire_set_option(client->socket, ZMQ_LINGER, GOODBYE_MILLISECONDS);
    return (identify(client) && address_attach(&client->endpoint, client->socket, zmq_connect)) ||
           refuse(fault, INPUT, "cannot connect to %s: %m", client->address_text);
}

static bool greet(kd_client *client, double deadline, Fault *fault)
{
    Kd__Hello hello = KD__HELLO__INIT;
    Kd__Request request = KD__REQUEST__INIT;
    hello.protocol = WIRE_PROTOCOL;
    hello.renews_lease = !client->daemon.pid; /* a private daemon ends with its client anyway */
    request.kind_case = KD__REQUEST__KIND_HELLO;
    request.hello = &hello;
    client->greeting = client_query(client, &request, KD__REPLY__KIND_WELCOME, deadline - now(), fault);
    return client->greeting;
}

/* Returns REFUSAL_NONE once the daemon has answered. ZeroMQ itself retries an address at which nothing listens. */
static Refusal try_connecting(kd_client *client, const Candidates *candidates, double deadline, Fault *fault)
{
    char causes[512];
    const Address *chosen =
        candidates->count > 1 ? reach_any(candidates, deadline, causes, sizeof causes) : candidates->items;
    if (!chosen) {
        fault_set(fault, KD__STATUS__UNREACHABLE, "%s", causes);
        return REFUSAL_PASSING;
    }
    client->endpoint = *chosen;
    client->refusal = REFUSAL_FINAL;
    if (!open_socket(client, fault))
        return REFUSAL_FINAL;
    if (greet(client, deadline, fault))
        return REFUSAL_NONE;
    const bool was_silent = fault->status == KD__STATUS__TIMEOUT;
    client_fail(client, fault);
    wire_end_context(&client->context);
    client->loss.status = KD__STATUS__OK;
    if (!was_silent)
        return client->refusal;
    fault_set(fault, KD__STATUS__UNREACHABLE, "%s",
              reach_any(candidates, now() + DIAGNOSIS_SECONDS, causes, sizeof causes)
                  ? "it accepts connections but says nothing: it is frozen, or not a krylovd daemon"
                  : causes);
    return REFUSAL_PASSING;
}

static bool keep_connecting(kd_client *client, Fault *fault)
{
    const double seconds = client->settings.connect_timeout > 0 ? client->settings.connect_timeout : CONNECT_SECONDS;
    Candidates candidates;
    if (!reach_resolve(&client->contact.address, &candidates, fault))
        return false;
    const double deadline = now() + seconds;
    Refusal previous = REFUSAL_NONE;
    for (int pause = FIRST_PAUSE_MILLISECONDS;; pause = MIN(2 * pause, MAX_PAUSE_MILLISECONDS)) {
        /* A late attempt still gets the time to learn its true cause. */
        const double end = previous ? MAX(deadline, now() + DIAGNOSIS_SECONDS) : deadline;
        const Refusal refusal = try_connecting(client, &candidates, end, fault);
        if (refusal == REFUSAL_NONE || refusal == REFUSAL_FINAL)
            return refusal == REFUSAL_NONE;
        const bool confirms_next = refusal == REFUSAL_UNCONFIRMED && previous != refusal;
        previous = refusal;
        if (confirms_next)
            continue;
        if (now() >= deadline || contact_is_outdated(client->connection_file, &client->contact))
            break;
        poll(NULL, 0, milliseconds_until(deadline, pause));
    }
    const Fault cause = *fault;
    return refuse(fault, UNREACHABLE, "no daemon at %s answered within %g s: %s", client->address_text, seconds,
                  cause.message);
}

static bool connect_to_daemon(kd_client *client, Fault *fault)
{
    address_format(&client->contact.address, client->address_text);
    contact_format(&client->contact, client->contact_text);
    if ((client->wake_signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return refuse(fault, MEMORY, "cannot create a socket: %m");
    client->last_probe = -1;
    const bool connected = keep_connecting(client, fault);
    if (client->last_probe >= 0)
        close(client->last_probe);
    if (!connected)
        return false;
    const Kd__Welcome *welcome = client->greeting->welcome;
    if (welcome->protocol < WIRE_PROTOCOL)
        return refuse(fault, PROTOCOL, "the daemon at %s has version %.40s, which is too old for libkrylovd %s",
                      client->address_text, welcome->version, kd_version());
    return streams_init(&client->streams, welcome, &client->endpoint, &client->key.pair, client->socket,
                        client->settings.streams, fault);
}

static void client_free(kd_client *client)
{
    while (!TAILQ_EMPTY(&client->ended)) {
        kd_request *request = TAILQ_FIRST(&client->ended);
        request_take_ended(request);
        request->client = NULL;
    }
    for (kd_matrix *matrix = LIST_FIRST(&client->matrices), *next; matrix; matrix = next) {
        next = LIST_NEXT(matrix, in_client);
        changes_forget(matrix);
        free(matrix);
    }
    buffers_detach(client);
    gpu_close(&client->gpu);
    copiers_destroy(client);
    streams_destroy(&client->streams);
    descriptor_forget(&client->descriptor);
    wire_close_watched(&client->socket, &client->watch);
    wire_end_context(&client->context);
    private_daemon_stop(&client->daemon);
    if (client->greeting)
        kd__reply__free_unpacked(client->greeting, NULL);
    if (client->wake_signal >= 0)
        close(client->wake_signal);
    explicit_bzero(&client->key, sizeof client->key);
    free(client);
}

/* After a failure, `outdated` tells whether the connection file has been replaced meanwhile. */
static kd_client *client_new(const char *address, const char *options, bool *outdated, Fault *fault)
{
    kd_client *self = malloc(sizeof *self);
    *outdated = false;
    if (!self) {
        fault_set(fault, KD__STATUS__MEMORY, "out of memory for a client");
        return NULL;
    }
    *self = (kd_client){.process = getpid(),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .released = PTHREAD_COND_INITIALIZER,
                        .wake_signal = -1};
    TAILQ_INIT(&self->requests);
    TAILQ_INIT(&self->ended);
    if (settings_parse(options, &self->settings, fault) && find_daemon(self, address, fault) &&
        connect_to_daemon(self, fault)) {
        self->connection_file = NULL;
        if (self->greeting->welcome->lease_seconds == 0 || client_start_thread(self, fault))
            return self;
    }
    *outdated = contact_is_outdated(self->connection_file, &self->contact);
    client_fail(self, fault);
    client_free(self);
    return NULL;
}

/* A daemon that was killed leaves its connection file behind, until the next one replaces it. */
kd_status kd_connect(const char *address, const char *options, kd_client **client)
{
    Fault fault;
    bool outdated = true;
    if (!client)
        return kd_set_last_error(KD_ERR_INPUT, "kd_connect needs a place for the client");
    for (int attempt = 0; outdated && attempt < MAX_ATTEMPTS; attempt++)
        if ((*client = client_new(address, options, &outdated, &fault)))
            return KD_OK;
    return publish(&fault);
}

void kd_disconnect(kd_client **client)
{
    kd_client *self = client ? *client : NULL;
    Fault fault;
    if (client)
        *client = NULL;
    if (!self || !client_lock(self, &fault)) /* after a fork, the sockets and the daemon are the parent's */
        return;
    client_cancel_requests(self);
    buffer_free(&self->staging);
    client_send_empty(self, KD__REQUEST__KIND_GOODBYE, 0);
    client_unlock_and_join(self);
    client_free(self);
}

const char *kd_client_address(const kd_client *client) { return client ? client->contact_text : ""; }

void kd_set_progress(kd_client *client, kd_progress_fn callback, void *context)
{
    if (!client)
        return;
    client->progress = callback;
    client->progress_context = context;
}
