#include "src/server/catalog/catalog.h"

#include "src/server/catalog/fetch.h"
#include "src/server/catalog/replay.h"
#include "src/server/catalog/submit.h"
#include "src/server/jobs/lifecycle.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/crash_notes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool add_recovered_entry(Registry *registry, Mapping *mapping, Fault *fault)
{
    Kd__Stored *stored = mapping->contents.stored;
    mapping->contents.stored = NULL;
    kd__done__free_unpacked(stored->done, NULL);
    stored->done = NULL;
    CatalogEntry *entry = entry_new(registry, stored);
    if (!entry)
        return refuse(fault, MEMORY, "out of host memory for the state directory");
    entry_set_listed(registry, entry, true);
    entry->cancelled = entry->cancellation_is_stored =
        entry_is_pending(entry) && state_dir_is_cancelled(&registry->catalog->dir, stored->id);
    entry_set_bytes(registry, entry,
                    mapping->contents.payload_bytes + (entry_is_pending(entry) ? entry->stored->job->result_bytes : 0));
    return true;
}

static bool recover_file(Registry *registry, FileId file, Fault *fault)
{
    Mapping mapping = {0};
    int descriptor = -1;
    bool damaged = false;
    const bool recovered = state_dir_read(&registry->catalog->dir, file, &descriptor, &mapping, &damaged, fault) &&
                           add_recovered_entry(registry, &mapping, fault);
    mapping_close(&mapping);
    if (descriptor >= 0)
        close(descriptor);
    return recovered || damaged;
}

static bool count_crash(void *catalog, uint64_t id)
{
    CatalogEntry *entry = entry_find(catalog, id);
    if (!entry || (entry->stored->job && !entry_is_pending(entry)))
        return false;
    entry->crashes++;
    return true;
}

static void recover_crashes(Catalog *catalog)
{
    crash_notes_review(catalog->dir.descriptor);
    state_dir_read_crashes(&catalog->dir, count_crash, catalog);
    const CatalogEntry *entry;
    TAILQ_FOREACH (entry, &catalog->entries, in_catalog)
        if (entry->crashes > 0)
            log_line("the daemon has crashed %d time%s while it %s %" PRIu64 " of %s", entry->crashes,
                     entry->crashes == 1 ? "" : "s", entry->stored->job ? "ran job" : "loaded matrix",
                     entry->stored->id, entry->stored->user);
}

/* A matrix inherited by the daemon's own user may clash with one of their names. It is renamed in memory only. */
static bool rename_inherited(Catalog *catalog, Fault *fault)
{
    CatalogEntry *entry;
    TAILQ_FOREACH (entry, &catalog->entries, in_catalog) {
        const Kd__MatrixInfo *matrix = entry->stored->matrix;
        while (matrix && strcmp(entry->stored->user, entry->account->user) != 0 &&
               entry_name_is_taken(catalog, entry->account, matrix->name, entry)) {
            char *name;
            if (asprintf(&name, "%s@%s", matrix->name, entry->stored->user) < 0)
                return refuse(fault, MEMORY, "out of host memory for the state directory");
            log_line("warning: %s and %s have both kept a matrix '%s'; the second one is listed as '%s'",
                     entry->account->user, entry->stored->user, matrix->name, name);
            entry_rename(catalog, entry, name);
        }
    }
    return true;
}

static bool recover(Registry *registry, Fault *fault)
{
    Catalog *catalog = registry->catalog;
    FileId *files = NULL;
    size_t count = 0;
    bool ok = state_dir_list(&catalog->dir, &files, &count, &catalog->last_id, fault);
    for (size_t i = 0; ok && i < count; i++)
        if (i + 1 < count && files[i].id == files[i + 1].id) /* as when two directories have been copied into one */
            state_dir_quarantine(&catalog->dir, files[i], &(Fault){KD__STATUS__INTERNAL, "a matrix has the same id"},
                                 fault);
        else
            ok = recover_file(registry, files[i], fault);
    free(files);
    catalog->damaged_files = state_dir_count_damaged(&catalog->dir);
    ok = ok && rename_inherited(catalog, fault);
    if (!ok || !catalog->dir.path)
        return ok;
    recover_crashes(catalog);
    const int64_t all = (int64_t)catalog->by_id.count, matrices = (int64_t)catalog->by_name.count;
    const int64_t waiting = registry->waiting_in_catalog;
    log_line("the state directory holds %" PRId64 " matrices, %" PRId64 " unfinished jobs, %" PRId64
             " results and %" PRId64 " damaged files",
             matrices, waiting, all - matrices - waiting, catalog->damaged_files);
    return true;
}

Status catalog_open(Registry *registry, Error *err)
{
    Fault fault;
    if (NEW_ARRAY(registry->catalog, 1, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    Catalog *catalog = registry->catalog;
    registry->submit_hooks = &catalog_submit_hooks;
    TAILQ_INIT(&catalog->entries);
    if (!state_dir_open(&catalog->dir, registry->options.flags->state_dir.text, &fault) || !recover(registry, &fault))
        return fail(err, fault.status == KD__STATUS__MEMORY ? STATUS_NO_MEMORY : STATUS_BAD_INPUT, "%.500s",
                    fault.message);
    if (io_worker_start(&catalog->io_worker, registry->options.queue, err) != STATUS_OK)
        return err->status;
    CatalogEntry *entry;
    TAILQ_FOREACH (entry, &catalog->entries, in_catalog)
        if (entry->cancelled)
            replay_cancel(registry, entry);
    return STATUS_OK;
}

void catalog_advance(Registry *registry, bool is_tick)
{
    Catalog *catalog = registry->catalog;
    replays_finish(registry);
    Session *session;
    if (is_tick)
        LIST_FOREACH (session, &registry->sessions, in_registry)
            fetch_check_complete(registry, session);
    if (!catalog->stopping && (catalog->has_changed || is_tick)) {
        catalog->has_changed = false;
        replays_schedule(registry);
    }
}

void catalog_stop(Registry *registry, const Fault *shutdown_fault)
{
    Catalog *catalog = registry->catalog;
    catalog->stopping = true;
    if (registry->unfetched_results > 0)
        log_line("warning: without --state-dir, the unfetched results of %" PRId64 " detached jobs are lost",
                 registry->unfetched_results);
    for (EntryOperation *replay = catalog->replays; replay; replay = replay->next_replay)
        if (replay->session.call)
            job_abort(registry, replay->session.call->job, shutdown_fault);
    catalog_advance(registry, false);
    CatalogEntry *entry;
    TAILQ_FOREACH (entry, &catalog->entries, in_catalog) {
        if (entry->record)
            record_unref(registry, entry->record);
        entry->record = NULL;
    }
}

void catalog_close(Registry *registry)
{
    Catalog *catalog = registry->catalog;
    if (!catalog)
        return;
    io_worker_stop(&catalog->io_worker, registry);
    while (!TAILQ_EMPTY(&catalog->entries))
        entry_free(registry, TAILQ_FIRST(&catalog->entries));
    state_dir_close(&catalog->dir);
    free(catalog);
    registry->catalog = NULL;
}

bool catalog_is_busy(const Registry *registry)
{
    const Catalog *catalog = registry->catalog;
    return catalog->replays || catalog->io_worker.pending > 0 ||
           (!catalog->dir.path && registry->waiting_in_catalog > 0);
}

int64_t catalog_damaged_files(const Registry *registry) { return registry->catalog->damaged_files; }
