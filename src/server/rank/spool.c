#include "src/server/rank/spool.h"

#include "src/server/rank/file_io.h"

#include <errno.h>

Status spool_copy(Spool *spool, const Chunk *chunk, void *bytes, Error *err)
{
    const int64_t offset = spool->arrays[chunk->role].offset + chunk->offset;
    if (spool->access == ACCESS_GET && (errno = read_at(spool->file, bytes, chunk->bytes, offset)))
        return fail(err, STATUS_INTERNAL, "the daemon cannot read the result: %m");
    if (spool->access == ACCESS_PUT && (errno = write_at(spool->file, bytes, chunk->bytes, offset)))
        return fail(err, STATUS_NO_MEMORY, "the daemon cannot store the %s: %m", role_name(chunk->role));
    spool->arrays[chunk->role].copied += chunk->bytes;
    return STATUS_OK;
}
