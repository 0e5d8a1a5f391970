/* Finds the user who owns the other end of a local TCP connection, from /proc/net/tcp. sock_diag would be faster, but
 * minimal kernels lack it. */
#ifndef SERVER_ACCESS_TCP_PEER_H
#define SERVER_ACCESS_TCP_PEER_H

#include <stddef.h>
#include <sys/types.h>

#define UNKNOWN_UID ((uid_t)-1)

/* Gives UNKNOWN_UID if a descriptor is not a TCP connection, or its peer is closed or remote. One scan of the table
 * serves all descriptors. */
void tcp_peer_uids(const int *descriptors, size_t count, uid_t *uids);

#endif
