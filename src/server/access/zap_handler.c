#include "src/server/access/zap_handler.h"

#include "kernels/clock.h"
#include "proto/wire.h"
#include "src/server/monitor/log.h"
#include "src/server/monitor/metrics.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const double REFRESH_SECONDS = 1, EVICTION_SECONDS = 0.01;

struct ZapHandler {
    const Admission *admission;
    void *socket;
    void *watch, *disconnects; /* NULL with keys */
    pthread_t thread;
    bool thread_started;
};

enum { VERSION_FRAME, ID_FRAME, DOMAIN_FRAME, ADDRESS_FRAME, SOCKET_FRAME, MECHANISM_FRAME, KEY_FRAME, FRAMES };

typedef struct {
    char bytes[256];
    int size;
} Frame;

/* Only libzmq sends these. A request for an ipc connection has no key. */
static bool receive_request(void *socket, Frame frames[FRAMES])
{
    int more = true;
    for (Frame *frame = frames; more && frame < frames + FRAMES; frame++) {
        while ((frame->size = zmq_recv(socket, frame->bytes, sizeof frame->bytes - 1, 0)) < 0)
            if (errno != EINTR)
                return false;
        zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
    }
    return true;
}

static void send_text(void *socket, const char *text, int flags)
{
    while (zmq_send(socket, text, strlen(text), flags) < 0 && errno == EINTR)
        continue;
}

static bool is_listed(Keyring *keyring, const Key *key)
{
    User user;
    if (keyring_find(keyring, key, &user))
        return true;
    keyring_refresh(keyring); /* it may have been added just now */
    return keyring_find(keyring, key, &user);
}

/* `user_id` becomes the "User-Id" property of the connection's messages. */
static bool check_key(Keyring *keyring, const Frame frames[FRAMES], char user_id[KEY_TEXT_BYTES])
{
    Key key;
    memcpy(&key, frames[KEY_FRAME].bytes, sizeof key);
    key_format(&key, user_id);
    const bool admitted =
        frames[KEY_FRAME].size == sizeof key
            ? is_listed(keyring, &key)
            : is_ipc_peer(frames[ADDRESS_FRAME].bytes); /* whose user id has passed the socket's filter */
    if (!admitted) {
        metric_add(METRIC_UNLISTED_KEYS, NULL, 1);
        log_line("refused the unlisted key %s from %s", user_id, frames[ADDRESS_FRAME].bytes);
    }
    return admitted;
}

static bool admits_uid(const void *admission, uid_t uid) { return admission_local_user(admission, uid); }

/* Returns the stamp for any handshake that has started by now; see loopback.h. */
static uint64_t update_connections(const ZapHandler *zap_handler)
{
    Loopback *loopback = zap_handler->admission->loopback;
    for (WireEvent event; wire_next_event(zap_handler->watch, &event);) {
        unadmitted_note_event(zap_handler->admission->unadmitted, zap_handler->watch, &event);
        if (event.kind == ZMQ_EVENT_ACCEPTED)
            loopback_accept(loopback, event.descriptor);
        else
            zmq_send(zap_handler->disconnects, &event, sizeof event, ZMQ_DONTWAIT);
    }
    const uint64_t stamp = loopback_identify(loopback, admits_uid, zap_handler->admission);
    loopback_evict(loopback, zap_handler->admission->unadmitted);
    return stamp;
}

/* A ZAP request does not identify its loopback connection, so that is accepted, and checked on each message. */
static void serve_request(const ZapHandler *zap_handler)
{
    Frame frames[FRAMES] = {0};
    char user_id[KEY_TEXT_BYTES];
    if (!receive_request(zap_handler->socket, frames))
        return;
    const bool admitted = zap_handler->watch || check_key(zap_handler->admission->keyring, frames, user_id);
    if (zap_handler->watch)
        snprintf(user_id, sizeof user_id, "%" PRIu64, update_connections(zap_handler));
    const char *leading[] = {"1.0", frames[ID_FRAME].bytes, admitted ? "200" : "400", "", admitted ? user_id : ""};
    for (size_t i = 0; i < sizeof leading / sizeof *leading; i++)
        send_text(zap_handler->socket, leading[i], ZMQ_SNDMORE);
    send_text(zap_handler->socket, "", 0);
}

static long poll_milliseconds(const ZapHandler *zap_handler)
{
    if (!zap_handler->watch)
        return (long)(500 * REFRESH_SECONDS);
    return loopback_has_refused(zap_handler->admission->loopback) ? (long)(1e3 * EVICTION_SECONDS) : -1;
}

static void *serve(void *argument)
{
    const ZapHandler *zap_handler = argument;
    zmq_pollitem_t items[] = {{.socket = zap_handler->socket, .events = ZMQ_POLLIN},
                              {.socket = zap_handler->watch, .events = ZMQ_POLLIN}};
    double next_refresh = 0;
    for (int ready; (ready = zmq_poll(items, zap_handler->watch ? 2 : 1, poll_milliseconds(zap_handler))) >= 0 ||
                    errno == EINTR;) {
        if (ready > 0 && items[0].revents)
            serve_request(zap_handler);
        if (zap_handler->watch) {
            update_connections(zap_handler);
        } else if (clock_seconds() > next_refresh) {
            keyring_refresh(zap_handler->admission->keyring);
            next_refresh = clock_seconds() + REFRESH_SECONDS;
        }
    }
    return NULL;
}

static bool take_over_watch(void *context, ZapHandler *zap_handler, void **watch)
{
    static const char address[] = "inproc://relayed-disconnects";
    zap_handler->watch = *watch;
    *watch = NULL;
    return (zap_handler->disconnects = wire_pair(context, zmq_bind, address)) &&
           (*watch = wire_pair(context, zmq_connect, address));
}

Status zap_handler_start(void *context, const Admission *admission, void **watch, ZapHandler **out, Error *err)
{
    const bool identifies = admission->loopback && watch;
    if (!admission->keyring && !identifies)
        return STATUS_OK;
    if (NEW_ARRAY(*out, 1, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    ZapHandler *zap_handler = *out;
    *zap_handler = (ZapHandler){.admission = admission, .socket = zmq_socket(context, ZMQ_REP)};
    wire_set_option(zap_handler->socket, ZMQ_LINGER, 0);
    zap_handler->thread_started = zap_handler->socket && zmq_bind(zap_handler->socket, "inproc://zeromq.zap.01") == 0 &&
                                  (!identifies || take_over_watch(context, zap_handler, watch)) &&
                                  (errno = pthread_create(&zap_handler->thread, NULL, serve, zap_handler)) == 0;
    return zap_handler->thread_started ? STATUS_OK
                                       : fail(err, STATUS_INTERNAL, "cannot start the authentication thread: %m");
}

void zap_handler_join(ZapHandler **zap_handler)
{
    ZapHandler *self = *zap_handler;
    if (!self)
        return;
    if (self->thread_started)
        pthread_join(self->thread, NULL);
    wire_close(&self->socket);
    wire_close(&self->watch);
    wire_close(&self->disconnects);
    free(self);
    *zap_handler = NULL;
}
