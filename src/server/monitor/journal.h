/* The request log: one line for each finished request, which also counts in the metrics. */
#ifndef SERVER_MONITOR_JOURNAL_H
#define SERVER_MONITOR_JOURNAL_H

#include "proto/fault.h"
#include "proto/wire.h"
#include "src/server/monitor/log.h"

void journal_start(bool writes_lines);

/* `user` is NULL if not authenticated, `request` if it cannot be parsed, and `failure` on success. Accepted jobs and
 * their pings, chunks and commits are left to journal_job. */
void journal_request(const char *user, const Kd__Request *request, const Fault *failure);
/* Start a line that the caller extends and passes to log_write. Both count the request, and return NULL if the request
 * log is off. */
json_t *journal_begin(const char *user, const char *kind, const Fault *failure);
json_t *journal_begin_request(const char *user, const Kd__Request *request, const Fault *failure);
const char *journal_kind(const Kd__Request *request);

#endif
