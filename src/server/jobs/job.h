/* A job from its members' requests to their replies: gather them, prepare, receive the streams, run, answer. */
#ifndef SERVER_JOBS_JOB_H
#define SERVER_JOBS_JOB_H

#include "src/server/jobs/registry.h"
#include "src/server/rank/inbound.h"

/* One member's request. */
struct Call {
    Job *job;
    Session *session; /* NULL once it has been answered, or has gone */
    Kd__Request *request;
    zmq_msg_t payload, solution;
    Membership membership;
    Hold *new_hold;
    bool owes_commit;
};

typedef struct JobKind JobKind;
typedef struct Item Item;

enum { MOST_OPERANDS = 3 };

typedef enum { JOB_GATHERING, JOB_PREPARING, JOB_RECEIVING, JOB_RUNNING, JOB_STORING } JobState;

struct Job {
    Task task; /* first, so that a finished task leads back here */
    JobState state;
    const JobKind *kind; /* of the first call */
    Call **calls;        /* once gathered, in the order of their rows */
    int call_count, call_room, expected_calls, commits_owed;

    Record *record;                   /* the matrix, while gathering for it */
    Record *new_record;               /* the matrix that it creates */
    uint64_t guest_stage;             /* the staging areas of a guest, who waits for no other member; or 0 */
    uint64_t operands[MOST_OPERANDS]; /* the handles of the other matrices that it reads */
    int operand_count;
    Item *item;           /* on the shelf, while that takes the job in */
    uint64_t detached_as; /* the number of the detached job that it hands in or runs, or 0 */
    Need need;
    Job *next, *next_gathering;
    double arrival, deadline; /* on clock_seconds; and the seconds that it has from then, or 0 */
    double gather_seconds, gather_deadline;
    Fault interruption;
    double upload_start, upload_end; /* on clock_seconds; 0 if it has not come to that */
};

/* Takes over the request and its payload. */
bool job_submit(Registry *registry, Session *session, Inbound *inbound, Fault *fault);
void job_commit(Registry *registry, Call *call);

/* Ends the job for all its members, with the failure of this one. */
void job_interrupt(Registry *registry, Call *call, const Fault *own);

/* The same for a member that has gone. */
void job_leave(Registry *registry, Call *call);

/* Ends the job for all its members with this very message. */
void job_abort(Registry *registry, Job *job, const Fault *fault);

/* The two ends of a job that the shelf has taken in. */
void job_acknowledge(Registry *registry, Job *job, Kd__Done *done);
void job_fail(Registry *registry, Job *job, const Fault *fault);

/* Whether a client waits for the ranks to end it. */
bool job_is_awaited(const Job *job);

/* A member lets go of its matrix, after which the others can only do the same. */
void jobs_release(Registry *registry, Session *session, Hold *hold);

/* Ends the jobs whose members have not all come in time. */
void jobs_expire(Registry *registry);

/* ---- Between gathering.c and job.c ---- */

void job_stop_gathering(Registry *registry, Job *job, const Fault *failure);
void job_start(Registry *registry, Job *job);

/* Its client expects no answer any more. */
void call_detach(Call *call);

#endif
