#include "src/server/rank/backlog.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A full queue of smaller frames holds less than the connection's buffers in the kernel. */
enum { MIN_COUNTED_BYTES = 4096 };

struct Backlog {
    HashNode by_user;
    Backlog *next;
    char user[USER_NAME_BYTES];
    _Atomic int64_t bytes;
    Ledger *ledger; /* set before `account` */
    Account *_Atomic account;
};

typedef struct {
    zmq_msg_t frame;
    Backlog *backlog;
    Account *account; /* that has been charged, or NULL */
} CountedFrame;

void backlogs_destroy(Backlogs *backlogs)
{
    for (Backlog *backlog; (backlog = backlogs->all); free(backlog)) {
        backlogs->all = backlog->next;
        hash_remove(&backlogs->by_user, &backlog->by_user);
    }
}

static Backlog *find_or_create(Backlogs *backlogs, const char *user)
{
    const uint64_t key = hash_text(0, user);
    HASH_FOREACH (backlog, &backlogs->by_user, key, Backlog, by_user)
        if (strcmp(backlog->user, user) == 0)
            return backlog;
    Backlog *backlog = calloc(1, sizeof *backlog);
    if (!backlog)
        return NULL;
    snprintf(backlog->user, sizeof backlog->user, "%s", user);
    hash_insert(&backlogs->by_user, &backlog->by_user, key);
    backlog->next = backlogs->all;
    return backlogs->all = backlog;
}

Backlog *backlog_of(Backlogs *backlogs, const char *user)
{
    pthread_mutex_lock(&backlogs->lock);
    Backlog *backlog = find_or_create(backlogs, user);
    pthread_mutex_unlock(&backlogs->lock);
    return backlog;
}

void backlog_charge_to(Backlog *backlog, Ledger *ledger, Account *account)
{
    if (backlog->account)
        return;
    backlog->ledger = ledger;
    backlog->account = account;
}

bool backlog_check(const Backlog *backlog, int64_t exempt, int64_t allowance, Fault *fault)
{
    const int64_t bytes = backlog->bytes;
    const Account *account = backlog->account;
    Allowance left = {allowance - bytes, "its limit of host memory"};
    if (bytes < exempt)
        return true;
    if (account)
        left = ledger_allowance(backlog->ledger, account, MEMORY_HOST, RANK_0);
    return left.bytes > 0 ||
           refuse(fault, MEMORY,
                  "the daemon holds %.1f MB of messages that clients of %s have not read, which passes %s",
                  (double)bytes / 1e6, backlog->user, left.limit);
}

static void count(CountedFrame *counted, int sign)
{
    const int64_t bytes = sign * (int64_t)zmq_msg_size(&counted->frame);
    counted->backlog->bytes += bytes;
    if (counted->account)
        ledger_hold(counted->backlog->ledger, counted->account, bytes, RANK_0, false);
}

static void close_counted(void *bytes, void *hint)
{
    CountedFrame *counted = hint;
    (void)bytes;
    count(counted, -1);
    zmq_msg_close(&counted->frame);
    free(counted);
}

/* Without the memory to count it, the frame stays as it is. */
void backlog_add(Backlog *backlog, zmq_msg_t *frame)
{
    CountedFrame *counted = zmq_msg_size(frame) >= MIN_COUNTED_BYTES ? malloc(sizeof *counted) : NULL;
    zmq_msg_t outer;
    if (!counted || zmq_msg_init_data(&outer, zmq_msg_data(frame), zmq_msg_size(frame), close_counted, counted) != 0) {
        free(counted);
        return;
    }
    *counted = (CountedFrame){.backlog = backlog, .account = backlog->account};
    zmq_msg_init(&counted->frame);
    zmq_msg_move(&counted->frame, frame);
    zmq_msg_move(frame, &outer);
    count(counted, 1);
}

int backlog_send(Backlog *backlog, void *socket, const Peer *peer, const Kd__Reply *reply, zmq_msg_t *payload)
{
    zmq_msg_t header;
    if (!wire_pack(&reply->base, &header, payload))
        return ENOMEM;
    backlog_add(backlog, &header);
    if (payload)
        backlog_add(backlog, payload);
    return wire_send_packed(socket, peer, &header, payload);
}
