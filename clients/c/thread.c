#include "clients/c/thread.h"

#include "clients/c/now.h"
#include "clients/c/pump.h"
#include "clients/c/quiet_thread.h"
#include "clients/c/send.h"

#include <math.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

static const double RENEWALS_PER_LEASE = 4, MAX_IDLE_SECONDS = 3600;

bool client_lock(kd_client *client, Fault *fault)
{
    if (!client)
        return refuse(fault, INPUT, "the client is NULL");
    if (client->process != getpid())
        return refuse(fault, INPUT, "a client cannot be used after fork: connect again in the child");
    if (client->in_callback)
        return refuse(fault, INPUT, "a progress callback cannot call the library with its own client");
    client->caller_waits = true;
    if (pthread_mutex_trylock(&client->lock) != 0) {
        eventfd_write(client->wake_signal, 1);
        pthread_mutex_lock(&client->lock);
    }
    client->caller_waits = false;
    return true;
}

void client_unlock(kd_client *client)
{
    const bool has_work = client_first_request(client) || client->closing;
    pthread_mutex_unlock(&client->lock);
    if (has_work)
        pthread_cond_signal(&client->released);
}

void client_unlock_no_wake(kd_client *client) { pthread_mutex_unlock(&client->lock); }

/* Returns when there may be work. */
static void idle(kd_client *client)
{
    const double interval = MIN(client->greeting->welcome->lease_seconds / RENEWALS_PER_LEASE, MAX_IDLE_SECONDS);
    if (!(interval > 0) || client->loss.status) {
        pthread_cond_wait(&client->released, &client->lock);
        return;
    }
    if (now() >= client->last_ping + interval) {
        client->last_ping = now();
        client_send_empty(client, KD__REQUEST__KIND_PING, 0);
        pump(client, 0); /* takes the earlier answers */
    }
    const double then = client->last_ping + interval;
    const struct timespec deadline = {(time_t)then, (long)(1e9 * (then - (double)(time_t)then))};
    pthread_cond_clockwait(&client->released, &client->lock, CLOCK_MONOTONIC, &deadline);
}

static void *pump_in_background(void *argument)
{
    kd_client *client = argument;
    pthread_mutex_lock(&client->lock);
    while (!client->closing) {
        if (client_first_request(client) && !client->caller_waits)
            pump(client, INFINITY);
        else
            idle(client);
    }
    pthread_mutex_unlock(&client->lock);
    return NULL;
}

bool client_start_thread(kd_client *client, Fault *fault)
{
    if (client->thread_runs)
        return true;
    const int error = quiet_thread_start(&client->thread, pump_in_background, client);
    client->thread_runs = !error;
    return !error || refuse(fault, MEMORY, "cannot start a thread: %s", strerror(error));
}

void client_unlock_and_join(kd_client *client)
{
    client->closing = true;
    client_unlock(client);
    if (client->thread_runs)
        pthread_join(client->thread, NULL);
}
