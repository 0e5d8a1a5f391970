/* Authentication and access control for a rank's sockets. Over ipc, clients are identified by user id. Over TCP, by
 * key; on a daemon without keys by user id, and with --trusted-network not at all. */
#ifndef SERVER_ACCESS_ADMISSION_H
#define SERVER_ACCESS_ADMISSION_H

#include "src/server/access/keyring.h"
#include "src/server/access/loopback.h"
#include "src/server/access/unadmitted.h"
#include "src/server/settings/flags.h"

#include <string.h>
#include <zmq.h>

/* Prefix of ZeroMQ's Peer-Address for an ipc peer; uid:gid:pid follow. A TCP peer's is numeric. */
#define IPC_PEER "localhost:"
static inline bool is_ipc_peer(const char *address) { return strncmp(address, IPC_PEER, strlen(IPC_PEER)) == 0; }

typedef struct {
    Keyring *keyring;   /* NULL without keys */
    Loopback *loopback; /* NULL unless TCP clients are identified by user id */
    Unadmitted *unadmitted;
    bool trusts_network;
    KeyPair own;
    struct {
        uid_t uid;
        User user;
    } locals[1 + MAX_LOCAL_USERS]; /* the daemon's own user comes first */
    int local_count;
} Admission;

/* CREDENTIALS_CLOSED: the connection has closed, so its user can no longer be looked up. */
typedef enum { CREDENTIALS_NONE, CREDENTIALS_USER_ID, CREDENTIALS_KEY, CREDENTIALS_CLOSED } CredentialsKind;

/* How a connection has authenticated. */
typedef struct {
    CredentialsKind kind;
    uid_t uid;
    Key key;
} Credentials;

/* Only rank 0 reads the daemon's secret key. Other ranks generate key pairs, and rank 0 tells clients the public keys.
 */
Status admission_init(Admission *admission, const Flags *flags, int rank, Error *err);
void admission_destroy(Admission *admission);

/* Whether all clients are on this host, and are known by their user ids. */
static inline bool admission_is_local(const Admission *admission)
{
    return !admission->keyring && !admission->trusts_network;
}

/* The daemon's own user, or one from --allow-user; or NULL. */
const User *admission_local_user(const Admission *admission, uid_t uid);

/* The owner of what the state directory holds for `stored_user`. The daemon's own user inherits from "anonymous",
 * unless a client can have that name. */
const char *admission_owner_of(const Admission *admission, const char *stored_user);

/* Sets the access options for the socket's next bind. With keys or `loopback`, start the ZAP handler first. */
bool admission_configure_socket(const Admission *admission, void *socket, bool is_ipc);

Credentials admission_credentials(const Admission *admission, const zmq_msg_t *header);
bool credentials_match(const Credentials *a, const Credentials *b);

/* Call it for each request, since a key may be revoked while its connection is open. */
bool admission_user(const Admission *admission, const Credentials *credentials, User *user, Fault *fault);

#endif
