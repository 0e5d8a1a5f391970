/* The front end's state of a job. rendezvous.h and lifecycle.h advance it. */
#ifndef SERVER_JOBS_JOB_H
#define SERVER_JOBS_JOB_H

#include "src/server/jobs/registry.h"
#include "src/server/rank/inbound.h"

/* One member's call: its request, until the reply is sent. */
struct MemberRequest {
    Job *job;
    Session *session; /* NULL after the reply, or a disconnect */
    Kd__Request *request;
    zmq_msg_t payload, solution;
    Membership membership;
    MatrixHandle *new_handle;
    bool commit_pending;
};

typedef struct JobKind JobKind;
typedef struct CatalogEntry CatalogEntry;

enum { MAX_OPERANDS = 3 };

typedef enum { JOB_AWAITING_MEMBERS, JOB_PREPARING, JOB_RECEIVING, JOB_RUNNING, JOB_STORING } JobState;

struct Job {
    Task task; /* first, so that a Task * can be cast back */
    JobState state;
    const JobKind *kind;   /* of the first call */
    MemberRequest **calls; /* sorted by row once all have arrived */
    int call_count, call_capacity, expected_calls, commits_pending;

    MatrixRecord *record;            /* its matrix; valid while awaiting members */
    MatrixRecord *new_record;        /* the matrix that it creates */
    uint64_t guest_stage;            /* id of a guest handle's staging areas, or 0 */
    uint64_t operands[MAX_OPERANDS]; /* handles of the other matrices that it reads */
    int operand_count;
    RankSpan operand_ranks;
    Task *stage_release;  /* see stage_new; or NULL */
    CatalogEntry *entry;  /* while it is being submitted to the catalog */
    uint64_t detached_as; /* id of the detached job that it submits or runs, or 0 */
    MemoryNeed need;
    int64_t held_bytes; /* of its requests and inline arrays, charged until it ends */
    SolveReport report;
    LIST_ENTRY(Job) in_registry, awaiting;
    HashNode by_group;
    double arrival, deadline; /* clock_seconds; seconds allowed from then, or 0 */
    double deadline_spent;    /* by its matrix's upload */
    double rendezvous_seconds, rendezvous_deadline;
    Fault interruption;
    double upload_start, upload_end; /* clock_seconds; 0 until then */
};

static inline const Kd__Job *member_job(const Job *job, int member) { return job->calls[member]->request->job; }
static inline bool is_persistent(const Kd__Job *given) { return *given->name || given->detach; }

#endif
