/* The client's own thread, which pumps asynchronous requests while the caller is outside the library, and renews the
 * lease. */
#ifndef CLIENT_THREAD_H
#define CLIENT_THREAD_H

#include "clients/c/types.h"

/* Every public call on a client lies between client_lock and client_unlock. */
bool client_lock(kd_client *client, Fault *fault);
void client_unlock(kd_client *client);
/* For a caller that will pump next, so that the thread can stay asleep. */
void client_unlock_no_wake(kd_client *client);
bool client_start_thread(kd_client *client, Fault *fault);
void client_unlock_and_join(kd_client *client);

#endif
