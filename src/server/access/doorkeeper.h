/* The thread that answers ZeroMQ's question, for each new connection of one context, whether it may enter
 * (ZAP, RFC 27). It also keeps the keyring up to date. */
#ifndef SERVER_ACCESS_DOORKEEPER_H
#define SERVER_ACCESS_DOORKEEPER_H

#include "src/base/error.h"
#include "src/server/access/keyring.h"

typedef struct Doorkeeper Doorkeeper;

/* Without a keyring there is nothing to start, and `*out` stays NULL. */
Status doorkeeper_start(void *context, Keyring *keyring, Doorkeeper **out, Error *err);

/* After zmq_ctx_shutdown. */
void doorkeeper_join(Doorkeeper **doorkeeper);

#endif
