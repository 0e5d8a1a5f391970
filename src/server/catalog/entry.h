/* One kept matrix or detached job; shared by the files of this folder. */
#ifndef SERVER_CATALOG_ENTRY_H
#define SERVER_CATALOG_ENTRY_H

#include "src/server/catalog/io_worker.h"
#include "src/server/catalog/state_dir.h"
#include "src/server/jobs/job.h"

/* An item does one thing at a time, and is freed only by that, or when it is idle. */
typedef enum { ENTRY_IDLE, ENTRY_RECEIVING, ENTRY_READING, ENTRY_REPLAYING, ENTRY_WRITING, ENTRY_ERASING } EntryState;

typedef struct EntryOperation EntryOperation;

struct CatalogEntry {
    CatalogEntry *next, **link;
    Kd__Stored *stored; /* a job's lacks its reply, which only its file holds */
    Account *account;
    EntryState state;
    EntryOperation *operation; /* unless it is idle */
    int file;                  /* -1 while it rests in the state directory */
    int64_t bytes;             /* counted against the limits */
    int64_t memory_bytes;      /* those of them that count as the host's memory too */
    bool waits_for_disk;       /* a result that has not fitted there */
    bool listed;               /* it has been acknowledged, and not removed */
    bool cancelled, fetched;   /* a job */
    bool cancellation_is_stored;
    int crashes;          /* of earlier daemons, while they ran or loaded it */
    MatrixRecord *record; /* a matrix, once it is on the ranks */
    Fault *load_failure;  /* why it is not, until someone has been told */
};

/* A replay has ended: with a reply in the mailbox, or else with the fault. */
typedef void ReplayEnd(Registry *registry, CatalogEntry *entry, const Fault *fault);

struct EntryOperation {
    IoTask io_task; /* first */
    CatalogEntry *entry;
    StateDir *dir;
    int64_t payload_bytes;
    Mapping mapping;
    int error;
    bool succeeded, damaged;
    Fault fault;

    Job *client_job; /* the client's job, until that is answered or abandoned */
    Spool spool;

    EntryOperation *next_replay;
    ReplayEnd *replayed;
    Session session; /* which hands the stored job in */
    LocalReply local_reply;
    Kd__Stored *result;

    Requester requester;
    uint64_t last_id;
};

struct Catalog {
    StateDir dir;
    IoWorker io_worker;
    CatalogEntry *entries, **end; /* in the order of their numbers */
    EntryOperation *replays;
    uint64_t last_id, scans;
    int64_t damaged_files;
    double next_write_retry, next_read; /* on clock_seconds */
    bool has_changed, stopping;
};

static inline FileId entry_file(const CatalogEntry *entry)
{
    return (FileId){entry->stored->id, entry->stored->job != NULL};
}
static inline bool entry_is_pending(const CatalogEntry *entry)
{
    return entry->listed && entry->stored->job && entry->stored->job->state == KD__JOB_STATE__QUEUED;
}

/* It has a result that is only in memory, and that nobody has had. */
static inline bool entry_is_unfetched(const Catalog *catalog, const CatalogEntry *entry)
{
    return entry->listed && entry->stored->job && entry->stored->job->state == KD__JOB_STATE__DONE && !entry->fetched &&
           (!catalog->dir.path || entry->waits_for_disk);
}

double wall_clock(void);
Kd__Stored *stored_copy(const Kd__Stored *stored); /* NULL without memory */

/* Takes over `stored`, which may be NULL, whatever happens. NULL without memory. */
CatalogEntry *entry_new(Registry *registry, Kd__Stored *stored);
void entry_free(Registry *registry, CatalogEntry *entry);

/* Listed ones only. */
CatalogEntry *entry_by_id(const Catalog *catalog, const Account *account, uint64_t id);
CatalogEntry *entry_by_name(const Catalog *catalog, const Account *account, const char *name);

void entry_set_listed(Registry *registry, CatalogEntry *entry, bool listed);
void entry_set_bytes(Registry *registry, CatalogEntry *entry, int64_t bytes);
void entry_close_file(CatalogEntry *entry);
void entry_clear_crashes(Registry *registry, CatalogEntry *entry);

/* False without memory. */
bool entry_begin_operation(Registry *registry, CatalogEntry *entry);
void entry_submit_io(Registry *registry, CatalogEntry *entry, EntryState state, void (*run)(IoTask *),
                     void (*finish)(void *, IoTask *));
void entry_end_operation(Registry *registry, CatalogEntry *entry);

/* Deletes the file of an item that has begun and is not listed, and frees it. Its asker, if any, is told. */
void entry_erase(Registry *registry, CatalogEntry *entry);

static inline bool out_of_memory(Fault *fault)
{
    return refuse(fault, MEMORY, "the daemon is out of memory for its reply");
}

/* The reply's strings point into the record. */
void describe_record(const MatrixRecord *record, Kd__MatrixInfo *info);

#endif
