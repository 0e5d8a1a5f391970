/* A job whose members have come, to their replies: prepare, receive the streams, run, answer. */
#ifndef SERVER_JOBS_LIFECYCLE_H
#define SERVER_JOBS_LIFECYCLE_H

#include "src/server/jobs/job.h"

void job_start(Registry *registry, Job *job);
void job_commit(Registry *registry, MemberRequest *call);

/* Ends the job for all its members, with the failure of this one. */
void job_interrupt(Registry *registry, MemberRequest *call, const Fault *own);

/* The same for a member that has gone. */
void job_leave(Registry *registry, MemberRequest *call);

/* Ends the job for all its members with this very message. */
void job_abort(Registry *registry, Job *job, const Fault *fault);

/* The two ends of a job that the shelf has taken in. */
void job_acknowledge(Registry *registry, Job *job, Kd__Done *done);
void job_fail(Registry *registry, Job *job, const Fault *fault);

/* Whether a client waits for the ranks to end it. */
bool job_is_awaited(const Job *job);

/* Its client expects no answer any more. */
void call_detach(MemberRequest *call);

#endif
