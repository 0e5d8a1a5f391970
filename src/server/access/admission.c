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
    *admission = (Admission){.trusts_network = flags->trusted_network};
    if (!(admission->unadmitted = unadmitted_new()))
        return fail(err, STATUS_NO_MEMORY, "cannot keep track of connections: %m");
    add_local(admission, geteuid());
    for (int i = 0; i < flags->allowed_users.count; i++)
        if (allow_user(admission, flags->allowed_users.items[i], err) != STATUS_OK)
            return err->status;
    if (*flags->authorized_keys.text && !load_keys(admission, flags, rank, &fault))
        return fail(err, STATUS_BAD_INPUT, "%.500s", fault.message);
    if (rank == 0 && admission_is_local(admission) && !addresses_widest(&flags->listen)->is_ipc &&
        !(admission->loopback = loopback_new()))
        return fail(err, STATUS_NO_MEMORY, "out of host memory");
    return STATUS_OK;
}

void admission_destroy(Admission *admission)
{
    keyring_close(&admission->keyring);
    loopback_free(&admission->loopback);
    unadmitted_free(&admission->unadmitted);
    explicit_bzero(&admission->own, sizeof admission->own);
}

const User *admission_local_user(const Admission *admission, uid_t uid)
{
    for (int i = 0; i < admission->local_count; i++)
        if (admission->locals[i].uid == uid)
            return &admission->locals[i].user;
    return NULL;
}

const char *admission_owner_of(const Admission *admission, const char *stored_user)
{
    const bool is_unreachable = strcmp(stored_user, ANONYMOUS_USER.name) == 0 && !admission->trusts_network &&
                                !(admission->keyring && keyring_has_user(admission->keyring, stored_user));
    return is_unreachable ? admission->locals[0].user.name : stored_user;
}

static bool set_flag(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

bool admission_configure_socket(const Admission *admission, void *socket, bool is_ipc)
{
    static const char domain[] = "krylovd";
    for (int i = 0; is_ipc && i < admission->local_count; i++)
        if (zmq_setsockopt(socket, ZMQ_IPC_FILTER_UID, &admission->locals[i].uid, sizeof(uid_t)) != 0)
            return false;
    if (!admission->keyring && (is_ipc || !admission->loopback))
        return true;
    if (zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, domain, sizeof domain - 1) != 0 ||
        !set_flag(socket, REFUSE_WITHOUT_HANDLER, true))
        return false;
    return !admission->keyring ||
           (zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, admission->own.secret.bytes, KEY_BYTES) == 0 &&
            set_flag(socket, ZMQ_CURVE_SERVER, !is_ipc));
}

/* Properties set by ZeroMQ, and then by the ZAP handler, override those that a peer sends. */
Credentials admission_credentials(const Admission *admission, const zmq_msg_t *header)
{
    const char *address = zmq_msg_gets(header, "Peer-Address"), *user_id = zmq_msg_gets(header, "User-Id");
    Credentials credentials = {.kind = CREDENTIALS_NONE};
    int64_t number;
    if (address && is_ipc_peer(address)) {
        address += strlen(IPC_PEER);
        if (read_whole_number(&address, &number))
            credentials = (Credentials){CREDENTIALS_USER_ID, .uid = (uid_t)number};
    } else if (admission->keyring && address && user_id && key_parse(user_id, &credentials.key)) {
        credentials.kind = CREDENTIALS_KEY;
    } else if (admission->loopback && address && user_id && read_whole_number(&user_id, &number)) {
        const int descriptor = zmq_msg_get(header, ZMQ_SRCFD);
        credentials.kind = loopback_uid(admission->loopback, descriptor, (uint64_t)number, &credentials.uid)
                               ? CREDENTIALS_USER_ID
                               : CREDENTIALS_CLOSED;
    }
    return credentials;
}

bool credentials_match(const Credentials *a, const Credentials *b)
{
    return a->kind == b->kind && a->uid == b->uid && memcmp(&a->key, &b->key, sizeof a->key) == 0;
}

bool admission_user(const Admission *admission, const Credentials *credentials, User *user, Fault *fault)
{
    if (credentials->kind == CREDENTIALS_KEY)
        return keyring_find(admission->keyring, &credentials->key, user) ||
               refuse(fault, REFUSED, "this client's key has been revoked");
    if (credentials->kind == CREDENTIALS_USER_ID && credentials->uid != UNKNOWN_UID) {
        const User *local = admission_local_user(admission, credentials->uid);
        if (local)
            *user = *local;
        return local ||
               refuse(fault, REFUSED,
                      "the daemon belongs to %s, and does not admit the user with id %u: its owner can restart "
                      "it with --allow-user %u, or with --authorized-keys",
                      admission->locals[0].user.name, credentials->uid, credentials->uid);
    }
    if (!admission->trusts_network)
        return refuse(fault, REFUSED,
                      "the daemon admits only users of its host, and cannot find this connection's user: "
                      "its owner can have it listen on ipc, or restart it with --authorized-keys");
    *user = ANONYMOUS_USER;
    return true;
}
