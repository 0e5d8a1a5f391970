/* Finds the user of each loopback TCP connection to the main socket, on a daemon without keys.
 *
 * ZeroMQ reports only a message's file descriptor, which may have been reused by the time the message is read. So
 * connections are numbered in the order of their monitor events, and each handshake is stamped with the latest number
 * once all pending events are processed. A connection was open from its event to its handshake, so the user looked up
 * in between is its own. A descriptor whose number exceeds a message's stamp has been reused. */
#ifndef SERVER_ACCESS_LOOPBACK_H
#define SERVER_ACCESS_LOOPBACK_H

#include "src/server/access/tcp_peer.h"
#include "src/server/access/unadmitted.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct Loopback Loopback;

/* NULL if out of memory. */
Loopback *loopback_new(void);
void loopback_free(Loopback **loopback);

/* Call the next four from one thread only. */

/* Records a new connection, whose user is unknown until loopback_identify. */
void loopback_accept(Loopback *loopback, int descriptor);
/* Looks up the users of new connections, and returns the stamp for a handshake. A connection whose user `admits`
 * refuses stays open just long enough to receive the error. */
uint64_t loopback_identify(Loopback *loopback, bool (*admits)(const void *context, uid_t uid), const void *context);
bool loopback_has_refused(const Loopback *loopback);
/* Closes refused connections after a timeout, or once they send too much: ZeroMQ would buffer it without limit. */
void loopback_evict(Loopback *loopback, Unadmitted *unadmitted);

/* Thread-safe. False if the message's connection has closed and its descriptor has been reused. */
bool loopback_uid(Loopback *loopback, int descriptor, uint64_t stamp, uid_t *uid);

#endif
