/* A job's line in the request log, with its phase times and the outcome of its solve. */
#ifndef SERVER_JOBS_JOB_JOURNAL_H
#define SERVER_JOBS_JOB_JOURNAL_H

#include "src/server/jobs/job.h"

void journal_job(const Job *job, const Fault *failure);

/* For a detached job that ended before it started. */
void journal_unstarted_job(const Kd__Stored *stored, const Fault *failure);

#endif
