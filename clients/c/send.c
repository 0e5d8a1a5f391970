#include "clients/c/send.h"

void client_send(kd_client *client, Kd__Request *request, zmq_msg_t *payload)
{
    request->instance = client->greeting ? client->greeting->welcome->instance : 0;
    const int error = wire_send(client->socket, NULL, &request->base, payload);
    if (error && client->greeting && !client->loss.status) /* before that, the break will tell why */
        fault_set(&client->loss, KD__STATUS__LOST, "cannot send to the daemon at %s: %s", client->address_text,
                  zmq_strerror(error));
}

void client_send_empty(kd_client *client, Kd__Request__KindCase kind, uint64_t id)
{
    Kd__Empty empty = KD__EMPTY__INIT;
    Kd__Request request = KD__REQUEST__INIT;
    request.id = id;
    request.kind_case = kind;
    request.ping = &empty; /* all kinds share this pointer */
    client_send(client, &request, NULL);
}

void client_send_release(kd_client *client, uint64_t matrix)
{
    Kd__Release release = KD__RELEASE__INIT;
    Kd__Request request = KD__REQUEST__INIT;
    release.matrix = matrix;
    request.kind_case = KD__REQUEST__KIND_RELEASE;
    request.release = &release;
    client_send(client, &request, NULL);
}
