/* Keeps a second daemon out of the state directory.
 *
 * flock does that on one host. A cluster's file system may lock only within each host, or not at all, so the holder
 * also keeps rewriting the lock file with its host and a counter. A daemon that finds another host there takes over
 * only if the file stays unchanged for a while, and one that finds itself replaced ends at once. */
#ifndef SERVER_CATALOG_DIR_LOCK_H
#define SERVER_CATALOG_DIR_LOCK_H

#include "proto/fault.h"

typedef struct DirLock DirLock;

/* `folder` is the open directory at `path`. Release the lock after a failure too. */
bool dir_lock_take(int folder, const char *path, DirLock **out, Fault *fault);
void dir_lock_release(DirLock **lock);

#endif
