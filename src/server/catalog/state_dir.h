/* The state directory: N.matrix and N.job, each of which appears whole or not at all. A folder without a path has
 * only files in memory. Calls that give an int give 0 or an errno; all but state_dir_create may wait for the disk. */
#ifndef SERVER_CATALOG_STATE_DIR_H
#define SERVER_CATALOG_STATE_DIR_H

#include "src/server/catalog/state_file.h"

typedef struct {
    const char *path;
    int descriptor, lock;
    uint64_t marked; /* the number of N.last, which outlasts removed files so that no number is used twice */
} StateDir;

typedef struct {
    uint64_t id;
    bool is_job;
} FileId;

/* A file in memory, with what it says. */
typedef struct {
    void *memory;
    size_t size;
    StateContents contents;
} Mapping;

/* Makes the directory if need be, and locks it against other daemons. `path` may be empty. */
bool state_dir_open(StateDir *dir, const char *path, Fault *fault);
void state_dir_close(StateDir *dir);

/* The files in ascending order, for the caller to free; and the highest number ever used. Deletes unfinished files. */
bool state_dir_list(StateDir *dir, FileId **files, size_t *count, uint64_t *last_id, Fault *fault);
int64_t state_dir_count_damaged(const StateDir *dir);
bool state_dir_has_damaged(const StateDir *dir, FileId file);

/* Calls `count` for each crash that has been blamed on an item, and deletes the note if that returns false. */
void state_dir_read_crashes(const StateDir *dir, bool (*count)(void *context, uint64_t id), void *context);
void state_dir_clear_crashes(const StateDir *dir, uint64_t id);

/* A descriptor, or -1 with errno: of an unfinished file with room for its payload; of one in memory. */
int state_dir_create(const StateDir *dir, FileId file, int64_t payload_bytes);
int memory_file(void);

/* Notes that an unfinished job must not run again. The note goes when its file is replaced or removed. */
int state_dir_mark_cancelled(const StateDir *dir, uint64_t id);
bool state_dir_is_cancelled(const StateDir *dir, uint64_t id);
/* Makes a sealed file durable under its name, in place of any older one. */
int state_dir_publish(const StateDir *dir, FileId file, int descriptor);
void state_dir_discard(const StateDir *dir, FileId file);
int state_dir_remove(StateDir *dir, FileId file, uint64_t last_id);

/* Whether an errno means that the daemon has no descriptor to spare, which passes. */
bool is_descriptor_shortage(int error);

/* Maps and checks a file: that of `*descriptor`, or for -1 the folder's, which it opens. A damaged one is set aside and
 * logged. False also if it is of a newer version or cannot be read; for want of a descriptor, with REFUSED. */
bool state_dir_read(const StateDir *dir, FileId file, int *descriptor, Mapping *mapping, bool *damaged, Fault *fault);

/* Moves a damaged file away, and logs what `fault` then says. */
void state_dir_quarantine(const StateDir *dir, FileId file, const Fault *cause, Fault *fault);

/* Maps the payload of a file that is not sealed yet. */
int mapping_of_payload(int descriptor, int64_t payload_bytes, Mapping *mapping);
void mapping_close(Mapping *mapping);

#endif
