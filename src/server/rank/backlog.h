/* The messages that a rank holds for each user: replies that a client has not read yet, and chunks that wait to be
 * relayed. ZeroMQ limits only their number on each connection. Thread-safe. */
#ifndef SERVER_RANK_BACKLOG_H
#define SERVER_RANK_BACKLOG_H

#include "proto/wire.h"
#include "src/server/queue/ledger.h"

#include <pthread.h>

typedef struct Backlog Backlog;

typedef struct {
    pthread_mutex_t lock;
    HashIndex by_user;
    Backlog *all;
} Backlogs;

/* Only after the sockets' contexts have ended. */
void backlogs_destroy(Backlogs *backlogs);

/* Created at first use. NULL if out of memory. */
Backlog *backlog_of(Backlogs *backlogs, const char *user);

/* On rank 0: from now on the bytes are charged to this account. */
void backlog_charge_to(Backlog *backlog, Ledger *ledger, Account *account);

/* Refuses a request if the backlog has passed its user's limit of host memory. A rank that has no ledger takes
 * `allowance` for what that limit leaves. Up to `exempt` bytes never count as too many. */
bool backlog_check(const Backlog *backlog, int64_t exempt, int64_t allowance, Fault *fault);

/* Counts the frame until ZeroMQ, or its owner, closes it. Its bytes stay where they are. */
void backlog_add(Backlog *backlog, zmq_msg_t *frame);

/* As wire_send, and counts both frames. */
int backlog_send(Backlog *backlog, void *socket, const Peer *peer, const Kd__Reply *reply, zmq_msg_t *payload);

#endif
