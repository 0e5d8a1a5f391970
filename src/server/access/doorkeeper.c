#include "src/server/access/doorkeeper.h"

#include "proto/wire.h"
#include "src/base/clock.h"
#include "src/server/monitor/log.h"
#include "src/server/monitor/metrics.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const double REFRESH_SECONDS = 1, EVICTION_SECONDS = 0.01;

struct Doorkeeper {
    const Admission *admission;
    void *socket;
    void *watch, *breaks; /* NULL with keys */
    pthread_t thread;
    bool thread_runs;
};

enum { VERSION_FRAME, ID_FRAME, DOMAIN_FRAME, ADDRESS_FRAME, SOCKET_FRAME, MECHANISM_FRAME, KEY_FRAME, FRAMES };

typedef struct {
    char bytes[256];
    int size;
} Frame;

/* Only libzmq asks. A question about ipc has no key. */
static bool receive_question(void *socket, Frame frames[FRAMES])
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

/* The verdict becomes the "User-Id" of the connection's messages. */
static bool check_key(Keyring *keyring, const Frame frames[FRAMES], char verdict[KEY_TEXT_BYTES])
{
    Key key;
    memcpy(&key, frames[KEY_FRAME].bytes, sizeof key);
    key_format(&key, verdict);
    const bool admitted =
        frames[KEY_FRAME].size == sizeof key
            ? is_listed(keyring, &key)
            : is_ipc_peer(frames[ADDRESS_FRAME].bytes); /* whose user id has passed the socket's filter */
    if (!admitted) {
        metric_add(METRIC_UNLISTED_KEYS, NULL, 1);
        log_line("refused the unlisted key %s from %s", verdict, frames[ADDRESS_FRAME].bytes);
    }
    return admitted;
}

static bool admits_uid(const void *admission, uid_t uid) { return admission_local_user(admission, uid); }

/* Returns the stamp for a handshake that has been asked for by now. */
static uint64_t review_connections(const Doorkeeper *doorkeeper)
{
    Loopback *loopback = doorkeeper->admission->loopback;
    for (WireEvent event; wire_next_event(doorkeeper->watch, &event);)
        if (event.kind == ZMQ_EVENT_ACCEPTED)
            loopback_accept(loopback, event.descriptor);
        else
            zmq_send(doorkeeper->breaks, &event, sizeof event, ZMQ_DONTWAIT);
    const uint64_t stamp = loopback_identify(loopback, admits_uid, doorkeeper->admission);
    loopback_evict(loopback);
    return stamp;
}

/* The question does not tell which loopback connection asks, so its user is judged with each request. */
static void answer(const Doorkeeper *doorkeeper)
{
    Frame frames[FRAMES] = {0};
    char verdict[KEY_TEXT_BYTES];
    if (!receive_question(doorkeeper->socket, frames))
        return;
    const bool admitted = doorkeeper->watch || check_key(doorkeeper->admission->keyring, frames, verdict);
    if (doorkeeper->watch)
        snprintf(verdict, sizeof verdict, "%" PRIu64, review_connections(doorkeeper));
    const char *leading[] = {"1.0", frames[ID_FRAME].bytes, admitted ? "200" : "400", "", admitted ? verdict : ""};
    for (size_t i = 0; i < sizeof leading / sizeof *leading; i++)
        send_text(doorkeeper->socket, leading[i], ZMQ_SNDMORE);
    send_text(doorkeeper->socket, "", 0);
}

static long poll_milliseconds(const Doorkeeper *doorkeeper)
{
    if (!doorkeeper->watch)
        return (long)(500 * REFRESH_SECONDS);
    return loopback_has_refused(doorkeeper->admission->loopback) ? (long)(1e3 * EVICTION_SECONDS) : -1;
}

static void *serve(void *argument)
{
    const Doorkeeper *doorkeeper = argument;
    zmq_pollitem_t items[] = {{.socket = doorkeeper->socket, .events = ZMQ_POLLIN},
                              {.socket = doorkeeper->watch, .events = ZMQ_POLLIN}};
    double next_refresh = 0;
    for (int ready;
         (ready = zmq_poll(items, doorkeeper->watch ? 2 : 1, poll_milliseconds(doorkeeper))) >= 0 || errno == EINTR;) {
        if (ready > 0 && items[0].revents)
            answer(doorkeeper);
        if (doorkeeper->watch) {
            review_connections(doorkeeper);
        } else if (clock_seconds() > next_refresh) {
            keyring_refresh(doorkeeper->admission->keyring);
            next_refresh = clock_seconds() + REFRESH_SECONDS;
        }
    }
    return NULL;
}

static bool take_over_watch(void *context, Doorkeeper *doorkeeper, void **watch)
{
    static const char address[] = "inproc://relayed-breaks";
    doorkeeper->watch = *watch;
    *watch = NULL;
    return (doorkeeper->breaks = wire_pair(context, zmq_bind, address)) &&
           (*watch = wire_pair(context, zmq_connect, address));
}

Status doorkeeper_start(void *context, const Admission *admission, void **watch, Doorkeeper **out, Error *err)
{
    const bool identifies = admission->loopback && watch;
    if (!admission->keyring && !identifies)
        return STATUS_OK;
    if (NEW_ARRAY(*out, 1, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    Doorkeeper *doorkeeper = *out;
    *doorkeeper = (Doorkeeper){.admission = admission, .socket = zmq_socket(context, ZMQ_REP)};
    wire_set_option(doorkeeper->socket, ZMQ_LINGER, 0);
    doorkeeper->thread_runs = doorkeeper->socket && zmq_bind(doorkeeper->socket, "inproc://zeromq.zap.01") == 0 &&
                              (!identifies || take_over_watch(context, doorkeeper, watch)) &&
                              (errno = pthread_create(&doorkeeper->thread, NULL, serve, doorkeeper)) == 0;
    return doorkeeper->thread_runs ? STATUS_OK : fail(err, STATUS_INTERNAL, "cannot start to check who connects: %m");
}

void doorkeeper_join(Doorkeeper **doorkeeper)
{
    Doorkeeper *self = *doorkeeper;
    if (!self)
        return;
    if (self->thread_runs)
        pthread_join(self->thread, NULL);
    wire_close(&self->socket);
    wire_close(&self->watch);
    wire_close(&self->breaks);
    free(self);
    *doorkeeper = NULL;
}
