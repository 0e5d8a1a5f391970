#include "src/server/queue/ledger.h"

#include "src/server/queue/host.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The rest is for what is not counted: the programs themselves, MPI, sockets and short-lived arrays. */
static const double USABLE_SHARE_OF_HOST = 0.9;

/* A host or a GPU, as one rank sees it. */
typedef struct {
    int first_rank; /* of those that share it */
    int64_t limit;
    bool limit_is_flag;
} Pool;

typedef struct {
    Pool pools[MEMORY_KINDS];
    int64_t placed, device_bytes;
    int first_on_host;
} RankEntry;

/* What each rank tells rank 0 at start-up. */
typedef struct {
    int64_t host_bytes, first_on_host;
} HostFacts;

struct Ledger {
    pthread_mutex_t lock;
    const Limits *limits;
    int ranks;
    Account *accounts, *total;
    HashIndex by_user;
    int64_t *charged; /* for each host's first rank and each of its counters: the part that ended commands have added */
    bool *counter_is_used;
    RankEntry entries[];
};

static const char *const MEMORY_FLAGS[] = {[MEMORY_HOST] = "host-memory", [MEMORY_GPU] = "device-memory"};

static Account *account_new(int ranks) { return calloc(1, sizeof(Account) + (size_t)ranks * sizeof(Usage)); }

static Pool pool_of(int first_rank, int64_t size, int64_t flag)
{
    return (Pool){first_rank, flag ? flag : size, .limit_is_flag = flag != 0};
}

static void find_pools(Ledger *ledger, const Platform *platform, const HostFacts *facts)
{
    const int64_t *flags = ledger->limits->total.memory;
    for (int rank = 0; rank < ledger->ranks; rank++) {
        const RankDevice *device = platform_device(platform, rank);
        int first = 0;
        while (strcmp(platform_device(platform, first)->host, device->host) != 0)
            first++;
        ledger->entries[rank].first_on_host = (int)facts[rank].first_on_host;
        ledger->entries[rank].pools[MEMORY_HOST] =
            pool_of(first, (int64_t)(USABLE_SHARE_OF_HOST * (double)facts[first].host_bytes), flags[MEMORY_HOST]);
        ledger->entries[rank].pools[MEMORY_GPU] =
            pool_of(rank, device->is_gpu ? device->memory_bytes : 0, flags[MEMORY_GPU]);
    }
}

static Status ledger_new(int ranks, const Limits *limits, Ledger **out, Error *err)
{
    Ledger *ledger = *out = array_new(1, sizeof(Ledger) + (size_t)ranks * sizeof(RankEntry), err);
    if (!ledger)
        return STATUS_NO_MEMORY;
    *ledger = (Ledger){PTHREAD_MUTEX_INITIALIZER, limits, ranks, .total = account_new(ranks)};
    const bool is_whole = ledger->total && NEW_ARRAY(ledger->charged, (int64_t)ranks * (ranks + 1), err) == STATUS_OK &&
                          NEW_ARRAY(ledger->counter_is_used, ranks + 1, err) == STATUS_OK;
    return is_whole ? STATUS_OK : fail(err, STATUS_NO_MEMORY, "out of host memory at start-up");
}

Status ledger_create(const Team *world, const Platform *platform, int first_on_host, const Limits *limits, Ledger **out,
                     Error *err)
{
    const HostFacts mine = {host_memory_bytes(), first_on_host};
    HostFacts *facts;
    Status rc = NEW_ARRAY(facts, world->size, err);
    if (rc == STATUS_OK && world->rank == 0)
        rc = ledger_new(world->size, limits, out, err);
    TRY(team_agree(world, rc, err));
    MPI_Gather(&mine, 2, MPI_INT64_T, facts, 2, MPI_INT64_T, 0, world->comm);
    if (world->rank == 0)
        find_pools(*out, platform, facts);
done:
    free(facts);
    return rc;
}

void ledger_destroy(Ledger **ledger)
{
    if (!*ledger)
        return;
    for (Account *account = (*ledger)->accounts, *next; account; account = next) {
        next = account->next;
        hash_remove(&(*ledger)->by_user, &account->by_user);
        free(account);
    }
    free((*ledger)->total);
    free((*ledger)->charged);
    free((*ledger)->counter_is_used);
    free(*ledger);
    *ledger = NULL;
}

Account *ledger_account(Ledger *ledger, const char *user)
{
    const uint64_t key = hash_text(0, user);
    HASH_FOREACH (account, &ledger->by_user, key, Account, by_user)
        if (strcmp(account->user, user) == 0)
            return account;
    Account *account = account_new(ledger->ranks);
    if (!account)
        return NULL;
    TAILQ_INIT(&account->records);
    TAILQ_INIT(&account->kept_matrices);
    TAILQ_INIT(&account->detached_jobs);
    TAILQ_INIT(&account->job_queue);
    hash_insert(&ledger->by_user, &account->by_user, key);
    snprintf(account->user, sizeof account->user, "%s", user);
    account->next = ledger->accounts;
    return ledger->accounts = account;
}

/* ---- Counts ---- */

static bool check_limit(int64_t limit, int64_t used, int64_t more, const char *whose, Count what, Fault *fault)
{
    static const struct {
        const char *flag, *things;
    } names[] = {[COUNT_MATRICES] = {"matrices", "matrices"},
                 [COUNT_REQUESTS] = {"queue", "unfinished jobs"},
                 [COUNT_STORED] = {"stored", "kept matrices, detached jobs and results"},
                 [COUNT_STORED_BYTES] = {"stored-size", "bytes of kept matrices, detached jobs and results"}};
    return !limit || more <= limit - used ||
           refuse(fault, REFUSED,
                  "the daemon's --%s-%s allows %" PRId64 " %s; there are %" PRId64 ", and this needs %" PRId64 " more",
                  whose, names[what].flag, limit, names[what].things, used, more);
}

bool ledger_check_count(const Ledger *ledger, const Account *account, Count what, int64_t more, Fault *fault)
{
    return check_limit(ledger->limits->user.counts[what], account->counts[what], more, "user", what, fault) &&
           check_limit(ledger->limits->total.counts[what], ledger->total->counts[what], more, "max", what, fault);
}

void ledger_count(Ledger *ledger, Account *account, Count what, int64_t change)
{
    account->counts[what] += change;
    ledger->total->counts[what] += change;
}

int64_t ledger_total(const Ledger *ledger, Count what) { return ledger->total->counts[what]; }

void ledger_place(Ledger *ledger, RankSpan ranks, int64_t change)
{
    for (int rank = ranks.first; rank < ranks.end; rank++)
        ledger->entries[rank].placed += change;
}

int64_t ledger_placed(const Ledger *ledger, int rank) { return ledger->entries[rank].placed; }

/* ---- Memory ---- */

static int64_t held_in(const Ledger *ledger, const Account *account, MemoryKind kind, int pool)
{
    int64_t held = 0;
    for (int rank = pool; rank < ledger->ranks; rank++)
        held += ledger->entries[rank].pools[kind].first_rank == pool ? account->held[rank].bytes[kind] : 0;
    return held;
}

static int ranks_in(const Ledger *ledger, RankSpan ranks, MemoryKind kind, int pool)
{
    int count = 0;
    for (int rank = ranks.first; rank < ranks.end; rank++)
        count += ledger->entries[rank].pools[kind].first_rank == pool;
    return count;
}

/* The tightest limit on a job's ranks. Ranks that share a host split its remaining memory evenly. */
typedef struct {
    int64_t each, limit, held;
    int sharing;
    const char *flag; /* "user" or "max"; NULL for the machine's own size */
} Bound;

static void tighten(Bound *tightest_bound, int64_t limit, int64_t held, int sharing, const char *flag)
{
    const int64_t each = MAX(limit - held, 0) / sharing;
    if (each < tightest_bound->each)
        *tightest_bound = (Bound){each, limit, held, sharing, flag};
}

static Bound tightest(Ledger *ledger, const Account *account, MemoryKind kind, RankSpan ranks, bool count_held)
{
    const int64_t for_user = ledger->limits->user.memory[kind];
    Bound tightest_bound = {.each = INT64_MAX / 2};
    pthread_mutex_lock(&ledger->lock);
    for (int first = 0; first < ranks.end; first++) {
        const Pool *pool = &ledger->entries[first].pools[kind];
        const int sharing = pool->first_rank == first ? ranks_in(ledger, ranks, kind, first) : 0;
        if (sharing && for_user)
            tighten(&tightest_bound, for_user, count_held ? held_in(ledger, account, kind, first) : 0, sharing, "user");
        if (sharing)
            tighten(&tightest_bound, pool->limit, count_held ? held_in(ledger, ledger->total, kind, first) : 0, sharing,
                    pool->limit_is_flag ? "max" : NULL);
    }
    pthread_mutex_unlock(&ledger->lock);
    return tightest_bound;
}

static Allowance allowance_of(const Bound *bound, MemoryKind kind)
{
    Allowance allowance = {.bytes = bound->each};
    const double megabytes = (double)bound->limit / 1e6;
    if (bound->flag)
        snprintf(allowance.limit, sizeof allowance.limit, "the daemon's --%s-%s of %.1f MB", bound->flag,
                 MEMORY_FLAGS[kind], megabytes);
    else
        snprintf(allowance.limit, sizeof allowance.limit, "the %s's usable %.1f MB", memory_name(kind), megabytes);
    return allowance;
}

Allowance ledger_allowance(Ledger *ledger, const Account *account, MemoryKind kind, RankSpan ranks)
{
    const Bound bound = tightest(ledger, account, kind, ranks, true);
    return allowance_of(&bound, kind);
}

Status ledger_check(Ledger *ledger, const Account *account, const double need[MEMORY_KINDS], RankSpan ranks,
                    bool count_held, Error *err)
{
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++) {
        const Bound bound = tightest(ledger, account, kind, ranks, count_held);
        char where[64] = "";
        if (need[kind] <= (double)bound.each)
            continue;
        if (bound.sharing > 1)
            snprintf(where, sizeof where, " for each of %d ranks on one host", bound.sharing);
        return fail(err, STATUS_NO_MEMORY,
                    "the request needs about %.1f MB of %s memory%s, which with the %.1f MB in use would pass %s",
                    MAX(need[kind] / 1e6, 0.1), memory_name(kind), where, (double)bound.held / 1e6,
                    allowance_of(&bound, kind).limit);
    }
    return STATUS_OK;
}

static void add_kept(Ledger *ledger, Account *account, MemoryKind kind, int64_t bytes)
{
    account->kept.bytes[kind] += bytes;
    ledger->total->kept.bytes[kind] += bytes;
}

static int64_t *charged_at(const Ledger *ledger, int rank, int counter)
{
    return &ledger->charged[(ptrdiff_t)ledger->entries[rank].first_on_host * (ledger->ranks + 1) + counter];
}

/* No more users than ranks have running commands, so a counter is free. */
void ledger_begin_command(Ledger *ledger, Account *account)
{
    pthread_mutex_lock(&ledger->lock);
    if (account->running_commands++ == 0) {
        for (account->counter = 1; ledger->counter_is_used[account->counter];)
            account->counter++;
        ledger->counter_is_used[account->counter] = true;
    }
    pthread_mutex_unlock(&ledger->lock);
}

/* A counter less its charged part is what the running commands have taken, and that may not pass limit - held. */
HostCeilings ledger_ceilings(Ledger *ledger, const Account *account, int rank)
{
    const Pool *pool = &ledger->entries[rank].pools[MEMORY_HOST];
    const int64_t for_user = ledger->limits->user.memory[MEMORY_HOST];
    Bound bounds[SHARED_LIMITS] = {{.limit = pool->limit, .flag = pool->limit_is_flag ? "max" : NULL},
                                   {.limit = for_user ? for_user : INT64_MAX / 2, .flag = "user"}};
    pthread_mutex_lock(&ledger->lock);
    HostCeilings host = {.counters = {0, account->counter}};
    for (int k = 0; k < SHARED_LIMITS; k++)
        bounds[k].each = bounds[k].limit - held_in(ledger, k ? account : ledger->total, MEMORY_HOST, pool->first_rank) +
                         *charged_at(ledger, rank, host.counters[k]);
    pthread_mutex_unlock(&ledger->lock);
    for (int k = 0; k < SHARED_LIMITS; k++)
        host.ceilings[k] = allowance_of(&bounds[k], MEMORY_HOST);
    return host;
}

void ledger_end_command(Ledger *ledger, Account *account, const RankUsage *usages, RankSpan ranks, bool is_kept)
{
    pthread_mutex_lock(&ledger->lock);
    for (int rank = ranks.first; rank < ranks.end; rank++, usages++) {
        ledger->entries[rank].device_bytes = usages->device_bytes;
        *charged_at(ledger, rank, 0) += usages->change.bytes[MEMORY_HOST];
        *charged_at(ledger, rank, account->counter) += usages->change.bytes[MEMORY_HOST];
        for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++) {
            const int64_t bytes = usages->change.bytes[kind];
            account->held[rank].bytes[kind] += bytes;
            ledger->total->held[rank].bytes[kind] += bytes;
            if (is_kept)
                add_kept(ledger, account, kind, bytes);
            else
                account->unnamed.bytes[kind] += bytes;
        }
    }
    ledger->counter_is_used[account->counter] = --account->running_commands > 0;
    pthread_mutex_unlock(&ledger->lock);
}

int64_t ledger_device_bytes(Ledger *ledger)
{
    int64_t most = 0;
    pthread_mutex_lock(&ledger->lock);
    for (int rank = 0; rank < ledger->ranks; rank++)
        most = MAX(most, ledger->entries[rank].device_bytes);
    pthread_mutex_unlock(&ledger->lock);
    return most;
}

void ledger_count_unnamed(Ledger *ledger, Account *account, int change)
{
    if ((account->unnamed_count += change) > 0)
        return;
    pthread_mutex_lock(&ledger->lock);
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        add_kept(ledger, account, kind, account->unnamed.bytes[kind]);
    account->unnamed = (Usage){0};
    pthread_mutex_unlock(&ledger->lock);
}

void ledger_hold(Ledger *ledger, Account *account, int64_t bytes, RankSpan ranks, bool is_kept)
{
    pthread_mutex_lock(&ledger->lock);
    for (int rank = ranks.first; rank < ranks.end; rank++) {
        account->held[rank].bytes[MEMORY_HOST] += bytes;
        ledger->total->held[rank].bytes[MEMORY_HOST] += bytes;
    }
    if (is_kept)
        add_kept(ledger, account, MEMORY_HOST, span_ranks(ranks) * bytes);
    pthread_mutex_unlock(&ledger->lock);
}

void ledger_hold_on_gpu(Ledger *ledger, Account *account, int64_t bytes, int rank)
{
    pthread_mutex_lock(&ledger->lock);
    account->held[rank].bytes[MEMORY_GPU] += bytes;
    ledger->total->held[rank].bytes[MEMORY_GPU] += bytes;
    pthread_mutex_unlock(&ledger->lock);
}

Status ledger_check_hold(Ledger *ledger, const Account *account, int64_t bytes, Error *err)
{
    const double need[MEMORY_KINDS] = {[MEMORY_HOST] = (double)bytes};
    return ledger_check(ledger, account, need, RANK_0, true, err);
}

int64_t ledger_attached_bytes(Ledger *ledger, const Account *account, MemoryKind kind)
{
    const Account *whose = account ? account : ledger->total;
    pthread_mutex_lock(&ledger->lock);
    int64_t bytes = -whose->kept.bytes[kind];
    for (int rank = 0; rank < ledger->ranks; rank++)
        bytes += whose->held[rank].bytes[kind];
    pthread_mutex_unlock(&ledger->lock);
    return bytes;
}

bool ledger_is_contended(Ledger *ledger, const Account *account, MemoryKind kind, RankSpan ranks)
{
    const Bound bound = tightest(ledger, account, kind, ranks, true);
    const bool is_users_own = bound.flag && strcmp(bound.flag, "user") == 0;
    return ledger_attached_bytes(ledger, is_users_own ? account : NULL, kind) > bound.each / 10 * bound.sharing;
}

Usage ledger_rank_usage(Ledger *ledger, int rank)
{
    pthread_mutex_lock(&ledger->lock);
    const Usage usage = ledger->total->held[rank];
    pthread_mutex_unlock(&ledger->lock);
    return usage;
}

Usage ledger_rank_limits(const Ledger *ledger, int rank)
{
    return (Usage){{ledger->entries[rank].pools[MEMORY_HOST].limit, ledger->entries[rank].pools[MEMORY_GPU].limit}};
}
