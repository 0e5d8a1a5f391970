/* The thread that authenticates each new connection of one ZeroMQ context (ZAP, RFC 27). It also refreshes the keyring,
 * or the users of loopback connections. */
#ifndef SERVER_ACCESS_ZAP_HANDLER_H
#define SERVER_ACCESS_ZAP_HANDLER_H

#include "src/base/error.h"
#include "src/server/access/admission.h"

typedef struct ZapHandler ZapHandler;

/* `watch` is NULL, or the main socket's wire_watch with ZMQ_EVENT_ACCEPTED. To identify loopback users, the handler
 * takes it over, and replaces it with a socket that forwards the disconnects. The context must then have one I/O
 * thread, so that a connection's event precedes its handshake. `*out` stays NULL if no handler is needed. */
Status zap_handler_start(void *context, const Admission *admission, void **watch, ZapHandler **out, Error *err);
/* After zmq_ctx_shutdown. */
void zap_handler_join(ZapHandler **zap_handler);

#endif
