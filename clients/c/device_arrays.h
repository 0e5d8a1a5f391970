/* A request's arrays in device memory. One that lies in a shared device buffer is used in place. The others are copied:
 * within the GPU, to a buffer that the client keeps for that; or to the host, if the daemon shares none. */
#ifndef CLIENT_DEVICE_ARRAYS_H
#define CLIENT_DEVICE_ARRAYS_H

#include "clients/c/types.h"

/* At submission, on the caller's thread: marks them, and waits for the caller's stream. Sets the request's fault. */
void device_arrays_find(kd_request *request);

/* At the start: copies the inputs, and points the arrays at their copies. */
bool device_arrays_stage(kd_request *request, bool may_share, Fault *fault);

/* After a success: copies the solution to the caller. */
bool device_arrays_deliver(kd_request *request, Fault *fault);

#endif
