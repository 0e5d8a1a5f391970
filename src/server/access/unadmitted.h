/* The connections of one process that have not yet shown who they are. ZeroMQ accepts any number, so once half of the
 * file descriptors are in use, the oldest are closed until they hold an eighth. Thread-safe. */
#ifndef SERVER_ACCESS_UNADMITTED_H
#define SERVER_ACCESS_UNADMITTED_H

#include "proto/wire.h"

#include <sys/types.h>

typedef struct Unadmitted Unadmitted;

/* NULL on failure. */
Unadmitted *unadmitted_new(void);
void unadmitted_free(Unadmitted **set);

/* A connection that `listener` has accepted, or is closing. The pointer only tells listeners apart. */
void unadmitted_add(Unadmitted *set, const void *listener, int descriptor);
void unadmitted_forget(Unadmitted *set, const void *listener, int descriptor);

/* Calls one of those for an event of a wire_watch with ZMQ_EVENT_ACCEPTED. */
void unadmitted_note_event(Unadmitted *set, const void *watch, const WireEvent *event);

/* Exempts a connection, even before it is added. False if the process has no descriptor to spare for it. */
bool unadmitted_admit(Unadmitted *set, int descriptor);

/* Whether this process has used three quarters of its file descriptors. Clients get no more then: the rest is for the
 * state directory, MPI, the GPU's driver and connections that are not yet admitted. */
bool descriptors_are_scarce(void);

/* Identifies a socket, since ZeroMQ may close and reuse its descriptor at any moment. 0 if it is no socket. */
ino_t socket_inode(int descriptor);

/* Shuts the socket down if it still has that inode, and returns whether it did. */
bool unadmitted_shut_down(Unadmitted *set, int descriptor, ino_t inode);

#endif
