/* Binding sockets without exposing or destroying anything by accident. */
#ifndef SERVER_LISTENER_H
#define SERVER_LISTENER_H

#include "proto/address.h"
#include "src/base/error.h"

/* Whether only this host can connect to it. */
bool listener_is_local(const Address *address);

/* Port 0 is replaced by the real one. An ipc socket admits only the daemon's own user. */
Status listener_bind(void *socket, Address *address, Error *err);

/* Removes what listener_bind left in the file system. */
void listener_unlink(const Address *address);

#endif
