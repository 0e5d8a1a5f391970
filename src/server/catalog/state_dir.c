#include "src/server/catalog/state_dir.h"

#include "src/server/monitor/log.h"
#include "src/server/rank/crash_notes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define DAMAGED "damaged"
#define CANCELLED "cancelled"
#define RESULT "result"

typedef struct {
    char text[64];
} Name;

static Name name_of(const char *prefix, uint64_t id, const char *ending)
{
    Name name;
    snprintf(name.text, sizeof name.text, "%s%" PRIu64 ".%s", prefix, id, ending);
    return name;
}

static Name file_name(const char *prefix, FileId file)
{
    return name_of(prefix, file.id, file.is_job ? "job" : "matrix");
}

/* Parses "ID.ENDING", and returns ENDING; or "" for any other name. */
static const char *parse_name(const char *name, uint64_t *id)
{
    char *end;
    const uint64_t number = strtoull(name, &end, 10);
    const bool is_ours = *name >= '1' && *name <= '9' && *end == '.' && number < INT64_MAX;
    *id = is_ours ? number : 0;
    return is_ours ? end + 1 : "";
}

bool state_dir_open(StateDir *dir, const char *path, Fault *fault)
{
    *dir = (StateDir){.path = *path ? path : NULL, .descriptor = -1};
    if (!dir->path)
        return true;
    const bool is_new = mkdir(path, 0700) == 0;
    if ((!is_new && errno != EEXIST) || (dir->descriptor = open(path, O_DIRECTORY | O_CLOEXEC)) < 0)
        return refuse(fault, INPUT, "cannot use %.300s as the state directory: %m", path);
    const int parent = is_new ? openat(dir->descriptor, "..", O_DIRECTORY | O_CLOEXEC) : -1;
    if (parent >= 0) {
        fsync(parent);
        close(parent);
    }
    return dir_lock_take(dir->descriptor, path, &dir->lock, fault);
}

void state_dir_close(StateDir *dir)
{
    dir_lock_release(&dir->lock);
    if (dir->descriptor >= 0)
        close(dir->descriptor);
}

/* Counts the damaged files, and raises `*last_id` to their highest id. */
static int64_t scan_damaged(const StateDir *dir, uint64_t *last_id)
{
    struct dirent **entries;
    int64_t files = 0;
    const int count = dir->path ? scandirat(dir->descriptor, DAMAGED, &entries, NULL, NULL) : -1;
    for (int i = 0; i < count; i++) {
        uint64_t id;
        files += *parse_name(entries[i]->d_name, &id) != '\0';
        *last_id = MAX(*last_id, id);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return files;
}

int64_t state_dir_count_damaged(const StateDir *dir) { return scan_damaged(dir, &(uint64_t){0}); }

bool state_dir_has_damaged(const StateDir *dir, FileId file)
{
    return dir->path && faccessat(dir->descriptor, file_name(DAMAGED "/", file).text, F_OK, 0) == 0;
}

static bool is_missing(const StateDir *dir, Name name)
{
    return faccessat(dir->descriptor, name.text, F_OK, 0) != 0 && errno == ENOENT;
}

bool state_dir_list(StateDir *dir, FileId **files, size_t *count, uint64_t *last_id, Fault *fault)
{
    struct dirent **entries = NULL;
    const int found = dir->path ? scandirat(dir->descriptor, ".", &entries, NULL, versionsort) : 0;
    if (found < 0)
        return refuse(fault, INPUT, "cannot read the state directory %.300s: %m", dir->path);
    *files = calloc((size_t)found + 1, sizeof **files);
    for (int i = 0; i < found; i++) {
        uint64_t id;
        const char *ending = parse_name(entries[i]->d_name, &id);
        const bool is_job = strcmp(ending, "job") == 0;
        if (*files && (is_job || strcmp(ending, "matrix") == 0))
            (*files)[(*count)++] = (FileId){id, is_job};
        else if (strcmp(ending, "new") == 0 ||
                 (strcmp(ending, RESULT) == 0 && is_missing(dir, file_name("", (FileId){id, true}))))
            unlinkat(dir->descriptor, entries[i]->d_name, 0);
        else if (strcmp(ending, "last") == 0)
            dir->marked = id;
        *last_id = MAX(*last_id, id);
        free(entries[i]);
    }
    free(entries);
    scan_damaged(dir, last_id);
    return *files || refuse(fault, MEMORY, "out of host memory at start-up");
}

void state_dir_read_crashes(const StateDir *dir, bool (*count)(void *context, uint64_t id), void *context)
{
    struct dirent **entries = NULL;
    const int found = dir->path ? scandirat(dir->descriptor, ".", &entries, NULL, NULL) : 0;
    for (int i = 0; i < found; i++) {
        uint64_t id;
        const char *ending = parse_name(entries[i]->d_name, &id);
        if (strncmp(ending, CRASH_NOTE_ENDING, strlen(CRASH_NOTE_ENDING)) == 0 && !count(context, id))
            unlinkat(dir->descriptor, entries[i]->d_name, 0);
        free(entries[i]);
    }
    free(entries);
}

static bool has_other_id(void *cleared, uint64_t id) { return id != *(uint64_t *)cleared; }

void state_dir_clear_crashes(const StateDir *dir, uint64_t id) { state_dir_read_crashes(dir, has_other_id, &id); }

/* ---- Writing ---- */

/* Each job in memory holds a descriptor. Leave half of the limit to clients, who could otherwise not even connect to
 * remove a job. The kernel returns the lowest free descriptor, so its number is a count. */
static int memory_file(void)
{
    const int descriptor = memfd_create("krylovd-stored", MFD_CLOEXEC);
    if (descriptor < getdtablesize() / 2)
        return descriptor;
    close(descriptor);
    errno = EMFILE;
    return -1;
}

int state_dir_create(const StateDir *dir, FileId file, int64_t payload_bytes)
{
    if (!dir->path)
        return memory_file();
    const int descriptor =
        openat(dir->descriptor, name_of("", file.id, "new").text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    /* Not posix_fallocate, which writes every block on file systems without fallocate. */
    if (descriptor < 0 || fallocate(descriptor, 0, 0, STATE_HEAD_BYTES + payload_bytes) == 0 || errno == EOPNOTSUPP)
        return descriptor;
    const int error = errno;
    state_dir_discard(dir, file);
    close(descriptor);
    errno = error;
    return -1;
}

int state_dir_reserve_result(const StateDir *dir, uint64_t id, int64_t bytes)
{
    struct stat before;
    const int descriptor = openat(dir->descriptor, name_of("", id, RESULT).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return -1;
    int error = fstat(descriptor, &before) == 0 ? 0 : errno;
    /* A failed allocation may keep all the space that it found. */
    if (!error && before.st_size < bytes && (error = posix_fallocate(descriptor, 0, bytes)) &&
        ftruncate(descriptor, before.st_size) != 0)
        error = errno;
    if (!error)
        return descriptor;
    close(descriptor);
    errno = error;
    return -1;
}

/* An empty file, which fits on a full disk and needs no descriptor. */
int state_dir_mark_cancelled(const StateDir *dir, uint64_t id)
{
    const int at = dir->descriptor;
    const bool is_durable =
        (mknodat(at, name_of("", id, CANCELLED).text, S_IFREG | 0600, 0) == 0 || errno == EEXIST) && fsync(at) == 0;
    return is_durable ? 0 : errno;
}

bool state_dir_is_cancelled(const StateDir *dir, uint64_t id)
{
    return faccessat(dir->descriptor, name_of("", id, CANCELLED).text, F_OK, 0) == 0;
}

static void clear_cancellation(const StateDir *dir, uint64_t id)
{
    unlinkat(dir->descriptor, name_of("", id, CANCELLED).text, 0);
}

static int publish(const StateDir *dir, Name temporary, FileId file, int descriptor)
{
    const int at = dir->descriptor;
    if (fsync(descriptor) != 0 || renameat(at, temporary.text, at, file_name("", file).text) != 0)
        return errno;
    if (fsync(at) != 0)
        return is_shortage(errno) ? EIO : errno; /* the older version is gone, so there can be no second attempt */
    clear_cancellation(dir, file.id);
    return 0;
}

int state_dir_publish(const StateDir *dir, FileId file, int descriptor)
{
    return publish(dir, name_of("", file.id, "new"), file, descriptor);
}

int state_dir_publish_result(const StateDir *dir, uint64_t id, int descriptor)
{
    return publish(dir, name_of("", id, RESULT), (FileId){id, true}, descriptor);
}

void state_dir_discard(const StateDir *dir, FileId file)
{
    if (dir->path)
        unlinkat(dir->descriptor, name_of("", file.id, "new").text, 0);
}

/* An empty file, so that entries can be removed from a full disk. */
static void mark_last_id(StateDir *dir, uint64_t last_id)
{
    const int at = dir->descriptor;
    const Name name = name_of("", last_id, "last");
    if (last_id > dir->marked && (renameat(at, name_of("", dir->marked, "last").text, at, name.text) == 0 ||
                                  mknodat(at, name.text, S_IFREG | 0600, 0) == 0))
        dir->marked = last_id;
}

int state_dir_remove(StateDir *dir, FileId file, uint64_t last_id)
{
    if (!dir->path)
        return 0;
    mark_last_id(dir, last_id);
    unlinkat(dir->descriptor, name_of("", file.id, RESULT).text, 0);
    if (unlinkat(dir->descriptor, file_name("", file).text, 0) != 0)
        return errno == ENOENT ? 0 : errno;
    if (fsync(dir->descriptor) != 0)
        return errno;
    clear_cancellation(dir, file.id);
    return 0;
}

/* ---- Reading ---- */

static int map(int descriptor, size_t size, Mapping *mapping)
{
    void *memory = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0) : NULL;
    if (memory == MAP_FAILED)
        return errno;
    *mapping = (Mapping){.memory = memory, .size = size};
    return 0;
}

int mapping_of_payload(int descriptor, int64_t payload_bytes, Mapping *mapping)
{
    const int error = map(descriptor, STATE_HEAD_BYTES + (size_t)payload_bytes, mapping);
    if (!error)
        mapping->contents = (StateContents){NULL, (char *)mapping->memory + STATE_HEAD_BYTES, payload_bytes};
    return error;
}

void mapping_close(Mapping *mapping)
{
    if (mapping->memory)
        munmap(mapping->memory, mapping->size);
    kd__stored__free_unpacked(mapping->contents.stored, NULL);
    *mapping = (Mapping){0};
}

static StateVerdict verify_mapping(FileId file, Mapping *mapping, Fault *cause)
{
    /* Prefault the pages, so that a disk error is reported here and not by SIGBUS later. */
    if (mapping->size && madvise(mapping->memory, mapping->size, MADV_POPULATE_READ) != 0 && errno == EFAULT) {
        fault_set(cause, KD__STATUS__INTERNAL, "a part of it cannot be read");
        return STATE_DAMAGED;
    }
    const StateVerdict verdict = state_parse(mapping->memory, mapping->size, &mapping->contents, cause);
    const Kd__Stored *stored = mapping->contents.stored;
    if (verdict != STATE_SOUND || (stored->id == file.id && (stored->job != NULL) == file.is_job))
        return verdict;
    fault_set(cause, KD__STATUS__INTERNAL, "its id or type does not match its file name");
    return STATE_DAMAGED;
}

void state_dir_quarantine(const StateDir *dir, FileId file, const Fault *cause, Fault *fault)
{
    const Name name = file_name("", file), aside = file_name(DAMAGED "/", file);
    mkdirat(dir->descriptor, DAMAGED, 0700);
    const bool moved = renameat(dir->descriptor, name.text, dir->descriptor, aside.text) == 0;
    fault_set(fault, KD__STATUS__INTERNAL, "the state file %s is damaged: %.300s; it %s set aside as %s", name.text,
              cause->message, moved ? "has been" : "could not be", aside.text);
    log_line("%s", fault->message);
}

bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOSPC || error == EDQUOT || error == ENOMEM;
}

bool state_dir_read(const StateDir *dir, FileId file, int *descriptor, Mapping *mapping, bool *damaged, Fault *fault)
{
    const Name name = file_name("", file);
    struct stat status;
    Fault cause;
    if (*descriptor < 0)
        *descriptor = openat(dir->descriptor, name.text, O_RDONLY | O_CLOEXEC);
    if (*descriptor < 0 || fstat(*descriptor, &status) != 0 ||
        (errno = map(*descriptor, (size_t)status.st_size, mapping)))
        return is_shortage(errno) ? refuse(fault, REFUSED, "cannot read the state file %s now: %m", name.text)
                                  : refuse(fault, INTERNAL, "cannot read the state file %s: %m", name.text);
    const StateVerdict verdict = verify_mapping(file, mapping, &cause);
    if ((*damaged = verdict == STATE_DAMAGED))
        state_dir_quarantine(dir, file, &cause, fault);
    else if (verdict == STATE_NEWER)
        fault_set(fault, cause.status, "cannot read the state file %s: %.300s", name.text, cause.message);
    return verdict == STATE_SOUND;
}
