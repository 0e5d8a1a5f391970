/* What the front end knows of a job. gathering.h and course.h move it along. */
#ifndef SERVER_JOBS_JOB_H
#define SERVER_JOBS_JOB_H

#include "src/server/jobs/registry.h"
#include "src/server/rank/inbound.h"

/* One member's request. */
struct MemberRequest {
    Job *job;
    Session *session; /* NULL once it has been answered, or has gone */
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
    Task task; /* first, so that a finished task leads back here */
    JobState state;
    const JobKind *kind;   /* of the first call */
    MemberRequest **calls; /* once gathered, in the order of their rows */
    int call_count, call_capacity, expected_calls, commits_pending;

    MatrixRecord *record;            /* the matrix, while gathering for it */
    MatrixRecord *new_record;        /* the matrix that it creates */
    uint64_t guest_stage;            /* the staging areas of a guest, who waits for no other member; or 0 */
    uint64_t operands[MAX_OPERANDS]; /* the handles of the other matrices that it reads */
    int operand_count;
    CatalogEntry *entry;  /* on the shelf, while that takes the job in */
    uint64_t detached_as; /* the number of the detached job that it hands in or runs, or 0 */
    MemoryNeed need;
    Job *next, *next_awaiting;
    double arrival, deadline; /* on clock_seconds; and the seconds that it has from then, or 0 */
    double rendezvous_seconds, rendezvous_deadline;
    Fault interruption;
    double upload_start, upload_end; /* on clock_seconds; 0 if it has not come to that */
};

static inline const Kd__Job *member_job(const Job *job, int member) { return job->calls[member]->request->job; }
static inline bool is_persistent(const Kd__Job *given) { return *given->name || given->detach; }

#endif
