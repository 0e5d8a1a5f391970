/* The thread that answers ZeroMQ's question, for each new connection of one context, whether it may enter
 * (ZAP, RFC 27). It also keeps the keyring, or the users of loopback connections, up to date. */
#ifndef SERVER_ACCESS_ZAP_HANDLER_H
#define SERVER_ACCESS_ZAP_HANDLER_H

#include "src/base/error.h"
#include "src/server/access/admission.h"

typedef struct ZapHandler ZapHandler;

/* `watch` is NULL, or the main socket's wire_watch, with its accepted connections. If the doorkeeper needs that, it
 * takes it over, and leaves in its place one that reports the breaks. The context must then have one I/O thread, so
 * that a connection is reported before its handshake. Where there is nothing to do, `*out` stays NULL. */
Status zap_handler_start(void *context, const Admission *admission, void **watch, ZapHandler **out, Error *err);
/* After zmq_ctx_shutdown. */
void zap_handler_join(ZapHandler **zap_handler);

#endif
