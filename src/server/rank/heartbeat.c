#include "src/server/rank/heartbeat.h"

#include "src/server/queue/deadline.h"
#include "src/server/rank/doorbell.h"
#include "src/server/rank/port_probe.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

static const double BEAT_SECONDS = 0.25;

/* Rank 0's view of another rank. A count of 0 means unknown. */
typedef struct {
    PortProbe probe;
    atomic_int greetings;
    int seen;
    double silent_seconds;
} RankHealth;

struct Heartbeat {
    const Team *world;
    const PortAddress *ports;
    int ports_per_rank;
    MPI_Win window;
    atomic_int *beats;  /* shared, by world rank; NULL on other hosts, or if rank 0 is alone */
    RankHealth *health; /* by world rank; on rank 0 only */
    sem_t stop;
    pthread_t thread;
    bool thread_started;
};

static void count(atomic_int *counter) { *counter = *counter % 1000 + 1; }

static bool sleep_until_next_beat(Heartbeat *heartbeat)
{
    const struct timespec deadline = deadline_after(BEAT_SECONDS);
    return sem_clockwait(&heartbeat->stop, CLOCK_MONOTONIC, &deadline) != 0;
}

static void *beat(void *argument)
{
    Heartbeat *heartbeat = argument;
    do
        count(&heartbeat->beats[heartbeat->world->rank]);
    while (sleep_until_next_beat(heartbeat));
    return NULL;
}

static void poll_probe(RankHealth *health)
{
    const ProbeResult result = port_probe_poll(&health->probe);
    if (result == PROBE_ALIVE)
        count(&health->greetings);
    else if (result == PROBE_UNKNOWN)
        health->greetings = 0;
}

static void *watch_other_hosts(void *argument)
{
    Heartbeat *heartbeat = argument;
    const int ranks = heartbeat->world->size;
    bool has_probes = false;
    for (int rank = 1; rank < ranks; rank++) {
        heartbeat->health[rank].probe =
            port_probe_create(heartbeat->ports[(ptrdiff_t)rank * heartbeat->ports_per_rank].text);
        has_probes |= heartbeat->health[rank].probe.address.sin_port != 0;
    }
    do
        for (int rank = 1; rank < ranks; rank++)
            poll_probe(&heartbeat->health[rank]);
    while (has_probes && sleep_until_next_beat(heartbeat));
    for (int rank = 1; rank < ranks; rank++)
        port_probe_close(&heartbeat->health[rank].probe);
    return NULL;
}

static Status start_thread(Heartbeat *heartbeat, Error *err)
{
    const bool leads = heartbeat->world->rank == 0;
    if (leads && NEW_ARRAY(heartbeat->health, heartbeat->world->size, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    if (leads ? heartbeat->world->size == 1 || heartbeat->ports_per_rank == 0 : !heartbeat->beats)
        return STATUS_OK;
    heartbeat->thread_started =
        (errno = pthread_create(&heartbeat->thread, NULL, leads ? watch_other_hosts : beat, heartbeat)) == 0;
    return heartbeat->thread_started ? STATUS_OK : fail(err, STATUS_INTERNAL, "cannot start a thread: %m");
}

Status heartbeat_start(const Team *world, const PortAddress *ports, int ports_per_rank, Heartbeat **out, Error *err)
{
    Status rc;
    TRY(team_agree(world, NEW_ARRAY(*out, 1, err), err));
    Heartbeat *heartbeat = *out;
    *heartbeat = (Heartbeat){.world = world, .ports = ports, .ports_per_rank = ports_per_rank};
    heartbeat->beats = share_on_first_host(world, (size_t)world->size * sizeof *heartbeat->beats, &heartbeat->window);
    sem_init(&heartbeat->stop, 0, 0);
    rc = team_agree(world, start_thread(heartbeat, err), err);
done:
    return rc;
}

void heartbeat_stop(Heartbeat **heartbeat)
{
    Heartbeat *self = *heartbeat;
    if (!self)
        return;
    if (self->thread_started) {
        sem_post(&self->stop);
        pthread_join(self->thread, NULL);
    }
    if (self->beats)
        MPI_Win_free(&self->window);
    free(self->health);
    free(self);
    *heartbeat = NULL;
}

int heartbeat_check(Heartbeat *heartbeat, double elapsed, double timeout)
{
    int frozen = -1;
    for (int rank = heartbeat->world->size - 1; rank > 0; rank--) {
        RankHealth *health = &heartbeat->health[rank];
        const int beats = heartbeat->beats && heartbeat->beats[rank] ? heartbeat->beats[rank] : health->greetings;
        health->silent_seconds = beats && beats == health->seen ? health->silent_seconds + elapsed : 0;
        health->seen = beats;
        if (health->silent_seconds > timeout + BEAT_SECONDS)
            frozen = rank;
    }
    return frozen;
}
