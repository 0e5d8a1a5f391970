#include "clients/c/contact.h"

#include "clients/c/now.h"
#include "clients/c/reach.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static const double PROBE_SECONDS = 2;
enum { FILE_POLL_MICROSECONDS = 50000 };

/* ---- Finding ---- */

static bool is_absent(const char *path) { return access(path, F_OK) != 0 && errno == ENOENT; }

/* A daemon writes its file when it is ready, so a client that is told to wait for the daemon waits for that too. */
static bool await_file(const char *path, double seconds, Fault *fault)
{
    for (const double deadline = now() + seconds; is_absent(path); usleep(FILE_POLL_MICROSECONDS))
        if (now() >= deadline)
            return refuse(fault, UNREACHABLE, "there is no connection file %.300s: is its daemon running?", path);
    return true;
}

static bool locate(const char *server, const Settings *settings, Contact *contact, const char **file, Fault *fault)
{
    if (contact_parse(server, contact, fault))
        return true;
    if (strstr(server, "://") ||
        (is_absent(server) && (*server != '/' && (!strchr(server, '/') || strchr(server, ':')))))
        return false;
    *file = server;
    return await_file(server, settings->connect_timeout, fault) && contact_read(server, contact, fault);
}

static const char *setting(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

bool contact_default_key_path(char path[PATH_MAX], Fault *fault)
{
    const char *named = setting("KRYLOVD_KEY"), *folder = setting("XDG_CONFIG_HOME"), *home = setting("HOME");
    if (!named && !folder && !home)
        return refuse(fault, INPUT, "HOME is not set, so name the file of the key in KRYLOVD_KEY");
    const int length = named    ? snprintf(path, PATH_MAX, "%s", named)
                       : folder ? snprintf(path, PATH_MAX, "%s/krylovd/key", folder)
                                : snprintf(path, PATH_MAX, "%s/.config/krylovd/key", home);
    return length < PATH_MAX || refuse(fault, INPUT, "the path of the key is too long");
}

static bool load_key(const Settings *settings, ClientKey *key, Fault *fault)
{
    memcpy(key->path, settings->key, sizeof key->path);
    if (!*key->path && !contact_default_key_path(key->path, fault))
        return false;
    if (is_absent(key->path))
        return refuse(fault, REFUSED,
                      "the daemon admits only listed keys, and there is no key in %.300s: make one with krylovctl "
                      "keygen, or name its file in KRYLOVD_KEY",
                      key->path);
    return key_pair_read(key->path, &key->pair, fault);
}

/* Fails if the socket is another user's and denies access: by its file's mode or, with `has_closed`, by closing the
 * connection. Over ipc the daemon cannot send a reason. */
static bool check_ipc_access(const Address *address, bool has_closed, Fault *fault)
{
    struct ucred owner = {.uid = geteuid()};
    char user[USER_NAME_BYTES];
    const bool is_abstract = *address->host == '@';
    const bool is_denied = !is_abstract && faccessat(AT_FDCWD, address->host, W_OK, AT_EACCESS) != 0 && errno == EACCES;
    const int probe = has_closed ? reach_begin(address) : -1;
    if (probe >= 0) {
        getsockopt(probe, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof owner});
        close(probe);
    }
    if (!is_denied && owner.uid == geteuid())
        return true;
    user_name_of(geteuid(), user);
    return refuse(fault, REFUSED,
                  "ipc://%s belongs to another user, and does not admit %s: the daemon's owner can restart it with "
                  "--allow-user %u%s",
                  address->host, user, geteuid(), is_denied ? ", on a path that this user can reach" : "");
}

bool contact_find(const char *server, const Settings *settings, Contact *contact, const char **file, ClientKey *key,
                  Fault *fault)
{
    const Address *address = &contact->address;
    if (!locate(server, settings, contact, file, fault))
        return false;
    if (!address->is_ipc && (address->port == 0 || address->host[0] == '*'))
        return refuse(fault, INPUT, "'%.200s' is an address to listen on: a client needs the real host and port",
                      server);
    if (address->is_ipc)
        return check_ipc_access(address, false, fault);
    return !contact->has_key || load_key(settings, key, fault);
}

bool contact_is_outdated(const char *file, const Contact *contact)
{
    char known[CONTACT_BYTES], present[CONTACT_BYTES];
    Contact fresh;
    Fault ignored;
    if (!file || !contact_read(file, &fresh, &ignored))
        return false;
    contact_format(contact, known);
    contact_format(&fresh, present);
    return strcmp(known, present) != 0;
}

/* ---- Refusals ---- */

/* The start of a ZeroMQ connection (RFC 23). */
typedef struct {
    uint8_t signature[10], major_version, minor_version;
    char mechanism[20];
} Greeting;

static bool await_socket(int descriptor, short events, double deadline)
{
    while (poll(&(struct pollfd){descriptor, events, 0}, 1, milliseconds_until(deadline, 100)) <= 0)
        if (now() >= deadline)
            return false;
    return true;
}

/* A failed handshake may end before either side has read the other's greeting. A peer that is told only our version
 * answers with its mechanism, and waits. Returns the connection, or -1. */
static int probe(const Address *address, Greeting *greeting)
{
    static const Greeting ours = {{0xFF, [9] = 0x7F}, .major_version = 3};
    const double deadline = now() + PROBE_SECONDS;
    const int connection = address->is_ipc ? -1 : reach_begin(address);
    ssize_t size = connection >= 0 && await_socket(connection, POLLOUT, deadline)
                       ? send(connection, &ours, offsetof(Greeting, minor_version), MSG_NOSIGNAL)
                       : 0;
    for (size_t got = 0; size > 0 && got < sizeof *greeting && await_socket(connection, POLLIN, deadline);
         got += (size_t)size)
        size = recv(connection, (char *)greeting + got, sizeof *greeting - got, 0);
    return connection;
}

/* Replaces the last probe by a new one. Returns whether the old one is still open after that has been answered. */
static bool probe_again(const Address *address, int *last_probe, Greeting *greeting)
{
    const int earlier = *last_probe;
    *last_probe = probe(address, greeting);
    if (earlier < 0)
        return false;
    const bool is_open = poll(&(struct pollfd){earlier, POLLRDHUP, 0}, 1, 0) == 0;
    close(earlier);
    return is_open;
}

static bool offers(const Greeting *greeting, const char *mechanism)
{
    return greeting->signature[0] == 0xFF && strncmp(greeting->mechanism, mechanism, sizeof greeting->mechanism) == 0;
}

Refusal contact_explain_disconnect(const Contact *contact, const Address *endpoint, const ClientKey *key, bool unlisted,
                                   int *last_probe, Fault *fault)
{
    char address[ADDRESS_BYTES], public[KEY_TEXT_BYTES];
    address_format(&contact->address, address);
    key_format(&key->pair.public, public);
    Greeting greeting = {0};
    const bool has_survived = !unlisted && probe_again(endpoint, last_probe, &greeting);
    if (unlisted) {
        fault_set(fault, KD__STATUS__REFUSED,
                  "the daemon at %s does not list the key in %.300s: ask its operator to authorise the public key %s",
                  address, key->path, public);
    } else if (!has_survived && offers(&greeting, contact->has_key ? "CURVE" : "NULL")) {
        fault_set(fault, KD__STATUS__UNREACHABLE,
                  "the connection broke during the handshake, as it does when the daemon is restarted");
        return REFUSAL_UNCONFIRMED;
    } else if (offers(&greeting, "CURVE") && contact->has_key) {
        fault_set(fault, KD__STATUS__REFUSED,
                  "the server key is wrong: the daemon at %s has another one; get its current connection file",
                  address);
    } else if (offers(&greeting, "CURVE")) {
        fault_set(fault, KD__STATUS__REFUSED,
                  "the daemon at %s admits only clients with a key: name its connection file instead of its address",
                  address);
    } else if (offers(&greeting, "NULL") && contact->has_key) {
        fault_set(fault, KD__STATUS__REFUSED,
                  "the daemon at %s has no key, although one is given for it; get its current connection file",
                  address);
    } else if (offers(&greeting, "NULL")) {
        fault_set(fault, KD__STATUS__UNREACHABLE,
                  "%s closed the connection: it is not a krylovd daemon, or it belongs to another user", address);
    } else if (greeting.signature[0] != 0 && greeting.signature[0] != 0xFF) {
        fault_set(fault, KD__STATUS__UNREACHABLE, "%s is not a krylovd daemon: it answers '%.10s'", address,
                  (const char *)greeting.signature);
    } else if (!endpoint->is_ipc || check_ipc_access(endpoint, true, fault)) {
        fault_set(fault, KD__STATUS__UNREACHABLE,
                  "it accepts connections and closes them, as a tunnel does while no daemon listens at its far end");
        return REFUSAL_PASSING;
    }
    return REFUSAL_FINAL;
}
