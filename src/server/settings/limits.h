/* The daemon's resource limits. 0 means unlimited. */
#ifndef SERVER_SETTINGS_LIMITS_H
#define SERVER_SETTINGS_LIMITS_H

#include "kernels/meter.h"

typedef enum {
    COUNT_MATRICES,     /* resident on the ranks */
    COUNT_REQUESTS,     /* jobs that have not ended, attached or not */
    COUNT_STORED,       /* kept matrices, detached jobs and results */
    COUNT_STORED_BYTES, /* the size of those */
    COUNTS,
} Count;

typedef struct {
    int64_t memory[MEMORY_KINDS]; /* on each host, and on each rank's GPU */
    int64_t counts[COUNTS];
} Quota;

typedef struct {
    Quota total, user;
    int64_t header_bytes, chunk_bytes;
    double job_seconds, lease_seconds, rank_seconds;
} Limits;

#endif
