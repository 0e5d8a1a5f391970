/* What each user holds, against the limits. It lives on rank 0. Memory is what the ranks have measured after each
 * order, and any thread may ask for it; the counts belong to the front-end thread. */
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
    double served_seconds; /* the queue's: seconds of the ranks' time */
    uint64_t last_scan;    /* the shelf's, which last met a detached job of this user */
    Usage held[];          /* on each rank, under the ledger's lock */
};

typedef struct Ledger Ledger;

/* The ranks from `first` up to `end`. */
typedef struct {
    int first, end;
} RankSpan;

/* Collective. Only rank 0 gets a ledger. */
Status ledger_create(const Team *world, const Platform *platform, const Limits *limits, Ledger **out, Error *err);
void ledger_destroy(Ledger **ledger);

/* Made at first use, and never freed. NULL without memory. */
Account *ledger_account(Ledger *ledger, const char *user);

/* Whether the account, and all together, have room for that many more. */
bool ledger_check_count(const Ledger *ledger, const Account *account, Count what, int64_t more, Fault *fault);
void ledger_count(Ledger *ledger, Account *account, Count what, int64_t change);
int64_t ledger_total(const Ledger *ledger, Count what);

/* What each of these ranks may still take for the account. */
Allowance ledger_allowance(Ledger *ledger, const Account *account, MemoryKind kind, RankSpan ranks);

/* Whether each of these ranks may take `need`; without `count_held`, whether it could if nothing were held. */
Status ledger_check(Ledger *ledger, const Account *account, const double need[MEMORY_KINDS], RankSpan ranks,
                    bool count_held, Error *err);

/* Adds a change for each of the first `ranks` ranks. */
void ledger_charge(Ledger *ledger, Account *account, const Usage *changes, int ranks);

/* What all users hold on a rank, and the limits of its host and its GPU. */
Usage ledger_rank_usage(Ledger *ledger, int rank);
Usage ledger_rank_limits(const Ledger *ledger, int rank);

#endif
