/* Each request, once it has ended, as one line of the log and in the metrics. */
#ifndef SERVER_MONITOR_JOURNAL_H
#define SERVER_MONITOR_JOURNAL_H

#include "proto/fault.h"
#include "proto/wire.h"
#include "src/server/monitor/log.h"

void journal_start(bool writes_lines);

/* `user` is NULL for a stranger, `request` for one that cannot be read, and `failure` after success. The steps of a
 * job, and a job that has been accepted, are left to journal_job. */
void journal_request(const char *user, const Kd__Request *request, const Fault *failure);
/* For a caller that adds to the line, and then gives it to log_write. Both count the request, and return NULL if no
 * lines are written. */
json_t *journal_begin(const char *user, const char *kind, const Fault *failure);
json_t *journal_begin_request(const char *user, const Kd__Request *request, const Fault *failure);
const char *journal_kind(const Kd__Request *request);

#endif
