/* What the front end knows: the clients, and the matrices that they hold. */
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

/* A client's place among those that hold a matrix. One that holds it alone is member 0 of 1. */
typedef struct {
    int number, count;
    Range rows, entries;
} Membership;

/* What a matrix's handle may stand for. Bits, so that a kind of job can take several. */
typedef enum {
    OBJECT_SPARSE = 1,
    OBJECT_DENSE = 2,
    OBJECT_RECTANGULAR = 4,
    OBJECT_OPERATOR = 8,
    OBJECT_BATCH = 16
} ObjectType;

/* For messages; and the word by which programs know it, which state files hold too. */
const char *object_type_name(ObjectType type);
const char *object_type_key(ObjectType type);

typedef struct MatrixRecord MatrixRecord;
struct MatrixRecord {
    uint64_t id;
    MatrixShape shape;
    SystemPlan plan;
    ObjectType type;
    int64_t columns;
    int ranks; /* that hold a part of it; the plan's take part in its jobs */
    Details details;
    Account *account;
    char *options; /* of its creation */
    MatrixRecord *next;
    uint64_t kept_as; /* the number of its item on the shelf, or 0 */
    bool has_additions;
    int value_bytes;
    int references;
    int first_to_leave;                                      /* a member's number, or -1 */
    uint64_t rendezvous_count;                               /* how many jobs have stopped waiting for members */
    Fault rendezvous_failure;                                /* the last, for a member that comes too late */
    Task *release;                                           /* made in advance, so that releasing cannot fail */
    int64_t *entry_offsets, *vector_offsets, *block_offsets; /* the ranks' shares; all lie in `offsets` */
    int64_t offsets[];
};

typedef struct MatrixHandle MatrixHandle;
struct MatrixHandle {
    MatrixHandle *next;
    MatrixRecord *record;
    Membership membership;
    uint64_t jobs;
    uint64_t id; /* by which its client names it */
    /* A guest has opened a matrix that others may be using. It has staging areas of its own, which this frees. */
    Task *guest_release;
};

/* Where the answer goes to a job that the daemon has handed in itself. */
typedef struct {
    uint64_t detached_job; /* whose answer it awaits, or 0 for a matrix's */
    uint64_t stored;       /* the number of that job or matrix, once it is in the state directory; or 0 */
    bool is_ready;
    Kd__Done *done; /* or else the fault */
    zmq_msg_t payload;
    Fault fault;
} LocalReply;

typedef struct Session Session;
struct Session {
    Peer peer; /* first, as the key of the index */
    Session *next;
    int descriptor;
    BufferOwner buffer_owner; /* its owner is a secret, which no other session has */
    Credentials credentials;
    User user;
    Account *account;
    bool renews_lease;
    double silent_seconds; /* seconds since its last request */
    MatrixHandle *handles;
    MemberRequest *call; /* its job in hand */
    int relays, fetches;
    Spool *download;
    uint64_t download_job;   /* whose result that is, until all of it has been read */
    LocalReply *local_reply; /* in place of a connection; such a session is in no list */
    int quick_probes;        /* left to send, after its connection seemed to break */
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
    Heartbeat *heartbeat;
    int ranks;
    uint64_t instance, buffer_key;
    int ports_per_rank;
    const PortAddress *ports;
} FrontOptions;

/* How the shelf takes in a job that has a name, or is to be detached. */
typedef struct {
    /* For a job that has been declared. Once it has been taken, the shelf answers it. */
    bool (*begin)(Registry *registry, Job *job, Fault *fault);
    /* All of its arrays are there. */
    void (*commit)(Registry *registry, Job *job);
    /* It is about to fail for another reason. */
    void (*abandon)(Registry *registry, Job *job);
} SubmitHooks;

struct Registry {
    FrontOptions options;
    void *socket;
    Session *sessions;
    void *index;
    Catalog *catalog;
    const SubmitHooks *submit_hooks;
    int64_t waiting_in_catalog; /* detached jobs that have not reached the ranks' queue */
    int64_t unfetched_results;  /* that would be lost if the daemon stopped now; those still to come too */
    MatrixRecord *records;
    Job *jobs;
    Job *awaiting_members; /* the jobs that wait for members */
    uint64_t last_matrix_id;
    double start_time, last_check;
    bool draining, asked_to_stop;
    double last_job_activity;
    int64_t announced_results; /* the unfetched ones, when the drain last looked */
    Fault shutdown_fault;      /* the answer to every request, once it is set */
    int frozen_rank;           /* or -1 */
    int releases;              /* that the ranks have yet to carry out */
    int64_t matrices, finished_solves, device_bytes, streamed_bytes, relayed_bytes, shared_bytes;
};

Session *session_find(const Registry *registry, const Peer *peer);
Session *session_add(Registry *registry, const Peer *peer, const User *user, int descriptor);
void session_remove(Registry *registry, Session *session);
MatrixHandle *session_handle(const Session *session, uint64_t matrix);

/* Takes what a send returned. A client that has left, or has stopped reading its replies, is marked as gone. */
void session_note_send(Session *session, int error);

/* Who waits for the end of a task, and may have gone by then. */
typedef struct {
    Peer peer;
    uint64_t owner, request;
} Requester;

static inline Requester requester_of(const Session *session, uint64_t request)
{
    return (Requester){session->peer, session->buffer_owner.id, request};
}

/* NULL if it has gone, even if another has its routing id. */
Session *requester_session(const Registry *registry, const Requester *requester);

/* Both NULL without memory. */
MatrixRecord *record_new(Registry *registry, Account *account, const MatrixShape *shape, const SystemPlan *plan,
                         const char *options);
Task *task_new(const Command *head);

/* Frees the record, and the matrix on the ranks. */
void record_release(Registry *registry, MatrixRecord *record);

/* NULL without memory. */
MatrixHandle *handle_open_as_guest(Registry *registry, Session *session, MatrixRecord *record);

/* The last holder to let go releases the matrix. */
void record_unref(Registry *registry, MatrixRecord *record);
void handle_close(Registry *registry, Session *session, MatrixHandle *handle);

/* A Task.finish that only frees a task from task_new. */
void task_free(void *registry, Task *task);

#endif
