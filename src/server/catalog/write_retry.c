#include "src/server/catalog/write_retry.h"

#include "src/base/clock.h"
#include "src/server/catalog/entry.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/file_io.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const double PAUSE_SECONDS = 5;

/* Not an EntryOperation, so the entry may be removed meanwhile. The I/O worker then deletes the file after this task.
 */
typedef struct {
    IoTask io_task; /* first */
    const StateDir *dir;
    Account *account;
    FileId id;
    int source;
    bool succeeded;
} WriteRetry;

static void copy_to_disk(IoTask *io_task)
{
    WriteRetry *retry = (WriteRetry *)io_task;
    struct stat status;
    const int file = fstat(retry->source, &status) == 0
                         ? state_dir_create(retry->dir, retry->id, status.st_size - STATE_HEAD_BYTES)
                         : -1;
    if (file < 0)
        return;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, retry->source, 0);
    if (bytes != MAP_FAILED) {
        retry->succeeded =
            write_at(file, bytes, status.st_size, 0) == 0 && state_dir_publish(retry->dir, retry->id, file) == 0;
        munmap(bytes, (size_t)status.st_size);
    }
    state_dir_discard(retry->dir, retry->id);
    close(file);
}

static void finish_retry(void *context, IoTask *io_task)
{
    Registry *registry = context;
    WriteRetry *retry = (WriteRetry *)io_task;
    CatalogEntry *entry = retry->succeeded ? entry_by_id(registry->catalog, retry->account, retry->id.id) : NULL;
    if (entry && entry->waits_for_disk) {
        entry->waits_for_disk = false;
        entry_set_bytes(registry, entry, entry->bytes);
        log_line("the result of job %" PRIu64 " is now in the state directory", retry->id.id);
        entry_close_file(entry);
    }
    close(retry->source);
    free(retry);
}

void retry_result_writes(Registry *registry, bool at_once)
{
    Catalog *catalog = registry->catalog;
    if (!catalog->dir.path || (!at_once && clock_seconds() < catalog->next_write_retry))
        return;
    catalog->next_write_retry = clock_seconds() + PAUSE_SECONDS;
    for (const CatalogEntry *entry = catalog->entries; entry; entry = entry->next) {
        if (!entry->listed || !entry->waits_for_disk)
            continue;
        WriteRetry *retry = malloc(sizeof *retry);
        const int source = retry ? fcntl(entry->file, F_DUPFD_CLOEXEC, 0) : -1;
        if (source < 0) {
            free(retry);
            return;
        }
        *retry = (WriteRetry){{.run = copy_to_disk, .finish = finish_retry},
                              &catalog->dir,
                              entry->account,
                              entry_file(entry),
                              .source = source};
        io_worker_submit(&catalog->io_worker, &retry->io_task);
    }
}
