/* Finds the user who owns the other end of a local TCP connection. It asks sock_diag, or scans /proc/net/tcp on a
 * minimal kernel that lacks it. */
#ifndef SERVER_ACCESS_TCP_PEER_H
#define SERVER_ACCESS_TCP_PEER_H

#include <stddef.h>
#include <sys/types.h>

#define UNKNOWN_UID ((uid_t)-1)

/* A socket for sock_diag, or -1. Opened once, so that a shortage of descriptors turns no user away. */
int tcp_peer_open(void);

/* Gives UNKNOWN_UID if a descriptor is not a TCP connection, or its peer is closed or remote. */
void tcp_peer_uids(int diag, const int *descriptors, size_t count, uid_t *uids);

#endif
