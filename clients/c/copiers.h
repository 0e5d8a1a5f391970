/* Moves a transfer's chunks through shared memory, if all ranks are on this host. Each of several threads copies
 * between the caller's arrays and a small shared buffer of its own, one slot of which it fills while a rank empties
 * another. The buffers last as long as the client, so they stay pinned and in the cache; the threads last for one
 * transfer. */
#ifndef CLIENT_COPIERS_H
#define CLIENT_COPIERS_H

#include "clients/c/types.h"

/* After streams_begin. Chunks that the threads cannot move are left for streams_push. */
void copiers_start(kd_client *client);

/* While this holds, the threads own the transfer's cursors. The last one to end signals the client's wake_signal. */
bool copiers_busy(const kd_client *client);

/* Ends the threads, however far they have come; then nothing touches the caller's arrays. False if a chunk has failed.
 */
bool copiers_stop(kd_client *client, Fault *fault);

/* After copiers_stop. */
void copiers_destroy(kd_client *client);

#endif
