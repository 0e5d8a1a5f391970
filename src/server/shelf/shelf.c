#include "src/server/shelf/shelf.h"

#include "src/server/jobs/course.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/crash_notes.h"
#include "src/server/shelf/fetch.h"
#include "src/server/shelf/intake.h"
#include "src/server/shelf/replay.h"
#include "src/server/shelf/rescue.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool take_in(Registry *registry, Mapping *mapping, Fault *fault)
{
    Kd__Stored *stored = mapping->contents.stored;
    mapping->contents.stored = NULL;
    kd__done__free_unpacked(stored->done, NULL);
    stored->done = NULL;
    Item *item = item_new(registry, stored);
    if (!item)
        return refuse(fault, MEMORY, "out of host memory for the state directory");
    item_set_listed(registry, item, true);
    item->cancelled = item->cancellation_is_stored =
        item_awaits_its_run(item) && folder_is_cancelled(&registry->shelf->folder, stored->id);
    item_set_bytes(registry, item,
                   mapping->contents.payload_bytes + (item_awaits_its_run(item) ? item->stored->job->result_bytes : 0));
    return true;
}

static bool recover_file(Registry *registry, FileId file, Fault *fault)
{
    Mapping mapping = {0};
    int descriptor = -1;
    bool damaged = false;
    const bool recovered = folder_read(&registry->shelf->folder, file, &descriptor, &mapping, &damaged, fault) &&
                           take_in(registry, &mapping, fault);
    mapping_close(&mapping);
    if (descriptor >= 0)
        close(descriptor);
    return recovered || damaged;
}

static bool count_crash(void *context, uint64_t id)
{
    const Shelf *shelf = context;
    Item *item = shelf->items;
    while (item && item->stored->id != id)
        item = item->next;
    if (!item || (item->stored->job && !item_awaits_its_run(item)))
        return false;
    item->crashes++;
    return true;
}

static void recover_crashes(Shelf *shelf)
{
    crash_notes_review(shelf->folder.descriptor);
    folder_read_crashes(&shelf->folder, count_crash, shelf);
    for (const Item *item = shelf->items; item; item = item->next)
        if (item->crashes > 0)
            log_line("the daemon has crashed %d time%s while it %s %" PRIu64 " of %s", item->crashes,
                     item->crashes == 1 ? "" : "s", item->stored->job ? "ran job" : "loaded matrix", item->stored->id,
                     item->stored->user);
}

static bool has_namesake(const Shelf *shelf, const Item *matrix)
{
    for (const Item *item = shelf->items; item; item = item->next)
        if (item != matrix && item->account == matrix->account && item->stored->matrix &&
            strcmp(item->stored->matrix->name, matrix->stored->matrix->name) == 0)
            return true;
    return false;
}

/* A matrix that has passed to the daemon's own user may have the name of one of theirs. Its file keeps that name. */
static bool rename_inherited(const Shelf *shelf, Fault *fault)
{
    for (const Item *item = shelf->items; item; item = item->next) {
        Kd__MatrixInfo *matrix = item->stored->matrix;
        while (matrix && strcmp(item->stored->user, item->account->user) != 0 && has_namesake(shelf, item)) {
            char *name;
            if (asprintf(&name, "%s@%s", matrix->name, item->stored->user) < 0)
                return refuse(fault, MEMORY, "out of host memory for the state directory");
            log_line("warning: %s and %s have both kept a matrix '%s'; the second one is listed as '%s'",
                     item->account->user, item->stored->user, matrix->name, name);
            free(matrix->name);
            matrix->name = name;
        }
    }
    return true;
}

static bool recover(Registry *registry, Fault *fault)
{
    Shelf *shelf = registry->shelf;
    FileId *files = NULL;
    size_t count = 0;
    bool ok = folder_list(&shelf->folder, &files, &count, &shelf->last_id, fault);
    for (size_t i = 0; ok && i < count; i++)
        if (i + 1 < count && files[i].id == files[i + 1].id) /* as when two directories have been copied into one */
            folder_set_aside(&shelf->folder, files[i], &(Fault){KD__STATUS__INTERNAL, "a matrix has its number"},
                             fault);
        else
            ok = recover_file(registry, files[i], fault);
    free(files);
    shelf->damaged_files = folder_count_damaged(&shelf->folder);
    ok = ok && rename_inherited(shelf, fault);
    if (!ok || !shelf->folder.path)
        return ok;
    recover_crashes(shelf);
    int64_t matrices = 0, waiting = 0, all = 0;
    for (const Item *item = shelf->items; item; item = item->next, all++) {
        matrices += item->stored->matrix != NULL;
        waiting += item_awaits_its_run(item);
    }
    log_line("the state directory holds %" PRId64 " matrices, %" PRId64 " unfinished jobs, %" PRId64
             " results and %" PRId64 " damaged files",
             matrices, waiting, all - matrices - waiting, shelf->damaged_files);
    return true;
}

Status shelf_open(Registry *registry, Error *err)
{
    Fault fault;
    if (NEW_ARRAY(registry->shelf, 1, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    Shelf *shelf = registry->shelf;
    registry->intake = &shelf_intake;
    shelf->end = &shelf->items;
    if (!folder_open(&shelf->folder, registry->options.flags->state_dir.text, &fault) || !recover(registry, &fault))
        return fail(err, fault.status == KD__STATUS__MEMORY ? STATUS_NO_MEMORY : STATUS_BAD_INPUT, "%.500s",
                    fault.message);
    return errands_start(&shelf->errands, registry->options.queue, err);
}

static void count_unfetched(Registry *registry)
{
    const Shelf *shelf = registry->shelf;
    registry->unfetched_results = 0;
    for (const Item *item = shelf->items; item; item = item->next)
        registry->unfetched_results +=
            item_awaits_its_fetch(shelf, item) || (!shelf->folder.path && item_awaits_its_run(item));
}

void shelf_advance(Registry *registry, bool is_tick)
{
    Shelf *shelf = registry->shelf;
    replays_finish(registry);
    for (Session *session = is_tick ? registry->sessions : NULL; session; session = session->next)
        fetch_review(registry, session);
    if (!shelf->stopping && (shelf->has_news || is_tick)) {
        shelf->has_news = false;
        replays_schedule(registry);
        rescue_results(registry, false);
        count_unfetched(registry);
    }
}

void shelf_stop(Registry *registry, const Fault *farewell)
{
    Shelf *shelf = registry->shelf;
    shelf->stopping = true;
    count_unfetched(registry);
    if (!shelf->folder.path && registry->unfetched_results > 0)
        log_line("warning: without --state-dir, the unfetched results of %" PRId64 " detached jobs are lost",
                 registry->unfetched_results);
    for (Activity *replay = shelf->replays; replay; replay = replay->next_replay)
        if (replay->session.call)
            job_abort(registry, replay->session.call->job, farewell);
    shelf_advance(registry, false);
    rescue_results(registry, true);
    for (Item *item = shelf->items; item; item = item->next) {
        if (item->record)
            record_let_go(registry, item->record);
        item->record = NULL;
    }
}

void shelf_close(Registry *registry)
{
    Shelf *shelf = registry->shelf;
    if (!shelf)
        return;
    errands_stop(&shelf->errands, registry);
    for (Item *item = shelf->items, *next; item; item = next) {
        next = item->next;
        item_free(registry, item);
    }
    folder_close(&shelf->folder);
    free(shelf);
    registry->shelf = NULL;
}

bool shelf_is_busy(const Registry *registry)
{
    const Shelf *shelf = registry->shelf;
    return shelf->replays || shelf->errands.under_way > 0 || (!shelf->folder.path && registry->waiting_on_shelf > 0);
}

int64_t shelf_damaged_files(const Registry *registry) { return registry->shelf->damaged_files; }
