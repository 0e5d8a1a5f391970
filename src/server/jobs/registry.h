/* The front end's state: client sessions, matrix records, and the handles that link them. */
#ifndef SERVER_JOBS_REGISTRY_H
#define SERVER_JOBS_REGISTRY_H

#include "src/server/queue/queue.h"
#include "src/server/rank/buffers.h"
#include "src/server/rank/heartbeat.h"
#include "src/server/rank/ports.h"

typedef struct MemberRequest MemberRequest;
typedef struct Job Job;
typedef struct Registry Registry;
typedef struct Catalog Catalog;

/* A client's position in the group that shares a matrix. A single client is member 0 of 1. */
typedef struct {
    int number, count;
    Range rows, entries;
} Membership;

/* The type of object behind a handle. Bit flags, so that a job kind can accept several. */
typedef enum {
    OBJECT_SPARSE = 1,
    OBJECT_DENSE = 2,
    OBJECT_RECTANGULAR = 4,
    OBJECT_OPERATOR = 8,
    OBJECT_BATCH = 16
} ObjectType;

/* The name for messages; and the stable key for clients and state files. */
const char *object_type_name(ObjectType type);
const char *object_type_key(ObjectType type);

typedef struct MatrixRecord MatrixRecord;
struct MatrixRecord {
    uint64_t id;
    MatrixShape shape;
    SystemPlan plan;
    int first_rank; /* of its plan.ranks */
    ObjectType type;
    int64_t columns;
    int ranks;          /* that store part of it; plan.ranks take part in its jobs */
    RankSpan placed_on; /* what it adds to ledger_placed */
    int64_t placed_size;
    Details details;
    Account *account;
    char *options; /* as given at creation */
    TAILQ_ENTRY(MatrixRecord) in_account;
    HashNode by_id;
    Job *awaiting_members; /* its group's job, or NULL */
    uint64_t kept_as;      /* id of its catalog entry, or 0 */
    double upload_seconds; /* if it had a deadline, until the first job that reads the matrix */
    bool is_kept;          /* created by the catalog */
    int64_t overhead;      /* bytes that the front end holds for it */
    bool has_additions;
    int value_bytes;
    int references;
    int first_to_leave;                                      /* a member's number, or -1 */
    uint64_t rendezvous_count;                               /* jobs that have stopped waiting for members */
    Fault rendezvous_failure;                                /* the last one, for a member that arrives late */
    Task *release;                                           /* preallocated, so that releasing cannot fail */
    int64_t *entry_offsets, *vector_offsets, *block_offsets; /* by rank; all point into `offsets` */
    int64_t offsets[];
};

static inline RankSpan record_span(const MatrixRecord *record)
{
    return (RankSpan){record->first_rank, record->first_rank + record->plan.ranks};
}

typedef struct MatrixHandle MatrixHandle;
struct MatrixHandle {
    LIST_ENTRY(MatrixHandle) in_session;
    HashNode by_id;
    MatrixRecord *record;
    Membership membership;
    uint64_t jobs;
    uint64_t id; /* as the client knows it */
    /* Set only for a guest handle, as from `open`. A guest belongs to no group and may not modify the matrix, which
     * others may be using. It has its own staging areas, which this task frees. */
    Task *guest_release;
};

/* Receives the reply to a job that the daemon has submitted to itself; see catalog/replay.h. */
typedef struct {
    uint64_t detached_job; /* its id, or 0 when loading a matrix */
    uint64_t stored;       /* id of the job or matrix, once it is stored; or 0 */
    bool runs_alone;       /* an earlier attempt has crashed or lacked memory, perhaps through a job beside it */
    bool is_ready;
    Kd__Done *done; /* NULL on failure */
    zmq_msg_t payload;
    Fault fault;
    Shortage shortage;
} LocalReply;

typedef struct Session Session;
struct Session {
    Peer peer; /* first, as the key of the index */
    LIST_ENTRY(Session) in_registry;
    HashNode by_descriptor;   /* of its connection */
    BufferOwner buffer_owner; /* its id is secret, and unique to the session */
    Credentials credentials;
    User user;
    Account *account;
    Backlog *backlog;
    bool renews_lease;
    double silent_seconds; /* since its last request */
    LIST_HEAD(, MatrixHandle) handles;
    HashIndex handles_by_id;
    MemberRequest *call; /* its current job */
    TaskMark cancelled;  /* its last job that was cancelled while it ran, which the next must not overtake */
    int relays, fetches, cancellations;
    Spool *download;
    uint64_t download_job;   /* the job whose result that is, until all of it is read */
    LocalReply *local_reply; /* for a replay, whose session is in no list */
    int quick_probes;        /* probes left to send after a disconnect event */
    bool gone;
};

/* What the front end shares with rank 0's main thread. */
typedef struct {
    const Flags *flags;
    const Platform *platform;
    const Admission *admission;
    Store *store; /* rank 0's, as are the buffers */
    Buffers *buffers;
    Queue *queue;
    Ledger *ledger;
    Heartbeat *heartbeat; /* NULL if is_serial */
    int ranks;
    bool is_serial; /* jobs run one at a time, and all are led by rank 0 */
    uint64_t instance, buffer_key;
    int ports_per_rank;
    const PortAddress *ports;
} FrontOptions;

/* Callbacks by which the catalog stores a job that is named or detached. */
typedef struct {
    /* Called after validation. If it succeeds, the catalog replies to the job. */
    bool (*begin)(Registry *registry, Job *job, Fault *fault);
    /* All of its arrays have arrived. */
    void (*commit)(Registry *registry, Job *job);
    /* The job is being aborted. */
    void (*abandon)(Registry *registry, Job *job);
} SubmitHooks;

struct Registry {
    FrontOptions options;
    void *socket;
    LIST_HEAD(, Session) sessions;
    void *index;
    HashIndex sessions_by_descriptor;
    int clients; /* the sessions that are not gone */
    Catalog *catalog;
    const SubmitHooks *submit_hooks;
    int64_t waiting_in_catalog; /* detached jobs not yet in the ranks' queue */
    int64_t unfetched_results;  /* present and future results that a stop now would lose */
    HashIndex records;
    LIST_HEAD(, Job) jobs, awaiting_members;
    HashIndex groups; /* the jobs that wait for members to create a matrix, by user and name */
    uint64_t last_matrix_id;
    double start_time, last_check;
    bool draining, asked_to_stop;
    double last_job_activity;
    int64_t announced_results; /* unfetched_results, as the drain last saw it */
    Fault shutdown_fault;      /* once set, the reply to every request */
    int frozen_rank;           /* or -1 */
    int releases;              /* queued and not yet finished */
    double releasing_since;    /* clock_seconds; when there last were none */
    int64_t matrices, finished_solves, streamed_bytes, relayed_bytes, shared_bytes;
};

Session *session_find(const Registry *registry, const Peer *peer);
Session *session_add(Registry *registry, const Peer *peer, const User *user, int descriptor);
void session_remove(Registry *registry, Session *session);
MatrixHandle *session_handle(const Session *session, uint64_t matrix);

/* The next tick ends it. */
void session_mark_gone(Registry *registry, Session *session);

/* Takes the result of a send. Marks the client as gone if it has disconnected or stopped reading. */
void session_note_send(Registry *registry, Session *session, int error);

/* Identifies the client that awaits a task's reply, and may disconnect before it. */
typedef struct {
    Peer peer;
    uint64_t owner, request;
} Requester;

static inline Requester requester_of(const Session *session, uint64_t request)
{
    return (Requester){session->peer, session->buffer_owner.id, request};
}

/* NULL if it has disconnected, even if another client now has its routing id. */
Session *requester_session(const Registry *registry, const Requester *requester);

/* Refuses a session `bytes` more of the front end's memory if they would pass a limit. A replay, and any request just
 * after a release, are left to the ranks' check. */
bool session_may_hold(const Registry *registry, const Session *session, int64_t bytes, Fault *fault);

/* Charges the fixed cost of an object. NULL on failure. */
MatrixRecord *record_new(Registry *registry, const Session *session, const MatrixShape *shape, const SystemPlan *plan,
                         int first_rank, const char *options, Fault *fault);

/* NULL if out of memory. */
Task *task_new(const Command *head);

/* Frees the record, and queues the release of the matrix on the ranks. */
void record_release(Registry *registry, MatrixRecord *record);

/* Staging areas for one job, as the task that will free them; its `matrix` is their id. NULL if out of memory. */
Task *stage_new(Registry *registry, Account *account, RankSpan ranks);

/* Queues a release whose account and callback are set. */
void release_enqueue(Registry *registry, Task *release);

MatrixRecord *record_find(const Registry *registry, uint64_t id);

/* Takes a reference to the handle's record. */
void handle_add(Session *session, MatrixHandle *handle);

/* With `id` 0 the handle gets a new one. NULL on failure. */
MatrixHandle *handle_open_as_guest(Registry *registry, Session *session, MatrixRecord *record, uint64_t id,
                                   Fault *fault);

/* Drops a reference. The last one releases the matrix. */
void record_unref(Registry *registry, MatrixRecord *record);
void handle_close(Registry *registry, Session *session, MatrixHandle *handle);

/* A Task.finish that only frees a task from task_new. */
void task_free(void *registry, Task *task);

#endif
