#include "src/server/rank/heartbeat.h"

#include "src/server/queue/deadline.h"
#include "src/server/rank/doorbell.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

static const double BEAT_SECONDS = 0.25;

/* Rank 0's view of another rank. */
typedef struct {
    atomic_bool has_beaten;
    double silent_seconds;
} RankHealth;

struct Heartbeat {
    const Team *world;
    const Platform *platform;
    RankHealth *health; /* by world rank, as is `frozen` */
    int *frozen;
    MPI_Request request; /* the last beat, until rank 0 has taken it: none pile up if that is frozen itself */
    sem_t stop;
    pthread_t thread;
    bool thread_started;
};

static void send_beat(Heartbeat *heartbeat)
{
    static const bool is_last = false;
    int was_taken = 0;
    for (int call = 0; call < CALLS_PER_LOOK && !was_taken; call++)
        MPI_Test(&heartbeat->request, &was_taken, MPI_STATUS_IGNORE);
    if (was_taken)
        MPI_Issend(&is_last, 1, MPI_C_BOOL, 0, TAG_HEARTBEAT, heartbeat->world->comm, &heartbeat->request);
}

/* Returns whether it was the rank's last. */
static bool take_beat(Heartbeat *heartbeat, int source)
{
    bool is_last;
    MPI_Status status;
    MPI_Recv(&is_last, 1, MPI_C_BOOL, source, TAG_HEARTBEAT, heartbeat->world->comm, &status);
    heartbeat->health[status.MPI_SOURCE].has_beaten = true;
    return is_last;
}

static void *run(void *argument)
{
    Heartbeat *heartbeat = argument;
    const Team *world = heartbeat->world;
    for (struct timespec next = deadline_after(0); sem_clockwait(&heartbeat->stop, CLOCK_MONOTONIC, &next) != 0;) {
        next = deadline_after(world->rank == 0 ? BEAT_SECONDS / 2 : BEAT_SECONDS);
        platform_prepare_thread(heartbeat->platform);
        if (world->rank > 0)
            send_beat(heartbeat);
        while (world->rank == 0 && has_message(world->comm, MPI_ANY_SOURCE, TAG_HEARTBEAT))
            take_beat(heartbeat, MPI_ANY_SOURCE);
    }
    return NULL;
}

static Status create(const Team *world, const Platform *platform, Heartbeat *heartbeat, Error *err)
{
    Status rc;
    *heartbeat = (Heartbeat){world, platform, .request = MPI_REQUEST_NULL};
    sem_init(&heartbeat->stop, 0, 0);
    TRY(NEW_ARRAY(heartbeat->health, world->size, err));
    TRY(NEW_ARRAY(heartbeat->frozen, world->size, err));
done:
    return rc;
}

static void destroy(Heartbeat *heartbeat)
{
    if (!heartbeat)
        return;
    free(heartbeat->health);
    free(heartbeat->frozen);
    free(heartbeat);
}

Status heartbeat_start(const Team *world, const Platform *platform, Heartbeat **out, Error *err)
{
    Heartbeat *heartbeat;
    Status rc = NEW_ARRAY(heartbeat, 1, err);
    if ((rc = team_agree(world, rc == STATUS_OK ? create(world, platform, heartbeat, err) : rc, err)) != STATUS_OK) {
        destroy(heartbeat);
        return rc;
    }
    *out = heartbeat;
    heartbeat->thread_started = (errno = pthread_create(&heartbeat->thread, NULL, run, heartbeat)) == 0;
    return team_agree(
        world, heartbeat->thread_started ? STATUS_OK : fail(err, STATUS_INTERNAL, "cannot start a thread: %m"), err);
}

/* No message may be left when MPI ends. The last ones are sent once rank 0's thread cannot take them any more. */
void heartbeat_stop(Heartbeat **heartbeat)
{
    Heartbeat *self = *heartbeat;
    if (!self)
        return;
    const Team *world = self->world;
    if (self->thread_started) {
        sem_post(&self->stop);
        pthread_join(self->thread, NULL);
    }
    MPI_Barrier(world->comm);
    if (world->rank > 0)
        MPI_Send(&(bool){true}, 1, MPI_C_BOOL, 0, TAG_HEARTBEAT, world->comm);
    for (int rank = 1; world->rank == 0 && rank < world->size;)
        rank += take_beat(self, rank);
    MPI_Wait(&self->request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): begun by the thread
    destroy(self);
    *heartbeat = NULL;
}

int *heartbeat_check(Heartbeat *heartbeat, double elapsed, double timeout)
{
    for (int rank = 0; rank < heartbeat->world->size; rank++) {
        RankHealth *health = &heartbeat->health[rank];
        const bool is_alive = rank == 0 || atomic_exchange(&health->has_beaten, false);
        health->silent_seconds = is_alive ? 0 : health->silent_seconds + elapsed;
        heartbeat->frozen[rank] = health->silent_seconds > timeout + 2 * BEAT_SECONDS ? rank : -1;
    }
    return heartbeat->frozen;
}
