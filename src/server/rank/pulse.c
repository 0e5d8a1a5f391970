#include "src/server/rank/pulse.h"

#include "src/server/queue/deadline.h"
#include "src/server/rank/doorbell.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>

static const double BEAT_SECONDS = 0.25;

typedef struct {
    atomic_int beats; /* 0 for a rank on another host */
    int seen;
    double silence;
} Heart;

struct Pulse {
    const Team *world;
    MPI_Win window;
    Heart *hearts; /* one for each rank of the world; NULL where there is nobody to tell */
    sem_t stop;
    pthread_t thread;
    bool thread_runs;
};

static void *beat(void *argument)
{
    Pulse *pulse = argument;
    atomic_int *beats = &pulse->hearts[pulse->world->rank].beats;
    for (bool stopped = false; !stopped;) {
        *beats = *beats % 1000 + 1;
        const struct timespec deadline = deadline_after(BEAT_SECONDS);
        stopped = sem_clockwait(&pulse->stop, CLOCK_MONOTONIC, &deadline) == 0;
    }
    return NULL;
}

Status pulse_start(const Team *world, Pulse **out, Error *err)
{
    Status rc;
    TRY(team_agree(world, NEW_ARRAY(*out, 1, err), err));
    Pulse *pulse = *out;
    pulse->world = world;
    pulse->hearts = share_on_first_host(world, (size_t)world->size * sizeof(Heart), &pulse->window);
    sem_init(&pulse->stop, 0, 0);
    if (pulse->hearts && world->rank > 0) {
        pulse->thread_runs = (errno = pthread_create(&pulse->thread, NULL, beat, pulse)) == 0;
        rc = pulse->thread_runs ? STATUS_OK : fail(err, STATUS_INTERNAL, "cannot start a thread: %m");
    }
    rc = team_agree(world, rc, err);
done:
    return rc;
}

void pulse_stop(Pulse **pulse)
{
    Pulse *self = *pulse;
    if (self && self->thread_runs) {
        sem_post(&self->stop);
        pthread_join(self->thread, NULL);
    }
    if (self && self->hearts)
        MPI_Win_free(&self->window);
    free(self);
    *pulse = NULL;
}

int pulse_check(Pulse *pulse, double elapsed, double patience)
{
    int frozen = -1;
    for (int rank = pulse->hearts ? pulse->world->size - 1 : 0; rank > 0; rank--) {
        Heart *heart = &pulse->hearts[rank];
        const int beats = heart->beats;
        heart->silence = beats && beats == heart->seen ? heart->silence + elapsed : 0;
        heart->seen = beats;
        if (heart->silence > patience + BEAT_SECONDS)
            frozen = rank;
    }
    return frozen;
}
