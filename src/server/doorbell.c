#include "src/server/doorbell.h"

#include "src/server/deadline.h"

#include <math.h>

void doorbell_create(const Team *world, Doorbell *doorbell)
{
    *doorbell = (Doorbell){.world = world, .window = MPI_WIN_NULL};
    MPI_Comm comm;
    MPI_Comm_split_type(world->comm, MPI_COMM_TYPE_SHARED, world->rank, MPI_INFO_NULL, &comm);
    int first_on_host = world->rank;
    MPI_Bcast(&first_on_host, 1, MPI_INT, 0, comm);
    if (first_on_host == 0 && team_of(comm).size > 1) {
        MPI_Aint bytes = world->rank == 0 ? world->size * (MPI_Aint)sizeof(sem_t) : 0;
        int unit;
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, comm, &doorbell->bells, &doorbell->window);
        MPI_Win_shared_query(doorbell->window, 0, &bytes, &unit, &doorbell->bells);
        for (int rank = 0; world->rank == 0 && rank < world->size; rank++)
            sem_init(&doorbell->bells[rank], 1, 0);
        MPI_Barrier(comm);
    }
    MPI_Comm_free(&comm);
}

void doorbell_destroy(Doorbell *doorbell)
{
    if (doorbell->window != MPI_WIN_NULL)
        MPI_Win_free(&doorbell->window);
}

void doorbell_ring(Doorbell *doorbell, int rank)
{
    if (doorbell->bells)
        sem_post(&doorbell->bells[rank]);
}

/* Naps grow with the wait, so that a busy daemon answers quickly and an idle one costs about 1% of a core. */
static bool look_between_naps(Doorbell *doorbell, int tag, double seconds)
{
    const double start = clock_seconds();
    if (doorbell->quiet_since == 0)
        doorbell->quiet_since = start;
    while (clock_seconds() < start + seconds) {
        int arrived = 0;
        /* Open MPI polls its TCP sockets on only some of the calls that make progress. */
        for (int attempt = 0; attempt < 8 && !arrived; attempt++)
            MPI_Iprobe(0, tag, doorbell->world->comm, &arrived, MPI_STATUS_IGNORE);
        if (arrived) {
            doorbell->quiet_since = 0;
            return true;
        }
        const struct timespec wake = deadline_after(fmin((clock_seconds() - doorbell->quiet_since) / 16, 5e-3));
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
    }
    return false;
}

bool doorbell_wait(Doorbell *doorbell, int tag, double seconds)
{
    if (!doorbell->bells)
        return look_between_naps(doorbell, tag, seconds);
    const struct timespec deadline = deadline_after(seconds);
    return sem_clockwait(&doorbell->bells[doorbell->world->rank], CLOCK_MONOTONIC, &deadline) == 0;
}
