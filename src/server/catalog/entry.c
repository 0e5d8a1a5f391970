#include "src/server/catalog/entry.h"

#include "kernels/clock.h"
#include "src/server/jobs/replies.h"
#include "src/server/monitor/log.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const double MIN_PAUSE_SECONDS = 0.25, MAX_PAUSE_SECONDS = 30;
static const double SLOTS_PER_SECOND = 10, MAX_DEADLINE_SECONDS = 1e12;

double wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

Kd__Stored *stored_copy(const Kd__Stored *stored) { return message_copy(&stored->base); }

static uint64_t name_key(const Account *account, const char *name) { return hash_text((uintptr_t)account, name); }

static EntryList *account_list(const CatalogEntry *entry)
{
    return entry->stored->job ? &entry->account->detached_jobs : &entry->account->kept_matrices;
}

CatalogEntry *entry_new(Registry *registry, Kd__Stored *stored)
{
    Catalog *catalog = registry->catalog;
    const FrontOptions *options = &registry->options;
    Account *account =
        stored ? ledger_account(options->ledger, admission_owner_of(options->admission, stored->user)) : NULL;
    CatalogEntry *entry = account ? malloc(sizeof *entry) : NULL;
    if (!entry) {
        kd__stored__free_unpacked(stored, NULL);
        return NULL;
    }
    *entry = (CatalogEntry){.stored = stored, .account = account, .file = -1};
    TAILQ_INSERT_TAIL(&catalog->entries, entry, in_catalog);
    TAILQ_INSERT_TAIL(account_list(entry), entry, in_account);
    hash_insert(&catalog->by_id, &entry->by_id, stored->id);
    if (stored->matrix)
        hash_insert(&catalog->by_name, &entry->by_name, name_key(account, stored->matrix->name));
    ledger_count(registry->options.ledger, account, COUNT_STORED, 1);
    return entry;
}

static void charge(const Registry *registry, CatalogEntry *entry, int64_t bytes, int64_t held_bytes)
{
    ledger_count(registry->options.ledger, entry->account, COUNT_STORED_BYTES, bytes - entry->bytes);
    ledger_hold(registry->options.ledger, entry->account, held_bytes - entry->held_bytes, RANK_0, true);
    entry->bytes = bytes;
    entry->held_bytes = held_bytes;
}

void entry_free(Registry *registry, CatalogEntry *entry)
{
    entry_set_listed(registry, entry, false);
    charge(registry, entry, 0, 0);
    entry_end_operation(registry, entry);
    entry_close_file(entry);
    if (entry->record)
        record_unref(registry, entry->record);
    ledger_count(registry->options.ledger, entry->account, COUNT_STORED, -1);
    TAILQ_REMOVE(&registry->catalog->entries, entry, in_catalog);
    TAILQ_REMOVE(account_list(entry), entry, in_account);
    hash_remove(&registry->catalog->by_id, &entry->by_id);
    hash_remove(&registry->catalog->by_name, &entry->by_name);
    kd__stored__free_unpacked(entry->stored, NULL);
    free(entry->load_failure);
    free(entry);
}

/* ---- Finding ---- */

CatalogEntry *entry_find(const Catalog *catalog, uint64_t id)
{
    return HASH_FIND(&catalog->by_id, id, CatalogEntry, by_id);
}

CatalogEntry *entry_by_id(const Catalog *catalog, const Account *account, uint64_t id)
{
    CatalogEntry *entry = entry_find(catalog, id);
    return entry && entry->listed && entry->account == account ? entry : NULL;
}

static bool has_name(const CatalogEntry *entry, const Account *account, const char *name)
{
    return entry->account == account && strcmp(entry->stored->matrix->name, name) == 0;
}

CatalogEntry *entry_by_name(const Catalog *catalog, const Account *account, const char *name)
{
    HASH_FOREACH (entry, &catalog->by_name, name_key(account, name), CatalogEntry, by_name)
        if (entry->listed && has_name(entry, account, name))
            return entry;
    return NULL;
}

bool entry_name_is_taken(const Catalog *catalog, const Account *account, const char *name, const CatalogEntry *self)
{
    HASH_FOREACH (entry, &catalog->by_name, name_key(account, name), CatalogEntry, by_name)
        if (entry != self && has_name(entry, account, name) &&
            (entry->listed || (entry->state != ENTRY_RECEIVING && entry->operation->client_job)))
            return true;
    return false;
}

void entry_rename(Catalog *catalog, CatalogEntry *entry, char *name)
{
    free(entry->stored->matrix->name);
    entry->stored->matrix->name = name;
    hash_remove(&catalog->by_name, &entry->by_name);
    hash_insert(&catalog->by_name, &entry->by_name, name_key(entry->account, name));
}

/* ---- The queue of detached jobs ---- */

static uint64_t slot_at(double seconds) { return (uint64_t)(SLOTS_PER_SECOND * seconds); }

static void watch_deadline(Catalog *catalog, CatalogEntry *entry)
{
    const Kd__JobInfo *info = entry->stored->job;
    const double now = clock_seconds(), left = info->accepted_time + info->deadline - wall_clock();
    if (catalog->by_deadline.count == 0)
        catalog->next_slot = slot_at(now);
    hash_insert(&catalog->by_deadline, &entry->by_deadline, slot_at(now + fmin(fmax(left, 0), MAX_DEADLINE_SECONDS)));
}

CatalogEntry *entry_take_overdue(Catalog *catalog)
{
    for (; catalog->by_deadline.count > 0 && catalog->next_slot < slot_at(clock_seconds()); catalog->next_slot++) {
        CatalogEntry *entry = HASH_FIND(&catalog->by_deadline, catalog->next_slot, CatalogEntry, by_deadline);
        if (entry) {
            hash_remove(&catalog->by_deadline, &entry->by_deadline);
            return entry;
        }
    }
    return NULL;
}

/* A job whose result has found no room goes back to the front. */
static void enqueue(Catalog *catalog, CatalogEntry *entry)
{
    Account *account = entry->account;
    if (TAILQ_EMPTY(&account->job_queue))
        LIST_INSERT_HEAD(&catalog->accounts, account, with_job_queue);
    CatalogEntry *first = TAILQ_FIRST(&account->job_queue);
    if (!first || entry->postponed_since == 0)
        TAILQ_INSERT_TAIL(&account->job_queue, entry, in_job_queue);
    else if (first->state == ENTRY_IDLE)
        TAILQ_INSERT_BEFORE(first, entry, in_job_queue);
    else
        TAILQ_INSERT_AFTER(&account->job_queue, first, entry, in_job_queue);
    if (entry->stored->job->deadline > 0)
        watch_deadline(catalog, entry);
}

static void dequeue(Catalog *catalog, CatalogEntry *entry)
{
    TAILQ_REMOVE(&entry->account->job_queue, entry, in_job_queue);
    if (TAILQ_EMPTY(&entry->account->job_queue))
        LIST_REMOVE(entry->account, with_job_queue);
    hash_remove(&catalog->by_deadline, &entry->by_deadline);
}

/* ---- Counting ---- */

enum {
    PENDING = 1,
    QUEUED = 2,   /* pending, and without an outcome */
    WAITING = 4,  /* queued, and not yet in the ranks' queue */
    UNFETCHED = 8 /* a stop would lose its result, present or future */
};

static unsigned roles_of(const Catalog *catalog, const CatalogEntry *entry)
{
    const Kd__JobInfo *job = entry->stored->job;
    const bool is_queued = entry_is_pending(entry) && entry->state != ENTRY_WRITING;
    const bool is_unfetched =
        !catalog->dir.path && entry->listed && job && job->state != KD__JOB_STATE__FAILED && !entry->fetched;
    return (entry_is_pending(entry) ? PENDING : 0) | (is_queued ? QUEUED : 0) |
           (is_queued && entry->state != ENTRY_REPLAYING ? WAITING : 0) | (is_unfetched ? UNFETCHED : 0);
}

/* 1 if it has gained the role, -1 if it has lost it, and else 0. */
static int change_in(unsigned role, unsigned before, unsigned now) { return !!(now & role) - !!(before & role); }

void entry_recount(Registry *registry, CatalogEntry *entry)
{
    Catalog *catalog = registry->catalog;
    const unsigned before = entry->counted_as, now = roles_of(catalog, entry);
    const int pending = change_in(PENDING, before, now), queued = change_in(QUEUED, before, now);
    entry->counted_as = now;
    catalog->has_changed = true;
    ledger_count(registry->options.ledger, entry->account, COUNT_REQUESTS, pending);
    for (size_t i = 0; pending && i < entry->stored->n_sources; i++) {
        CatalogEntry *matrix = entry_find(catalog, entry->stored->sources[i]->kept);
        if (matrix)
            matrix->needed_by += pending;
    }
    if (queued)
        (queued > 0 ? enqueue : dequeue)(catalog, entry);
    registry->waiting_in_catalog += change_in(WAITING, before, now);
    registry->unfetched_results += change_in(UNFETCHED, before, now);
}

void entry_set_listed(Registry *registry, CatalogEntry *entry, bool listed)
{
    entry->listed = listed;
    entry_recount(registry, entry);
}

int64_t entry_memory(const Catalog *catalog, const CatalogEntry *entry, int64_t bytes)
{
    /* The structs of its messages; and the last page and the inode of a file in memory. */
    enum { MESSAGE_BYTES = 1536, MEMORY_FILE_BYTES = 5 << 10 };
    return (int64_t)(sizeof *entry + MESSAGE_BYTES + kd__stored__get_packed_size(entry->stored)) +
           (catalog->dir.path || bytes == 0 ? 0 : MEMORY_FILE_BYTES + bytes);
}

void entry_set_bytes(Registry *registry, CatalogEntry *entry, int64_t bytes)
{
    charge(registry, entry, bytes, entry_memory(registry->catalog, entry, bytes));
}

void entry_close_file(CatalogEntry *entry)
{
    if (entry->file >= 0)
        close(entry->file);
    entry->file = -1;
}

void entry_clear_crashes(Registry *registry, CatalogEntry *entry)
{
    if (entry->crashes > 0)
        state_dir_clear_crashes(&registry->catalog->dir, entry->stored->id);
    entry->crashes = 0;
}

/* ---- Operations ---- */

bool entry_begin_operation(Registry *registry, CatalogEntry *entry)
{
    EntryOperation *operation = entry->operation = calloc(1, sizeof *operation);
    if (!operation)
        return false;
    operation->entry = entry;
    operation->dir = &registry->catalog->dir;
    zmq_msg_init(&operation->local_reply.payload);
    return true;
}

void entry_submit_io(Registry *registry, CatalogEntry *entry, EntryState state, void (*run)(IoTask *),
                     void (*finish)(void *, IoTask *))
{
    IoTask *io_task = &entry->operation->io_task;
    entry->state = state;
    entry_recount(registry, entry);
    io_task->run = run;
    io_task->finish = finish;
    io_worker_submit(&registry->catalog->io_worker, io_task);
}

void entry_end_operation(Registry *registry, CatalogEntry *entry)
{
    EntryOperation *operation = entry->operation;
    entry->state = ENTRY_IDLE;
    entry->operation = NULL;
    entry_recount(registry, entry);
    if (!operation)
        return;
    mapping_close(&operation->mapping);
    zmq_msg_close(&operation->local_reply.payload);
    kd__done__free_unpacked(operation->local_reply.done, NULL);
    kd__stored__free_unpacked(operation->result, NULL);
    free(operation);
}

void entry_postpone(Registry *registry, CatalogEntry *entry, const char *cause)
{
    const double now = clock_seconds();
    if (entry->postponed_since == 0) {
        log_line("%s %" PRIu64 " of %s waits: %s", entry->stored->job ? "job" : "kept matrix", entry->stored->id,
                 entry->stored->user, cause);
        entry->postponed_since = now;
    }
    entry->next_attempt = now + fmin(MIN_PAUSE_SECONDS + (now - entry->postponed_since) / 4, MAX_PAUSE_SECONDS);
    entry_end_operation(registry, entry);
}

static void erase(IoTask *io_task)
{
    EntryOperation *operation = (EntryOperation *)io_task;
    const FileId file = entry_file(operation->entry);
    state_dir_discard(operation->dir, file);
    if (!(operation->error = state_dir_remove(operation->dir, file, operation->last_id)))
        entry_close_file(operation->entry);
}

static void finish_erasing(void *context, IoTask *io_task)
{
    Registry *registry = context;
    EntryOperation *operation = (EntryOperation *)io_task;
    CatalogEntry *entry = operation->entry;
    Session *session = requester_session(registry, &operation->requester);
    Fault fault;
    if (operation->error && operation->requester.owner) {
        fault_set(&fault, KD__STATUS__REFUSED, "the daemon cannot delete the state file: %s",
                  strerror(operation->error));
        if (session)
            reply_failure(registry, session, operation->requester.request, &fault);
        entry_set_listed(registry, entry, true);
        entry_end_operation(registry, entry);
        return;
    }
    entry_clear_crashes(registry, entry);
    if (session)
        reply_listing(registry, session, operation->requester.request, &(Kd__Listing)KD__LISTING__INIT);
    entry_free(registry, entry);
}

void entry_erase(Registry *registry, CatalogEntry *entry)
{
    entry->operation->last_id = registry->catalog->last_id;
    entry_submit_io(registry, entry, ENTRY_ERASING, erase, finish_erasing);
}

void describe_record(const MatrixRecord *record, Kd__MatrixInfo *info)
{
    kd__matrix_info__init(info);
    info->id = record->id;
    info->type = (char *)object_type_key(record->type);
    info->rows = record->shape.rows;
    info->columns = record->columns;
    info->entries = record->type == OBJECT_DENSE ? record->shape.rows * record->columns : record->shape.entries;
    info->block_size = record->shape.block_size;
    info->entry_size = record->shape.entry_size;
    info->index_base = record->shape.index_base;
    info->value_bytes = record->value_bytes;
    info->is_complex = record->shape.is_complex;
    info->stored_blocks = record->block_offsets[record->plan.ranks];
    info->ranks = record->ranks;
    info->on_gpu = record->plan.on_gpu;
    info->options = record->options;
    info->has_additions = record->has_additions;
}
