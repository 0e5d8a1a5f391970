/* Each user's usage and limits, on rank 0. The ranks measure memory after each command, and those calls are
 * thread-safe. Only the front-end thread may use the counts. */
#ifndef SERVER_QUEUE_LEDGER_H
#define SERVER_QUEUE_LEDGER_H

#include "proto/fault.h"
#include "proto/keys.h"
#include "src/base/platform.h"
#include "src/server/settings/limits.h"

typedef struct Account Account;
struct Account {
    Account *next;
    char user[USER_NAME_BYTES];
    int64_t counts[COUNTS];
    double served_seconds; /* the ranks' time used, for fair queueing */
    uint64_t last_scan;    /* the last replays_schedule that saw a job of this user */
    Usage held[];          /* on each rank, under the ledger's lock */
};

typedef struct Ledger Ledger;

/* The ranks first to end - 1. */
typedef struct {
    int first, end;
} RankSpan;

/* Collective. Only rank 0 gets a ledger. */
Status ledger_create(const Team *world, const Platform *platform, const Limits *limits, Ledger **out, Error *err);
void ledger_destroy(Ledger **ledger);

/* Created at first use, and kept until shutdown. NULL if out of memory. */
Account *ledger_account(Ledger *ledger, const char *user);

/* Checks `more` against the account's limit and the total limit. */
bool ledger_check_count(const Ledger *ledger, const Account *account, Count what, int64_t more, Fault *fault);
void ledger_count(Ledger *ledger, Account *account, Count what, int64_t change);
int64_t ledger_total(const Ledger *ledger, Count what);

/* The bytes that each of these ranks may still allocate for the account. */
Allowance ledger_allowance(Ledger *ledger, const Account *account, MemoryKind kind, RankSpan ranks);

/* Checks that each of these ranks may allocate `need`. Without `count_held`, ignores the memory in use. */
Status ledger_check(Ledger *ledger, const Account *account, const double need[MEMORY_KINDS], RankSpan ranks,
                    bool count_held, Error *err);

/* Adds a change for each of the first `ranks` ranks. */
void ledger_charge(Ledger *ledger, Account *account, const Usage *changes, int ranks);

/* All users' memory on a rank, and the limits of its host and its GPU. */
Usage ledger_rank_usage(Ledger *ledger, int rank);
Usage ledger_rank_limits(const Ledger *ledger, int rank);

#endif
