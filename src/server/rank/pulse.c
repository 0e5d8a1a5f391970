#include "src/server/rank/pulse.h"

#include "src/server/queue/deadline.h"
#include "src/server/rank/door.h"
#include "src/server/rank/doorbell.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

static const double BEAT_SECONDS = 0.25;

/* What rank 0 knows of another. A count of 0 is no news. */
typedef struct {
    Door door;
    atomic_int answers;
    int seen;
    double silence;
} Heart;

struct Pulse {
    const Team *world;
    const PortAddress *ports;
    int ports_per_rank;
    MPI_Win window;
    atomic_int *beats; /* shared, one for each rank of the world; NULL where there is nobody to tell */
    Heart *hearts;     /* likewise, but rank 0's own */
    sem_t stop;
    pthread_t thread;
    bool thread_runs;
};

static void count(atomic_int *counter) { *counter = *counter % 1000 + 1; }

static bool goes_on_after_a_beat(Pulse *pulse)
{
    const struct timespec deadline = deadline_after(BEAT_SECONDS);
    return sem_clockwait(&pulse->stop, CLOCK_MONOTONIC, &deadline) != 0;
}

static void *beat(void *argument)
{
    Pulse *pulse = argument;
    do
        count(&pulse->beats[pulse->world->rank]);
    while (goes_on_after_a_beat(pulse));
    return NULL;
}

static void knock(Heart *heart)
{
    const Answer answer = door_knock(&heart->door);
    if (answer == ANSWER_GREETING)
        count(&heart->answers);
    else if (answer == ANSWER_UNKNOWN)
        heart->answers = 0;
}

static void *watch_other_hosts(void *argument)
{
    Pulse *pulse = argument;
    const int ranks = pulse->world->size;
    bool has_doors = false;
    for (int rank = 1; rank < ranks; rank++) {
        pulse->hearts[rank].door = door_of(pulse->ports[(ptrdiff_t)rank * pulse->ports_per_rank].text);
        has_doors |= pulse->hearts[rank].door.address.sin_port != 0;
    }
    do
        for (int rank = 1; rank < ranks; rank++)
            knock(&pulse->hearts[rank]);
    while (has_doors && goes_on_after_a_beat(pulse));
    for (int rank = 1; rank < ranks; rank++)
        door_leave(&pulse->hearts[rank].door);
    return NULL;
}

static Status start_thread(Pulse *pulse, Error *err)
{
    const bool leads = pulse->world->rank == 0;
    if (leads && NEW_ARRAY(pulse->hearts, pulse->world->size, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    if (leads ? pulse->world->size == 1 || pulse->ports_per_rank == 0 : !pulse->beats)
        return STATUS_OK;
    pulse->thread_runs = (errno = pthread_create(&pulse->thread, NULL, leads ? watch_other_hosts : beat, pulse)) == 0;
    return pulse->thread_runs ? STATUS_OK : fail(err, STATUS_INTERNAL, "cannot start a thread: %m");
}

Status pulse_start(const Team *world, const PortAddress *ports, int ports_per_rank, Pulse **out, Error *err)
{
    Status rc;
    TRY(team_agree(world, NEW_ARRAY(*out, 1, err), err));
    Pulse *pulse = *out;
    *pulse = (Pulse){.world = world, .ports = ports, .ports_per_rank = ports_per_rank};
    pulse->beats = share_on_first_host(world, (size_t)world->size * sizeof *pulse->beats, &pulse->window);
    sem_init(&pulse->stop, 0, 0);
    rc = team_agree(world, start_thread(pulse, err), err);
done:
    return rc;
}

void pulse_stop(Pulse **pulse)
{
    Pulse *self = *pulse;
    if (!self)
        return;
    if (self->thread_runs) {
        sem_post(&self->stop);
        pthread_join(self->thread, NULL);
    }
    if (self->beats)
        MPI_Win_free(&self->window);
    free(self->hearts);
    free(self);
    *pulse = NULL;
}

int pulse_check(Pulse *pulse, double elapsed, double patience)
{
    int frozen = -1;
    for (int rank = pulse->world->size - 1; rank > 0; rank--) {
        Heart *heart = &pulse->hearts[rank];
        const int beats = pulse->beats && pulse->beats[rank] ? pulse->beats[rank] : heart->answers;
        heart->silence = beats && beats == heart->seen ? heart->silence + elapsed : 0;
        heart->seen = beats;
        if (heart->silence > patience + BEAT_SECONDS)
            frozen = rank;
    }
    return frozen;
}
