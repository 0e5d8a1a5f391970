/* The user behind each loopback TCP connection of the main socket, on a daemon without keys.
 *
 * ZeroMQ tells only the descriptor that a message came through, which may belong to another connection by the time the
 * message is read. So connections are numbered as the socket's monitor reports them, and each handshake is stamped with
 * the latest number, after all reports so far have been taken in. A connection that sends a message was open from its
 * report to its handshake, so the user found in between is its own. A descriptor whose number is above a message's
 * stamp has been reused. */
#ifndef SERVER_ACCESS_LOOPBACK_H
#define SERVER_ACCESS_LOOPBACK_H

#include "src/server/access/tcp_peer.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct Loopback Loopback;

/* NULL without memory. */
Loopback *loopback_new(void);
void loopback_free(Loopback **loopback);

/* The next four are for one thread. */

/* Notes a new connection, which has no user until loopback_identify. */
void loopback_accept(Loopback *loopback, int descriptor);
/* Finds the users of the new connections, and returns the stamp for a handshake. Connections whose user `admits`
 * refuses get time to hear that, and no more. */
uint64_t loopback_identify(Loopback *loopback, bool (*admits)(const void *context, uid_t uid), const void *context);
bool loopback_has_refused(const Loopback *loopback);
/* Cuts the refused connections that have stayed too long or sent too much, which ZeroMQ would buffer without limit. */
void loopback_evict(Loopback *loopback);

/* For any thread. False if the message's connection has closed, and its descriptor has been reused. */
bool loopback_uid(Loopback *loopback, int descriptor, uint64_t stamp, uid_t *uid);

#endif
