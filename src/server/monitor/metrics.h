/* Rank 0's counters and gauges, in Prometheus's text format. Thread-safe. No label holds client input, so the number of
 * series is bounded and no user or matrix name is exposed. */
#ifndef SERVER_MONITOR_METRICS_H
#define SERVER_MONITOR_METRICS_H

#include <stdbool.h>
#include <stdio.h>

/* Constant, name, type, the names of its labels, help. */
#define METRICS(X)                                                                                                     \
    X(BUILD, "build_info", gauge, ("version"), "Always 1; the label has the version.")                                 \
    X(UPTIME, "uptime_seconds", gauge, (NULL), "Time since the daemon became ready.")                                  \
    X(DRAINING, "draining", gauge, (NULL), "1 while the daemon takes no new jobs.")                                    \
    X(CLIENTS, "clients", gauge, (NULL), "Connected clients.")                                                         \
    X(MATRICES, "matrices", gauge, (NULL), "Resident matrices.")                                                       \
    X(QUEUED, "queued_jobs", gauge, (NULL), "Jobs that wait for the ranks.")                                           \
    X(BUSY, "busy", gauge, (NULL), "1 while any rank works.")                                                          \
    X(REQUESTS, "requests_total", counter, ("kind"), "Requests that have ended, well or not.")                         \
    X(FAILURES, "failures_total", counter, ("reason"), "Requests that have failed.")                                   \
    X(SOLVES, "solves_total", counter, ("reason"), "Right-hand sides, by why their solve stopped.")                    \
    X(ITERATIONS, "iterations_total", counter, ("method", "pc"), "Iterations of the solves that gave a report.")       \
    X(PHASES, "phase_seconds_total", counter, ("kind", "phase"), "Time that jobs have spent in each phase.")           \
    X(DURATION, "job_duration_seconds", histogram, (NULL), "Time from the arrival of a job to its end.")               \
    X(TRANSFERRED, "transferred_bytes_total", counter, ("way"), "Bytes of arrays that did not travel inline.")         \
    X(RANK, "rank_info", gauge, ("rank", "host", "device"), "Always 1; the labels tell where a rank runs.")            \
    X(RANK_BUSY, "rank_busy", gauge, ("rank"), "1 while the rank works.")                                              \
    X(RANK_SECONDS, "rank_busy_seconds_total", counter, ("rank"), "Time that the rank has worked.")                    \
    X(MEMORY, "rank_memory_bytes", gauge, ("rank", "memory"), "Held for clients, as of the rank's last job.")          \
    X(MEMORY_LIMIT, "rank_memory_limit_bytes", gauge, ("rank", "memory"), "Of the rank's GPU, or its whole host.")     \
    X(STORED, "stored_objects", gauge, (NULL), "Kept matrices, detached jobs and results.")                            \
    X(STORED_BYTES, "stored_bytes", gauge, (NULL), "Their size.")                                                      \
    X(DAMAGED, "damaged_state_files", gauge, (NULL), "State files that have been set aside.")                          \
    X(KEYS, "authorized_keys", gauge, (NULL), "Keys that may connect.")                                                \
    X(KEYS_FAULTY, "authorized_keys_faulty", gauge, (NULL), "1 while the file of keys has a fault.")                   \
    X(UNLISTED_KEYS, "unlisted_keys_total", counter, (NULL), "Connections to rank 0 that were refused for their key.") \
    X(LOST_LOG_LINES, "lost_log_lines_total", counter, (NULL), "Lines that the reader of the log was too slow for.")

#define METRIC_CONSTANT(constant, ...) METRIC_##constant,
typedef enum { METRICS(METRIC_CONSTANT) METRIC_COUNT } Metric;

/* The values of a metric's labels, in order. NULL stands for none. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__})

/* Metrics are recorded only between these two calls. */
void metrics_start(void);
void metrics_stop(void);

void metric_add(Metric metric, const char *const *labels, double amount);
void metric_set(Metric metric, const char *const *labels, double value);
void metric_observe_duration(double seconds);

void metrics_print(FILE *out);

#endif
