/* Locates a running daemon, loads the client's key, and diagnoses a refused connection. */
#ifndef CLIENT_CONTACT_H
#define CLIENT_CONTACT_H

#include "clients/c/settings.h"
#include "proto/keys.h"

typedef struct {
    KeyPair pair;
    char path[PATH_MAX];
} ClientKey;

/* `server` is an address, or a connection file, which `file` is then set to. The key is read if the daemon has one. */
bool contact_find(const char *server, const Settings *settings, Contact *contact, const char **file, ClientKey *key,
                  Fault *fault);

/* Whether the connection file, if there is one, now names another daemon. */
bool contact_is_outdated(const char *file, const Contact *contact);

/* $KRYLOVD_KEY, or else the place in the user's configuration folder. */
bool contact_default_key_path(char path[PATH_MAX], Fault *fault);

typedef enum {
    REFUSAL_NONE,
    REFUSAL_PASSING,     /* the daemon may still be starting; the message is only the cause, without the address */
    REFUSAL_UNCONFIRMED, /* likewise, but one answers now: the next attempt will tell whether it has refused */
    REFUSAL_FINAL,
} Refusal;

/* Explains a disconnect from `endpoint` before the daemon's first answer. `unlisted`: the socket's monitor saw
 * authentication fail.
 *
 * A daemon that cannot decrypt a handshake just hangs up, as one does that is killed. So `last_probe`, at first -1, is
 * a second connection that stays open from one attempt to the next: only a daemon that has kept it has refused. */
Refusal contact_explain_disconnect(const Contact *contact, const Address *endpoint, const ClientKey *key, bool unlisted,
                                   int *last_probe, Fault *fault);

#endif
