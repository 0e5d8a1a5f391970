/* Each user's usage and limits, on rank 0. The ranks measure memory after each command, and those calls are
 * thread-safe. Only the front-end thread may use the counts. */
#ifndef SERVER_QUEUE_LEDGER_H
#define SERVER_QUEUE_LEDGER_H

#include "proto/fault.h"
#include "proto/hash_index.h"
#include "proto/keys.h"
#include "src/base/platform.h"
#include "src/server/queue/command.h"
#include "src/server/settings/limits.h"

#include <sys/queue.h>

typedef TAILQ_HEAD(, Task) TaskList;
typedef TAILQ_HEAD(, CatalogEntry) EntryList;

/* A user's usage, and the lists of what they own, so that no request has to walk another user's. */
typedef struct Account Account;
struct Account {
    Account *next;
    HashNode by_user;
    char user[USER_NAME_BYTES];
    int64_t counts[COUNTS];

    /* Under the queue's lock. */
    double served_seconds; /* the rank-seconds used, for fair queueing */
    int64_t waiting_tasks;

    int running_commands, counter; /* under the ledger's lock; see HostCeilings */

    TAILQ_HEAD(, MatrixRecord) records;
    EntryList kept_matrices, detached_jobs; /* by ascending id */
    EntryList job_queue;                    /* the detached jobs that have no outcome yet */
    LIST_ENTRY(Account) with_job_queue;

    Usage kept;            /* the part of `held`, over all ranks, that is for kept matrices and detached jobs */
    Usage unnamed;         /* likewise, what the ranks have taken in jobs on other matrices */
    int64_t unnamed_count; /* of those matrices, until the ranks have released them */
    Usage held[];          /* on each rank, under the ledger's lock */
};

typedef struct Ledger Ledger;

#define RANK_0 ((RankSpan){0, 1})

/* Collective. Only rank 0 gets a ledger. `first_on_host` is the lowest rank that shares memory with this one. */
Status ledger_create(const Team *world, const Platform *platform, int first_on_host, const Limits *limits, Ledger **out,
                     Error *err);
void ledger_destroy(Ledger **ledger);

/* Created at first use, and kept until shutdown. NULL if out of memory. */
Account *ledger_account(Ledger *ledger, const char *user);

/* Checks `more` against the account's limit and the total limit. */
bool ledger_check_count(const Ledger *ledger, const Account *account, Count what, int64_t more, Fault *fault);
void ledger_count(Ledger *ledger, Account *account, Count what, int64_t change);
int64_t ledger_total(const Ledger *ledger, Count what);

/* The sizes of the matrices that the front end has placed on each rank, whether or not they have arrived. */
void ledger_place(Ledger *ledger, RankSpan ranks, int64_t change);
int64_t ledger_placed(const Ledger *ledger, int rank);

/* The bytes that each of these ranks may still allocate for the account. */
Allowance ledger_allowance(Ledger *ledger, const Account *account, MemoryKind kind, RankSpan ranks);

/* Checks that each of these ranks may allocate `need`. Without `count_held`, ignores the memory in use. */
Status ledger_check(Ledger *ledger, const Account *account, const double need[MEMORY_KINDS], RankSpan ranks,
                    bool count_held, Error *err);

/* What a rank reports after a command. */
typedef struct {
    Usage change;
    int64_t device_bytes; /* that its back ends now hold */
} RankUsage;

/* These two enclose a command, which is for a kept matrix or else for an unnamed one. Between them, ledger_ceilings
 * gives the limits for each of its ranks. */
void ledger_begin_command(Ledger *ledger, Account *account);
void ledger_end_command(Ledger *ledger, Account *account, const RankUsage *usages, RankSpan ranks, bool is_kept);
HostCeilings ledger_ceilings(Ledger *ledger, const Account *account, int rank);

/* The most that a rank has reported. */
int64_t ledger_device_bytes(Ledger *ledger);

/* Counts an unnamed matrix in or out. A job on one matrix may allocate for another, such as its preconditioner's
 * source, so once the last has gone, the balance of their jobs passes to the kept ones. */
void ledger_count_unnamed(Ledger *ledger, Account *account, int change);

/* Charges host memory that no meter sees, on each of these ranks. */
void ledger_hold(Ledger *ledger, Account *account, int64_t bytes, RankSpan ranks, bool is_kept);

/* Likewise device memory, on one rank. */
void ledger_hold_on_gpu(Ledger *ledger, Account *account, int64_t bytes, int rank);

/* Checks that rank 0 may hold that much more. */
Status ledger_check_hold(Ledger *ledger, const Account *account, int64_t bytes, Error *err);

/* The memory, over all ranks, that connected clients hold; with a NULL account, those of all users. */
int64_t ledger_attached_bytes(Ledger *ledger, const Account *account, MemoryKind kind);

/* Whether the account's allowance would grow by a tenth if connected clients freed what they hold. */
bool ledger_is_contended(Ledger *ledger, const Account *account, MemoryKind kind, RankSpan ranks);

/* All users' memory on a rank, and the limits of its host and its GPU. */
Usage ledger_rank_usage(Ledger *ledger, int rank);
Usage ledger_rank_limits(const Ledger *ledger, int rank);

#endif
