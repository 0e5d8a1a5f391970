#include "src/server/shelf/rescue.h"

#include "src/base/clock.h"
#include "src/server/monitor/log.h"
#include "src/server/rank/file_io.h"
#include "src/server/shelf/item.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const double PAUSE_SECONDS = 5;

/* It is no step of its item, which may be removed meanwhile: that errand comes later. */
typedef struct {
    Errand errand; /* first */
    const Folder *folder;
    Account *account;
    FileId id;
    int source;
    bool succeeded;
} Rescue;

static void copy_to_disk(Errand *errand)
{
    Rescue *rescue = (Rescue *)errand;
    struct stat status;
    const int file = fstat(rescue->source, &status) == 0
                         ? folder_create(rescue->folder, rescue->id, status.st_size - STATE_HEAD_BYTES)
                         : -1;
    if (file < 0)
        return;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, rescue->source, 0);
    if (bytes != MAP_FAILED) {
        rescue->succeeded =
            write_at(file, bytes, status.st_size, 0) == 0 && folder_publish(rescue->folder, rescue->id, file) == 0;
        munmap(bytes, (size_t)status.st_size);
    }
    folder_discard(rescue->folder, rescue->id);
    close(file);
}

static void finish_rescue(void *context, Errand *errand)
{
    Registry *registry = context;
    Rescue *rescue = (Rescue *)errand;
    Item *item = rescue->succeeded ? item_by_id(registry->shelf, rescue->account, rescue->id.id) : NULL;
    if (item && item->waits_for_disk) {
        item->waits_for_disk = false;
        item_set_bytes(registry, item, item->bytes);
        log_line("the result of job %" PRIu64 " is now in the state directory", rescue->id.id);
        item_close_file(item);
    }
    close(rescue->source);
    free(rescue);
}

void rescue_results(Registry *registry, bool at_once)
{
    Shelf *shelf = registry->shelf;
    if (!shelf->folder.path || (!at_once && clock_seconds() < shelf->next_rescue))
        return;
    shelf->next_rescue = clock_seconds() + PAUSE_SECONDS;
    for (const Item *item = shelf->items; item; item = item->next) {
        if (!item->listed || !item->waits_for_disk)
            continue;
        Rescue *rescue = malloc(sizeof *rescue);
        const int source = rescue ? fcntl(item->file, F_DUPFD_CLOEXEC, 0) : -1;
        if (source < 0) {
            free(rescue);
            return;
        }
        *rescue = (Rescue){{.run = copy_to_disk, .finish = finish_rescue},
                           &shelf->folder,
                           item->account,
                           item_file(item),
                           .source = source};
        errands_send(&shelf->errands, &rescue->errand);
    }
}
