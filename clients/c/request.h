/* A request's way through the protocol: job, then ready, chunks and commit if it streams, then done. */
#ifndef CLIENT_REQUEST_H
#define CLIENT_REQUEST_H

#include "clients/c/types.h"

bool job_creates(Kd__Job__KindCase kind);
/* NULL without memory, or without a matrix. */
kd_request *request_new(kd_matrix *matrix, Kd__Job__KindCase kind, const char *options);
bool request_set_name(kd_request *request, const char *name, Fault *fault);
void request_free(kd_request *request);
void request_unlink(kd_request **list, kd_request *request);
void request_advance(kd_request *request);
/* May take over the reply. */
void request_receive(kd_request *request, Kd__Reply **reply, zmq_msg_t *payload);
void request_interrupt(kd_request *request, const Fault *fault);
void request_cancel(kd_request *request);
/* With NULL for success. */
void request_end(kd_request *request, const Fault *fault);
/* Ends it without the daemon's answer, so the daemon may yet carry it out. */
void request_abandon(kd_request *request, const Fault *fault);

#endif
