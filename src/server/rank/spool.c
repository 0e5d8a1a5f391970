#include "src/server/rank/spool.h"

#include "src/server/shelf/state_file.h"

#include <errno.h>

void spool_offer(Store *store, Spool *spool)
{
    pthread_rwlock_wrlock(&store->lock);
    spool->next = store->spools;
    store->spools = spool;
    pthread_rwlock_unlock(&store->lock);
}

void spool_withdraw(Store *store, const Spool *spool)
{
    Spool **link = &store->spools;
    while (*link && *link != spool)
        link = &(*link)->next;
    if (!*link)
        return;
    pthread_rwlock_wrlock(&store->lock);
    *link = spool->next;
    pthread_rwlock_unlock(&store->lock);
}

Spool *spool_find(const Store *store, const Chunk *chunk, Access direction)
{
    Spool *spool = store->spools;
    while (spool && (spool->ticket != chunk->ticket || spool->access != direction))
        spool = spool->next;
    return spool;
}

Status spool_copy(Spool *spool, const Chunk *chunk, void *bytes, Error *err)
{
    const int64_t offset = STATE_HEAD_BYTES + spool->arrays[chunk->role].offset + chunk->offset;
    if (spool->access == ACCESS_GET)
        return (errno = read_at(spool->file, bytes, chunk->bytes, offset))
                   ? fail(err, STATUS_INTERNAL, "the daemon cannot read the result: %m")
                   : STATUS_OK;
    if ((errno = write_at(spool->file, bytes, chunk->bytes, offset)))
        return fail(err, STATUS_NO_MEMORY, "the daemon cannot store the %s: %m", role_name(chunk->role));
    spool->arrays[chunk->role].received += chunk->bytes;
    return STATUS_OK;
}
