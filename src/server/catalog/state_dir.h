/* The state directory, with the files N.matrix and N.job, each written atomically. Without a path, files are in memory
 * only. Calls that return an int give 0 or an errno. All but state_dir_create may block on the disk. */
#ifndef SERVER_CATALOG_STATE_DIR_H
#define SERVER_CATALOG_STATE_DIR_H

#include "src/server/catalog/dir_lock.h"
#include "src/server/catalog/state_file.h"

typedef struct {
    const char *path;
    int descriptor;
    DirLock *lock;
    uint64_t marked; /* N of the file N.last, which keeps the ids of removed files from being reused */
} StateDir;

typedef struct {
    uint64_t id;
    bool is_job;
} FileId;

/* A mapped state file, and its parsed contents. */
typedef struct {
    void *memory;
    size_t size;
    StateContents contents;
} Mapping;

/* Creates the directory if needed, and locks it against other daemons. `path` may be empty. */
bool state_dir_open(StateDir *dir, const char *path, Fault *fault);
void state_dir_close(StateDir *dir);

/* Lists the files by ascending id, for the caller to free, and finds the highest id ever used. Deletes temporary files.
 */
bool state_dir_list(StateDir *dir, FileId **files, size_t *count, uint64_t *last_id, Fault *fault);
int64_t state_dir_count_damaged(const StateDir *dir);
bool state_dir_has_damaged(const StateDir *dir, FileId file);

/* Calls `count` for each crash note, and deletes the note if that returns false. */
void state_dir_read_crashes(const StateDir *dir, bool (*count)(void *context, uint64_t id), void *context);
void state_dir_clear_crashes(const StateDir *dir, uint64_t id);

/* Creates a temporary file with space for its payload, or a file in memory. Returns a descriptor, or -1 with errno. */
int state_dir_create(const StateDir *dir, FileId file, int64_t payload_bytes);

/* Opens N.result, which holds the space for a job's result until that replaces N.job, and extends it to `bytes`.
 * Returns a descriptor, or -1 with errno. */
int state_dir_reserve_result(const StateDir *dir, uint64_t id, int64_t bytes);

/* Durably marks an unfinished job as cancelled, until its file is replaced or removed. */
int state_dir_mark_cancelled(const StateDir *dir, uint64_t id);
bool state_dir_is_cancelled(const StateDir *dir, uint64_t id);

/* Sync a sealed temporary file or result, and rename it over any older version. After a shortage, that is intact. */
int state_dir_publish(const StateDir *dir, FileId file, int descriptor);
int state_dir_publish_result(const StateDir *dir, uint64_t id, int descriptor);
void state_dir_discard(const StateDir *dir, FileId file);
int state_dir_remove(StateDir *dir, FileId file, uint64_t last_id);

/* Whether an errno means a lack of descriptors, disk space or memory, which may pass. */
bool is_shortage(int error);

/* Maps and verifies the file `*descriptor`, which it opens first if that is -1. A damaged file is quarantined. Also
 * false for a newer version or a read error; the status is REFUSED in a shortage. */
bool state_dir_read(const StateDir *dir, FileId file, int *descriptor, Mapping *mapping, bool *damaged, Fault *fault);

/* Moves a damaged file to damaged/, sets `fault` and logs it. */
void state_dir_quarantine(const StateDir *dir, FileId file, const Fault *cause, Fault *fault);

/* Maps the payload of a file that is not sealed yet. */
int mapping_of_payload(int descriptor, int64_t payload_bytes, Mapping *mapping);
void mapping_close(Mapping *mapping);

#endif
