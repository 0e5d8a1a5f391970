/* Submitting requests and waiting for them. A blocking call is one of each. */
#ifndef CLIENT_WAIT_H
#define CLIENT_WAIT_H

#include "clients/c/types.h"

/* Queues a request from request_new, which may be NULL. The client's thread runs a `background` one. */
kd_status request_submit(kd_request *request, bool background, kd_request **out);
/* The asynchronous and the blocking form of a call on a matrix. `request` comes from request_new. */
kd_status request_start(const kd_matrix *matrix, kd_request *request, kd_request **out);
kd_status request_run(const kd_matrix *matrix, kd_request *request, kd_report **report);
/* Waits for the end and takes the request out of its client; then it is the caller's to free. */
bool request_await(kd_request *request, Fault *fault);
/* Cancels all requests, and waits until they have ended. */
void client_cancel_requests(kd_client *client);
/* Likewise those that name the matrix, and those with an array in the buffer. */
void matrix_cancel_requests(kd_matrix *matrix);
void buffer_cancel_requests(kd_buffer *buffer);

#endif
