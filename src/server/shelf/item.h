/* One kept matrix or detached job; shared by the files of this folder. */
#ifndef SERVER_SHELF_ITEM_H
#define SERVER_SHELF_ITEM_H

#include "src/server/jobs/job.h"
#include "src/server/shelf/errand.h"
#include "src/server/shelf/folder.h"

/* An item does one thing at a time, and is freed only by that, or when it is idle. */
typedef enum { STEP_IDLE, STEP_RECEIVING, STEP_READING, STEP_REPLAYING, STEP_WRITING, STEP_ERASING } Step;

typedef struct Activity Activity;

struct Item {
    Item *next, **link;
    Kd__Stored *stored; /* a job's lacks its reply, which only its file holds */
    Account *account;
    Step step;
    Activity *activity;      /* unless it is idle */
    int file;                /* -1 while it rests in the state directory */
    int64_t bytes;           /* counted against the limits */
    int64_t memory_bytes;    /* those of them that count as the host's memory too */
    bool waits_for_disk;     /* a result that has not fitted there */
    bool listed;             /* it has been acknowledged, and not removed */
    bool cancelled, fetched; /* a job */
    bool cancellation_is_stored;
    int crashes;         /* of earlier daemons, while they ran or loaded it */
    Record *record;      /* a matrix, once it is on the ranks */
    Fault *load_failure; /* why it is not, until someone has been told */
};

/* A replay has ended: with a reply in the mailbox, or else with the fault. */
typedef void ReplayEnd(Registry *registry, Item *item, const Fault *fault);

struct Activity {
    Errand errand; /* first */
    Item *item;
    Folder *folder;
    int64_t payload_bytes;
    Mapping mapping;
    int error;
    bool succeeded, damaged;
    Fault fault;

    Job *intake; /* the client's job, until that is answered or abandoned */
    Spool spool;

    Activity *next_replay;
    ReplayEnd *replayed;
    Session session; /* which hands the stored job in */
    Mailbox mailbox;
    Kd__Stored *result;

    Asker asker;
    uint64_t last_id;
};

struct Shelf {
    Folder folder;
    Errands errands;
    Item *items, **end; /* in the order of their numbers */
    Activity *replays;
    uint64_t last_id, scans;
    int64_t damaged_files;
    double next_rescue, next_read; /* on clock_seconds */
    bool has_news, stopping;
};

static inline FileId item_file(const Item *item) { return (FileId){item->stored->id, item->stored->job != NULL}; }
static inline bool item_awaits_its_run(const Item *item)
{
    return item->listed && item->stored->job && item->stored->job->state == KD__JOB_STATE__QUEUED;
}

/* It has a result that is only in memory, and that nobody has had. */
static inline bool item_awaits_its_fetch(const Shelf *shelf, const Item *item)
{
    return item->listed && item->stored->job && item->stored->job->state == KD__JOB_STATE__DONE && !item->fetched &&
           (!shelf->folder.path || item->waits_for_disk);
}

double wall_clock(void);
Kd__Stored *stored_copy(const Kd__Stored *stored); /* NULL without memory */

/* Takes over `stored`, which may be NULL, whatever happens. NULL without memory. */
Item *item_new(Registry *registry, Kd__Stored *stored);
void item_free(Registry *registry, Item *item);

/* Listed ones only. */
Item *item_by_id(const Shelf *shelf, const Account *account, uint64_t id);
Item *item_by_name(const Shelf *shelf, const Account *account, const char *name);

void item_set_listed(Registry *registry, Item *item, bool listed);
void item_set_bytes(Registry *registry, Item *item, int64_t bytes);
void item_close_file(Item *item);
void item_forget_crashes(Registry *registry, Item *item);

/* False without memory. */
bool item_begin(Registry *registry, Item *item);
void item_send_errand(Registry *registry, Item *item, Step step, void (*run)(Errand *),
                      void (*finish)(void *, Errand *));
void item_rest(Registry *registry, Item *item);

/* Deletes the file of an item that has begun and is not listed, and frees it. Its asker, if any, is told. */
void item_erase(Registry *registry, Item *item);

static inline bool out_of_memory(Fault *fault)
{
    return refuse(fault, MEMORY, "the daemon is out of memory for its reply");
}

/* The reply's strings point into the record. */
void describe_record(const Record *record, Kd__MatrixInfo *info);

#endif
