/* The client's own thread, which pumps asynchronous requests while the caller is outside the library, and renews the
 * lease. */
#ifndef CLIENT_THREAD_H
#define CLIENT_THREAD_H

#include "clients/c/types.h"

/* Every public call on a client lies between client_enter and client_leave. */
bool client_enter(kd_client *client, Fault *fault);
void client_leave(kd_client *client);
/* Leaves the thread asleep, for a caller that comes straight back to pump. */
void client_step_out(kd_client *client);
bool client_start_thread(kd_client *client, Fault *fault);
void client_leave_for_good(kd_client *client); /* and end the thread */

#endif
