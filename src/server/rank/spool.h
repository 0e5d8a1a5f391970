/* Streams chunks to or from a file on rank 0, bypassing the queue. So a job can be submitted, and a result fetched,
 * during a solve. */
#ifndef SERVER_RANK_SPOOL_H
#define SERVER_RANK_SPOOL_H

#include "proto/hash_index.h"
#include "src/base/error.h"
#include "src/server/queue/command.h"

#include <stdatomic.h>

typedef enum { ACCESS_NONE, ACCESS_PUT, ACCESS_GET } Access;

typedef struct Spool Spool;
struct Spool {
    HashNode by_ticket;
    uint64_t ticket;
    Access access;
    int file;
    struct {
        int64_t offset, bytes; /* in the file */
        _Atomic int64_t copied;
    } arrays[WIRE_ROLES];
};

Status spool_copy(Spool *spool, const Chunk *chunk, void *bytes, Error *err);

#endif
