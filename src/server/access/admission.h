/* Who may connect to a rank's sockets, and who has sent a message. Over ipc the user id decides. Over TCP the key does
 * or, on a daemon without keys, nothing. */
#ifndef SERVER_ACCESS_ADMISSION_H
#define SERVER_ACCESS_ADMISSION_H

#include "src/server/access/keyring.h"
#include "src/server/settings/flags.h"

#include <string.h>
#include <zmq.h>

/* How ZeroMQ's name for an ipc peer starts; uid:gid:pid follow. A TCP peer's name is numeric. */
#define IPC_PEER "localhost:"
static inline bool is_ipc_peer(const char *address) { return strncmp(address, IPC_PEER, strlen(IPC_PEER)) == 0; }

typedef struct {
    Keyring *keyring; /* NULL without keys */
    KeyPair own;
    struct {
        uid_t uid;
        User user;
    } locals[1 + MOST_LOCAL_USERS]; /* the daemon's own user comes first */
    int local_count;
} Admission;

typedef enum { PROOF_NONE, PROOF_USER_ID, PROOF_KEY } ProofKind;

/* What a connection has shown of itself. */
typedef struct {
    ProofKind kind;
    uid_t uid;
    Key key;
} Proof;

/* Only rank 0 reads the daemon's secret key. Each other rank makes its own, which clients learn from rank 0. */
Status admission_init(Admission *admission, const Flags *flags, int rank, Error *err);
void admission_destroy(Admission *admission);

/* Whether users who need not trust each other share the daemon. */
bool admission_is_shared(const Admission *admission);

/* Sets the terms of the socket's next bind. With keys, its context needs a doorkeeper first. */
bool admission_guard(const Admission *admission, void *socket, bool is_ipc);

Proof admission_proof(const Admission *admission, const zmq_msg_t *header);
bool proofs_match(const Proof *a, const Proof *b);

/* Asked anew for each request, since a key may be revoked while its connection lasts. */
bool admission_user(const Admission *admission, const Proof *proof, User *user, Fault *fault);

#endif
