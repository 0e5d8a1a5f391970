/* A job's state machine, once all group members have submitted: prepare, receive the streams, run, reply. */
#ifndef SERVER_JOBS_LIFECYCLE_H
#define SERVER_JOBS_LIFECYCLE_H

#include "src/server/jobs/job.h"

/* Charges the job's user for memory that the front end holds until the job ends. */
void job_hold(const Registry *registry, Job *job, size_t bytes);

void job_start(Registry *registry, Job *job);
void job_commit(Registry *registry, MemberRequest *call);

/* Fails the job for all members, with an error that names this member. */
void job_interrupt(Registry *registry, MemberRequest *call, const Fault *own);

/* The same, for a member that has disconnected. */
void job_leave(Registry *registry, MemberRequest *call);

/* Fails the job for all members, with this error unchanged. */
void job_abort(Registry *registry, Job *job, const Fault *fault);

/* Reply to a job that was submitted to the catalog, and free it. */
void job_acknowledge(Registry *registry, Job *job, Kd__Done *done);
void job_fail(Registry *registry, Job *job, const Fault *fault);

/* Whether a connected client is waiting for the ranks to finish the job. */
bool job_is_awaited(const Job *job);

/* Unlinks the request from its session, which then gets no reply to it. */
void call_detach(MemberRequest *call);

#endif
