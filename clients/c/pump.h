/* The client's event loop: polls its sockets, dispatches replies and advances the first request. */
#ifndef CLIENT_PUMP_H
#define CLIENT_PUMP_H

#include "clients/c/types.h"

void pump(kd_client *client, double until);
void client_fail(kd_client *client, const Fault *fault);
/* Sends a request and waits for its reply, which is of that kind and the caller's to free; or NULL. */
Kd__Reply *client_query(kd_client *client, Kd__Request *request, Kd__Reply__KindCase kind, double seconds,
                        Fault *fault);

#endif
