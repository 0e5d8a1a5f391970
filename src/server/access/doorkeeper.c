#include "src/server/access/doorkeeper.h"

#include "proto/wire.h"
#include "src/base/clock.h"
#include "src/server/access/admission.h"
#include "src/server/monitor/log.h"
#include "src/server/monitor/metrics.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const double REFRESH_SECONDS = 1;

struct Doorkeeper {
    Keyring *keyring;
    void *socket;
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

static void answer(const Doorkeeper *doorkeeper)
{
    Frame frames[FRAMES] = {0};
    Key key;
    char text[KEY_TEXT_BYTES];
    if (!receive_question(doorkeeper->socket, frames))
        return;
    memcpy(&key, frames[KEY_FRAME].bytes, sizeof key);
    key_format(&key, text);
    const bool admitted =
        frames[KEY_FRAME].size == sizeof key
            ? is_listed(doorkeeper->keyring, &key)
            : is_ipc_peer(frames[ADDRESS_FRAME].bytes); /* whose user id has passed the socket's filter */
    if (!admitted) {
        metric_add(METRIC_UNLISTED_KEYS, NULL, 1);
        log_line("refused the unlisted key %s from %s", text, frames[ADDRESS_FRAME].bytes);
    }
    const char *leading[] = {"1.0", frames[ID_FRAME].bytes, admitted ? "200" : "400", "", admitted ? text : ""};
    for (size_t i = 0; i < sizeof leading / sizeof *leading; i++)
        send_text(doorkeeper->socket, leading[i], ZMQ_SNDMORE);
    send_text(doorkeeper->socket, "", 0);
}

static void *serve(void *argument)
{
    const Doorkeeper *doorkeeper = argument;
    zmq_pollitem_t item = {.socket = doorkeeper->socket, .events = ZMQ_POLLIN};
    double next_refresh = 0;
    for (int ready; (ready = zmq_poll(&item, 1, (long)(500 * REFRESH_SECONDS))) >= 0 || errno == EINTR;) {
        if (ready > 0)
            answer(doorkeeper);
        if (clock_seconds() > next_refresh) {
            keyring_refresh(doorkeeper->keyring);
            next_refresh = clock_seconds() + REFRESH_SECONDS;
        }
    }
    return NULL;
}

Status doorkeeper_start(void *context, Keyring *keyring, Doorkeeper **out, Error *err)
{
    if (!keyring)
        return STATUS_OK;
    if (NEW_ARRAY(*out, 1, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    Doorkeeper *doorkeeper = *out;
    *doorkeeper = (Doorkeeper){.keyring = keyring, .socket = zmq_socket(context, ZMQ_REP)};
    wire_set_option(doorkeeper->socket, ZMQ_LINGER, 0);
    doorkeeper->thread_runs = doorkeeper->socket && zmq_bind(doorkeeper->socket, "inproc://zeromq.zap.01") == 0 &&
                              (errno = pthread_create(&doorkeeper->thread, NULL, serve, doorkeeper)) == 0;
    return doorkeeper->thread_runs ? STATUS_OK : fail(err, STATUS_INTERNAL, "cannot start to check keys: %m");
}

void doorkeeper_join(Doorkeeper **doorkeeper)
{
    Doorkeeper *self = *doorkeeper;
    if (!self)
        return;
    if (self->thread_runs)
        pthread_join(self->thread, NULL);
    wire_close(&self->socket);
    free(self);
    *doorkeeper = NULL;
}
