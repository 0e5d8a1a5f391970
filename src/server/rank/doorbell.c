#include "src/server/rank/doorbell.h"

#include "src/server/queue/deadline.h"

#include <math.h>
#include <string.h>

void *share_on_first_host(const Team *world, size_t size, MPI_Win *window)
{
    void *memory = NULL;
    MPI_Comm comm;
    MPI_Comm_split_type(world->comm, MPI_COMM_TYPE_SHARED, world->rank, MPI_INFO_NULL, &comm);
    int first_on_host = world->rank;
    MPI_Bcast(&first_on_host, 1, MPI_INT, 0, comm);
    if (first_on_host == 0 && team_of(comm).size > 1) {
        MPI_Aint bytes = world->rank == 0 ? (MPI_Aint)size : 0;
        int unit;
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, comm, &memory, window);
        MPI_Win_shared_query(*window, 0, &bytes, &unit, &memory);
        if (world->rank == 0)
            memset(memory, 0, size);
        MPI_Barrier(comm);
    }
    MPI_Comm_free(&comm);
    return memory;
}

void doorbell_create(const Team *world, Doorbell *doorbell)
{
    *doorbell = (Doorbell){.world = world, .window = MPI_WIN_NULL};
    doorbell->bells = share_on_first_host(world, (size_t)world->size * sizeof(sem_t), &doorbell->window);
    for (int rank = 0; doorbell->bells && world->rank == 0 && rank < world->size; rank++)
        sem_init(&doorbell->bells[rank], 1, 0);
    MPI_Barrier(world->comm);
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
