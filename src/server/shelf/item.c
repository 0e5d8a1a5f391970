#include "src/server/shelf/item.h"

#include "src/server/jobs/replies.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

double wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

Kd__Stored *stored_copy(const Kd__Stored *stored) { return message_copy(&stored->base); }

Item *item_new(Registry *registry, Kd__Stored *stored)
{
    Shelf *shelf = registry->shelf;
    const FrontOptions *options = &registry->options;
    Account *account =
        stored ? ledger_account(options->ledger, admission_owner_of(options->admission, stored->user)) : NULL;
    Item *item = account ? malloc(sizeof *item) : NULL;
    if (!item) {
        kd__stored__free_unpacked(stored, NULL);
        return NULL;
    }
    *item = (Item){.link = shelf->end, .stored = stored, .account = account, .file = -1};
    *shelf->end = item;
    shelf->end = &item->next;
    ledger_count(registry->options.ledger, account, COUNT_STORED, 1);
    return item;
}

void item_free(Registry *registry, Item *item)
{
    item_set_listed(registry, item, false);
    item_set_bytes(registry, item, 0);
    item_rest(registry, item);
    item_close_file(item);
    if (item->record)
        record_let_go(registry, item->record);
    ledger_count(registry->options.ledger, item->account, COUNT_STORED, -1);
    *item->link = item->next;
    *(item->next ? &item->next->link : &registry->shelf->end) = item->link;
    kd__stored__free_unpacked(item->stored, NULL);
    free(item->load_failure);
    free(item);
}

Item *item_by_id(const Shelf *shelf, const Account *account, uint64_t id)
{
    Item *item = shelf->items;
    while (item && !(item->listed && item->account == account && item->stored->id == id))
        item = item->next;
    return item;
}

Item *item_by_name(const Shelf *shelf, const Account *account, const char *name)
{
    for (Item *item = shelf->items; item; item = item->next)
        if (item->listed && item->account == account && item->stored->matrix &&
            strcmp(item->stored->matrix->name, name) == 0)
            return item;
    return NULL;
}

void item_set_listed(Registry *registry, Item *item, bool listed)
{
    const int before = item_awaits_its_run(item);
    item->listed = listed;
    ledger_count(registry->options.ledger, item->account, COUNT_REQUESTS, item_awaits_its_run(item) - before);
    registry->shelf->has_news = true;
}

void item_set_bytes(Registry *registry, Item *item, int64_t bytes)
{
    Ledger *ledger = registry->options.ledger;
    const int64_t in_memory = !registry->shelf->folder.path || item->waits_for_disk ? bytes : 0;
    ledger_count(ledger, item->account, COUNT_STORED_BYTES, bytes - item->bytes);
    ledger_charge(ledger, item->account, &(Usage){.bytes[MEMORY_HOST] = in_memory - item->memory_bytes}, 1);
    item->bytes = bytes;
    item->memory_bytes = in_memory;
}

void item_close_file(Item *item)
{
    if (item->file >= 0)
        close(item->file);
    item->file = -1;
}

void item_forget_crashes(Registry *registry, Item *item)
{
    if (item->crashes > 0)
        folder_forget_crashes(&registry->shelf->folder, item->stored->id);
    item->crashes = 0;
}

bool item_begin(Registry *registry, Item *item)
{
    Activity *activity = item->activity = calloc(1, sizeof *activity);
    if (!activity)
        return false;
    activity->item = item;
    activity->folder = &registry->shelf->folder;
    zmq_msg_init(&activity->mailbox.payload);
    return true;
}

void item_send_errand(Registry *registry, Item *item, Step step, void (*run)(Errand *),
                      void (*finish)(void *, Errand *))
{
    Errand *errand = &item->activity->errand;
    item->step = step;
    errand->run = run;
    errand->finish = finish;
    errands_send(&registry->shelf->errands, errand);
}

void item_rest(Registry *registry, Item *item)
{
    Activity *activity = item->activity;
    item->step = STEP_IDLE;
    item->activity = NULL;
    registry->shelf->has_news = true;
    if (!activity)
        return;
    mapping_close(&activity->mapping);
    zmq_msg_close(&activity->mailbox.payload);
    kd__done__free_unpacked(activity->mailbox.done, NULL);
    kd__stored__free_unpacked(activity->result, NULL);
    free(activity);
}

static void erase(Errand *errand)
{
    Activity *activity = (Activity *)errand;
    const FileId file = item_file(activity->item);
    folder_discard(activity->folder, file);
    if (!(activity->error = folder_remove(activity->folder, file, activity->last_id)))
        item_close_file(activity->item);
}

static void finish_erasing(void *context, Errand *errand)
{
    Registry *registry = context;
    Activity *activity = (Activity *)errand;
    Item *item = activity->item;
    Session *session = asker_session(registry, &activity->asker);
    Fault fault;
    if (activity->error && activity->asker.owner) {
        fault_set(&fault, KD__STATUS__REFUSED, "the daemon cannot delete the state file: %s",
                  strerror(activity->error));
        if (session)
            reply_failure(registry, session, activity->asker.request, &fault);
        item_set_listed(registry, item, true);
        item_rest(registry, item);
        return;
    }
    item_forget_crashes(registry, item);
    if (session)
        reply_listing(registry, session, activity->asker.request, &(Kd__Listing)KD__LISTING__INIT);
    item_free(registry, item);
    registry->shelf->next_rescue = 0; /* there may be room now */
}

void item_erase(Registry *registry, Item *item)
{
    item->activity->last_id = registry->shelf->last_id;
    item_send_errand(registry, item, STEP_ERASING, erase, finish_erasing);
}

void describe_record(const Record *record, Kd__MatrixInfo *info)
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
