/* A request's state machine: job, then ready, chunks and commit if it streams, then done. */
#ifndef CLIENT_REQUEST_H
#define CLIENT_REQUEST_H

#include "clients/c/types.h"

/* Before a matrix's first request, with its other fields set. */
void matrix_init_lists(kd_matrix *matrix);

/* NULL if out of memory, or if `matrix` is NULL. */
kd_request *request_new(kd_matrix *matrix, Kd__Job__KindCase kind, const char *options);
bool request_set_name(kd_request *request, const char *name, Fault *fault);
void request_free(kd_request *request);
void request_enqueue(kd_request *request);
/* Takes a request that has ended out of its client. */
void request_take_ended(kd_request *request);
void request_advance(kd_request *request);
/* May take ownership of the reply, and then clears the pointer. */
void request_receive(kd_request *request, Kd__Reply **reply, zmq_msg_t *payload);
void request_interrupt(kd_request *request, const Fault *fault);
void request_cancel(kd_request *request);
/* Ends it without the daemon's answer, so the daemon may still run it. */
void request_abandon(kd_request *request, const Fault *fault);

#endif
