/* Sends one message on the main socket. */
#ifndef CLIENT_SEND_H
#define CLIENT_SEND_H

#include "clients/c/types.h"

/* A failure is only recorded, since the caller may be in the middle of a request; the next `pump` acts on it. */
void client_send(kd_client *client, Kd__Request *request, zmq_msg_t *payload);
void client_send_empty(kd_client *client, Kd__Request__KindCase kind, uint64_t id);
void client_send_release(kd_client *client, uint64_t matrix);

#endif
