/* Who may connect to a rank's sockets, and who has sent a message. Over ipc the user id decides. Over TCP the key does;
 * on a daemon without keys the user id, or with --trusted-network nothing. */
#ifndef SERVER_ACCESS_ADMISSION_H
#define SERVER_ACCESS_ADMISSION_H

#include "src/server/access/keyring.h"
#include "src/server/access/loopback.h"
#include "src/server/settings/flags.h"

#include <string.h>
#include <zmq.h>

/* How ZeroMQ's name for an ipc peer starts; uid:gid:pid follow. A TCP peer's name is numeric. */
#define IPC_PEER "localhost:"
static inline bool is_ipc_peer(const char *address) { return strncmp(address, IPC_PEER, strlen(IPC_PEER)) == 0; }

typedef struct {
    Keyring *keyring;   /* NULL without keys */
    Loopback *loopback; /* NULL unless the user id decides over TCP */
    bool trusts_network;
    KeyPair own;
    struct {
        uid_t uid;
        User user;
    } locals[1 + MAX_LOCAL_USERS]; /* the daemon's own user comes first */
    int local_count;
} Admission;

/* CREDENTIALS_CLOSED: the connection has closed, and it can no longer be told whose it was. */
typedef enum { CREDENTIALS_NONE, CREDENTIALS_USER_ID, CREDENTIALS_KEY, CREDENTIALS_CLOSED } CredentialsKind;

/* What a connection has shown of itself. */
typedef struct {
    CredentialsKind kind;
    uid_t uid;
    Key key;
} Credentials;

/* Only rank 0 reads the daemon's secret key. Each other rank makes its own, which clients learn from rank 0. */
Status admission_init(Admission *admission, const Flags *flags, int rank, Error *err);
void admission_destroy(Admission *admission);

/* Whether all clients are on this host, and are known by their user ids. */
static inline bool admission_is_local(const Admission *admission)
{
    return !admission->keyring && !admission->trusts_network;
}

/* The daemon's own user, or one from --allow-user; or NULL. */
const User *admission_local_user(const Admission *admission, uid_t uid);

/* Who holds what a state directory has for this user. That of "anonymous" goes to the daemon's own user, unless clients
 * can have that name. */
const char *admission_owner_of(const Admission *admission, const char *stored_user);

/* Sets the terms of the socket's next bind. With keys or `loopback`, its context needs a doorkeeper first. */
bool admission_configure_socket(const Admission *admission, void *socket, bool is_ipc);

Credentials admission_credentials(const Admission *admission, const zmq_msg_t *header);
bool credentials_match(const Credentials *a, const Credentials *b);

/* Asked anew for each request, since a key may be revoked while its connection lasts. */
bool admission_user(const Admission *admission, const Credentials *credentials, User *user, Fault *fault);

#endif
