#include "src/server/access/admission.h"

#include "proto/wire.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

/* libzmq's ZMQ_ZAP_ENFORCE_DOMAIN, which only its draft API names. Without it, a missing handler admits any key. */
enum { REFUSE_WITHOUT_HANDLER = 93 };

static void add_local(Admission *admission, uid_t uid)
{
    User user = {.is_admin = uid == geteuid()};
    user_name_of(uid, user.name);
    admission->locals[admission->local_count].uid = uid;
    admission->locals[admission->local_count++].user = user;
}

static Status allow_user(Admission *admission, const char *name, Error *err)
{
    const struct passwd *entry = getpwnam(name);
    const char *end = name;
    int64_t number = 0;
    if (!entry && !(read_whole_number(&end, &number) && !*end && number < (uid_t)-1))
        return fail(err, STATUS_BAD_INPUT, "--allow-user: this host has no user '%s'", name);
    add_local(admission, entry ? entry->pw_uid : (uid_t)number);
    return STATUS_OK;
}

static bool load_keys(Admission *admission, const Flags *flags, int rank, Fault *fault)
{
    return keyring_open(flags->authorized_keys.text, rank == 0, &admission->keyring, fault) &&
           (rank == 0 && *flags->key.text ? key_pair_read(flags->key.text, &admission->own, fault)
                                          : key_pair_generate(&admission->own, fault));
}

Status admission_init(Admission *admission, const Flags *flags, int rank, Error *err)
{
    Fault fault;
    *admission = (Admission){0};
    add_local(admission, geteuid());
    for (int i = 0; i < flags->allowed_users.count; i++)
        if (allow_user(admission, flags->allowed_users.items[i], err) != STATUS_OK)
            return err->status;
    if (*flags->authorized_keys.text && !load_keys(admission, flags, rank, &fault))
        return fail(err, STATUS_BAD_INPUT, "%.500s", fault.message);
    return STATUS_OK;
}

void admission_destroy(Admission *admission)
{
    keyring_close(&admission->keyring);
    explicit_bzero(&admission->own, sizeof admission->own);
}

bool admission_is_shared(const Admission *admission) { return admission->keyring || admission->local_count > 1; }

static bool set_flag(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

bool admission_guard(const Admission *admission, void *socket, bool is_ipc)
{
    static const char domain[] = "krylovd";
    for (int i = 0; is_ipc && i < admission->local_count; i++)
        if (zmq_setsockopt(socket, ZMQ_IPC_FILTER_UID, &admission->locals[i].uid, sizeof(uid_t)) != 0)
            return false;
    if (!admission->keyring)
        return true;
    return zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, domain, sizeof domain - 1) == 0 &&
           set_flag(socket, REFUSE_WITHOUT_HANDLER, true) &&
           zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, admission->own.secret.bytes, KEY_BYTES) == 0 &&
           set_flag(socket, ZMQ_CURVE_SERVER, !is_ipc);
}

/* ZeroMQ's own properties, and then the doorkeeper's, take precedence over those that a peer sends. */
Proof admission_proof(const Admission *admission, const zmq_msg_t *header)
{
    const char *address = zmq_msg_gets(header, "Peer-Address"), *key = zmq_msg_gets(header, "User-Id");
    Proof proof = {.kind = PROOF_NONE};
    int64_t uid;
    if (address && is_ipc_peer(address)) {
        address += strlen(IPC_PEER);
        if (read_whole_number(&address, &uid))
            proof = (Proof){PROOF_USER_ID, .uid = (uid_t)uid};
    } else if (admission->keyring && address && key && key_parse(key, &proof.key)) {
        proof.kind = PROOF_KEY;
    }
    return proof;
}

bool proofs_match(const Proof *a, const Proof *b)
{
    return a->kind == b->kind && a->uid == b->uid && memcmp(&a->key, &b->key, sizeof a->key) == 0;
}

bool admission_user(const Admission *admission, const Proof *proof, User *user, Fault *fault)
{
    if (proof->kind == PROOF_KEY)
        return keyring_find(admission->keyring, &proof->key, user) ||
               refuse(fault, REFUSED, "this client's key has been revoked");
    for (int i = 0; proof->kind == PROOF_USER_ID && i < admission->local_count; i++)
        if (admission->locals[i].uid == proof->uid) {
            *user = admission->locals[i].user;
            return true;
        }
    if (proof->kind == PROOF_USER_ID || admission->keyring)
        return refuse(fault, REFUSED, "the daemon does not know this client's user");
    *user = ANONYMOUS_USER;
    return true;
}
