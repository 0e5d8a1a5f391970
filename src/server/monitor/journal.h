/* Each request, once it has ended, as one line of the log and in the metrics. */
#ifndef SERVER_MONITOR_JOURNAL_H
#define SERVER_MONITOR_JOURNAL_H

#include "src/server/jobs/job.h"

void journal_start(bool writes_lines);

/* `user` is NULL for a stranger, `request` for one that cannot be read, and `failure` after success. The steps of a
 * job, and a job that has been accepted, are left to journal_job. */
void journal_request(const char *user, const Kd__Request *request, const Fault *failure);
void journal_job(const Job *job, const Fault *failure);

/* A detached job that has ended before its turn. */
void journal_unstarted_job(const Kd__Stored *stored, const Fault *failure);

void journal_unlisted_key(const char *peer_address, const char *key);

#endif
