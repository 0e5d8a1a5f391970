#include "clients/c/changes.h"
#include "clients/c/copiers.h"
#include "clients/c/pump.h"
#include "clients/c/send.h"
#include "clients/c/shared_memory.h"
#include "clients/c/thread.h"
#include "clients/c/wait.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const double CONNECT_SECONDS = 5;
enum { GOODBYE_MILLISECONDS = 200, MAX_ATTEMPTS = 3 };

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
    address_format(&client->contact.address, client->address_text);
    contact_format(&client->contact, client->contact_text);
    client->context = zmq_ctx_new();
    client->socket = wire_socket(client->context, ZMQ_DEALER);
    client->watch = wire_watch(client->context, client->socket, 0);
    if (!client->watch || (client->wake_signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return refuse(fault, MEMORY, "cannot create a socket: %m");
    wire_set_option(client->socket, ZMQ_LINGER, GOODBYE_MILLISECONDS);
    return (identify(client) && address_attach(&client->contact.address, client->socket, zmq_connect)) ||
           refuse(fault, INPUT, "cannot connect to %s: %m", client->address_text);
}

static bool greet(kd_client *client, Fault *fault)
{
    const double seconds = client->settings.connect_timeout > 0 ? client->settings.connect_timeout : CONNECT_SECONDS;
    Kd__Hello hello = KD__HELLO__INIT;
    Kd__Request request = KD__REQUEST__INIT;
    hello.protocol = WIRE_PROTOCOL;
    hello.renews_lease = !client->daemon.pid; /* a private daemon ends with its client anyway */
    request.kind_case = KD__REQUEST__KIND_HELLO;
    request.hello = &hello;
    client->greeting = client_query(client, &request, KD__REPLY__KIND_WELCOME, seconds, fault);
    if (client->greeting && client->greeting->welcome->protocol < WIRE_PROTOCOL)
        return refuse(fault, PROTOCOL, "the daemon at %s has version %.40s, which is too old for libkrylovd %s",
                      client->address_text, client->greeting->welcome->version, kd_version());
    return client->greeting && streams_init(&client->streams, client->greeting->welcome, &client->contact.address,
                                            &client->key.pair, client->socket, client->settings.streams, fault);
}

static void client_free(kd_client *client)
{
    for (kd_request *request = client->ended; request; request = request->next)
        request->client = NULL;
    for (kd_matrix *matrix = client->matrices, *next; matrix; matrix = next) {
        next = matrix->next;
        changes_discard(client, matrix, CHANGES_ALL, UINT64_MAX);
        free(matrix);
    }
    buffers_detach(client);
    copiers_destroy(client);
    streams_destroy(&client->streams);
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
    if (settings_parse(options, &self->settings, fault) && find_daemon(self, address, fault) &&
        open_socket(self, fault) && greet(self, fault)) {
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
    client_cancel_requests(self, NULL, NULL);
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
