#include "src/server/catalog/entry.h"

#include "src/base/clock.h"
#include "src/server/jobs/replies.h"
#include "src/server/monitor/log.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const double MIN_PAUSE_SECONDS = 0.25, MAX_PAUSE_SECONDS = 30;

double wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

Kd__Stored *stored_copy(const Kd__Stored *stored) { return message_copy(&stored->base); }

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
    *entry = (CatalogEntry){.link = catalog->end, .stored = stored, .account = account, .file = -1};
    *catalog->end = entry;
    catalog->end = &entry->next;
    ledger_count(registry->options.ledger, account, COUNT_STORED, 1);
    return entry;
}

void entry_free(Registry *registry, CatalogEntry *entry)
{
    entry_set_listed(registry, entry, false);
    entry_set_bytes(registry, entry, 0);
    entry_end_operation(registry, entry);
    entry_close_file(entry);
    if (entry->record)
        record_unref(registry, entry->record);
    ledger_count(registry->options.ledger, entry->account, COUNT_STORED, -1);
    *entry->link = entry->next;
    *(entry->next ? &entry->next->link : &registry->catalog->end) = entry->link;
    kd__stored__free_unpacked(entry->stored, NULL);
    free(entry->load_failure);
    free(entry);
}

CatalogEntry *entry_by_id(const Catalog *catalog, const Account *account, uint64_t id)
{
    CatalogEntry *entry = catalog->entries;
    while (entry && !(entry->listed && entry->account == account && entry->stored->id == id))
        entry = entry->next;
    return entry;
}

CatalogEntry *entry_by_name(const Catalog *catalog, const Account *account, const char *name)
{
    for (CatalogEntry *entry = catalog->entries; entry; entry = entry->next)
        if (entry->listed && entry->account == account && entry->stored->matrix &&
            strcmp(entry->stored->matrix->name, name) == 0)
            return entry;
    return NULL;
}

void entry_set_listed(Registry *registry, CatalogEntry *entry, bool listed)
{
    const int before = entry_is_pending(entry);
    entry->listed = listed;
    ledger_count(registry->options.ledger, entry->account, COUNT_REQUESTS, entry_is_pending(entry) - before);
    registry->catalog->has_changed = true;
}

void entry_set_bytes(Registry *registry, CatalogEntry *entry, int64_t bytes)
{
    Ledger *ledger = registry->options.ledger;
    ledger_count(ledger, entry->account, COUNT_STORED_BYTES, bytes - entry->bytes);
    if (!registry->catalog->dir.path)
        ledger_charge(ledger, entry->account, &(Usage){.bytes[MEMORY_HOST] = bytes - entry->bytes}, 1);
    entry->bytes = bytes;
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
    io_task->run = run;
    io_task->finish = finish;
    io_worker_submit(&registry->catalog->io_worker, io_task);
}

void entry_end_operation(Registry *registry, CatalogEntry *entry)
{
    EntryOperation *operation = entry->operation;
    entry->state = ENTRY_IDLE;
    entry->operation = NULL;
    registry->catalog->has_changed = true;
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
