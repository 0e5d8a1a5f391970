/* A catalog entry: one kept matrix or detached job. Internal to this folder. */
#ifndef SERVER_CATALOG_ENTRY_H
#define SERVER_CATALOG_ENTRY_H

#include "src/server/catalog/io_worker.h"
#include "src/server/catalog/state_dir.h"
#include "src/server/jobs/job.h"

/* An entry has at most one operation in flight. While it has one, only that operation's completion may free it. */
typedef enum { ENTRY_IDLE, ENTRY_RECEIVING, ENTRY_READING, ENTRY_REPLAYING, ENTRY_WRITING, ENTRY_ERASING } EntryState;

typedef struct EntryOperation EntryOperation;

struct CatalogEntry {
    TAILQ_ENTRY(CatalogEntry) in_catalog, in_account, in_job_queue;
    HashNode by_id, by_name, by_deadline;
    unsigned counted_as; /* the roles in which entry_recount has listed and counted it */
    Kd__Stored *stored;  /* without a job's reply, which is only in its file */
    Account *account;
    EntryState state;
    EntryOperation *operation; /* NULL while idle */
    int file;                  /* -1 while closed in the state directory */
    int64_t bytes;             /* counted against the limits */
    int64_t held_bytes;        /* counted as host memory */
    int64_t result_file_bytes; /* to reserve for a job, once its result has proved larger than the estimate */
    bool listed;               /* acknowledged, and not removed */
    bool cancelled, fetched;   /* for a job */
    bool cancellation_is_stored;
    int crashes;                          /* of earlier daemons, while they ran or loaded it */
    double postponed_since, next_attempt; /* clock_seconds; 0 unless it has met a shortage */
    bool shared_shortage;                 /* its last attempt met SHORTAGE_SHARED */
    int64_t needed_by;                    /* for a matrix: the pending jobs that read it */
    MatrixRecord *record;                 /* for a matrix, once it is loaded */
    bool load_may_succeed;                /* load_failure was a shortage, so jobs wait for another attempt */
    Fault *load_failure;                  /* kept until it has been reported */
};

/* Completion callback of a replay. The fault applies unless local_reply.done is set. */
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

    Job *client_job; /* until it is answered or aborted */
    Spool spool;

    EntryOperation *next_replay;
    ReplayEnd *replayed;
    Session session; /* submits the stored job */
    LocalReply local_reply;
    Kd__Stored *result;

    Requester requester;
    uint64_t last_id;
};

struct Catalog {
    StateDir dir;
    IoWorker io_worker;
    EntryList entries; /* by ascending id */
    HashIndex by_id, by_name;
    HashIndex by_deadline; /* a timing wheel: the queued jobs, by the slot in which their deadline passes */
    uint64_t next_slot;
    LIST_HEAD(, Account) accounts; /* whose job_queue is not empty */
    EntryOperation *replays;
    uint64_t last_id;
    int64_t damaged_files;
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

double wall_clock(void);
Kd__Stored *stored_copy(const Kd__Stored *stored); /* NULL if out of memory */

/* Takes ownership of `stored`, even on failure; it may be NULL. Returns NULL if out of memory. */
CatalogEntry *entry_new(Registry *registry, Kd__Stored *stored);
void entry_free(Registry *registry, CatalogEntry *entry);

/* Also finds an entry that is not listed. */
CatalogEntry *entry_find(const Catalog *catalog, uint64_t id);

/* Find listed entries only. */
CatalogEntry *entry_by_id(const Catalog *catalog, const Account *account, uint64_t id);
CatalogEntry *entry_by_name(const Catalog *catalog, const Account *account, const char *name);

/* Whether a matrix other than `self` has this name: one that is listed, or complete and about to be. An upload in
 * progress does not reserve its name, since it may stall. */
bool entry_name_is_taken(const Catalog *catalog, const Account *account, const char *name, const CatalogEntry *self);

/* Takes ownership of `name`. */
void entry_rename(Catalog *catalog, CatalogEntry *entry, char *name);

/* The next queued job whose deadline has passed, or NULL. Each is returned once. */
CatalogEntry *entry_take_overdue(Catalog *catalog);

/* Updates the lists and counts that depend on `listed`, `state`, `fetched` and the job's state. */
void entry_recount(Registry *registry, CatalogEntry *entry);

void entry_set_listed(Registry *registry, CatalogEntry *entry, bool listed);

/* The host memory that it would take with arrays of this size. */
int64_t entry_memory(const Catalog *catalog, const CatalogEntry *entry, int64_t bytes);
void entry_set_bytes(Registry *registry, CatalogEntry *entry, int64_t bytes);
void entry_close_file(CatalogEntry *entry);
void entry_clear_crashes(Registry *registry, CatalogEntry *entry);

/* False if out of memory. */
bool entry_begin_operation(Registry *registry, CatalogEntry *entry);
void entry_submit_io(Registry *registry, CatalogEntry *entry, EntryState state, void (*run)(IoTask *),
                     void (*finish)(void *, IoTask *));
void entry_end_operation(Registry *registry, CatalogEntry *entry);

/* Ends an operation that has met a shortage. It is attempted again after a pause, which grows as the shortage lasts. */
void entry_postpone(Registry *registry, CatalogEntry *entry, const char *cause);

/* Deletes the file, frees the entry and replies to the requester, if any. Needs an unlisted entry with an operation. */
void entry_erase(Registry *registry, CatalogEntry *entry);

static inline bool out_of_memory(Fault *fault)
{
    return refuse(fault, MEMORY, "the daemon is out of memory for its reply");
}

/* The strings of `info` point into the record. */
void describe_record(const MatrixRecord *record, Kd__MatrixInfo *info);

#endif
