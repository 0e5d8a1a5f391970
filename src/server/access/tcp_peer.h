/* Which user owns the other end of a TCP connection within this host. The kernel's table in /proc tells; sock_diag
 * would be quicker, but small kernels lack it. */
#ifndef SERVER_ACCESS_TCP_PEER_H
#define SERVER_ACCESS_TCP_PEER_H

#include <stddef.h>
#include <sys/types.h>

#define UNKNOWN_UID ((uid_t)-1)

/* Gives UNKNOWN_UID for a descriptor that is no TCP connection, and for a peer that has closed or is elsewhere. One
 * call reads the table once for all of them. */
void tcp_peer_uids(const int *descriptors, size_t count, uid_t *uids);

#endif
