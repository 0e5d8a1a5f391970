#include "src/server/rank/doorbell.h"

#include "src/server/queue/deadline.h"

#include <math.h>
#include <semaphore.h>
#include <string.h>

struct RankBells {
    sem_t by_tag[TAG_NOTICE + 1];
    bool is_here;
};

static void share_memory(const Team *host, Doorbell *doorbell)
{
    const int ranks = doorbell->world->size;
    const size_t size = (size_t)(ranks + 1) * sizeof *doorbell->counters + (size_t)ranks * sizeof(RankBells);
    MPI_Aint bytes = host->rank == 0 ? (MPI_Aint)size : 0;
    void *memory;
    int unit;
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, host->comm, &memory, &doorbell->window);
    MPI_Win_shared_query(doorbell->window, 0, &bytes, &unit, &memory);
    if (host->rank == 0)
        memset(memory, 0, size);
    MPI_Barrier(host->comm);
    doorbell->counters = memory;
    if (doorbell->first_on_host != 0)
        return;
    doorbell->bells = (RankBells *)(doorbell->counters + ranks + 1);
    RankBells *mine = &doorbell->bells[doorbell->world->rank];
    sem_init(&mine->by_tag[TAG_COMMAND], 1, 0);
    sem_init(&mine->by_tag[TAG_NOTICE], 1, 0);
    mine->is_here = true;
}

void doorbell_create(const Team *world, Doorbell *doorbell)
{
    MPI_Comm comm;
    MPI_Comm_split_type(world->comm, MPI_COMM_TYPE_SHARED, world->rank, MPI_INFO_NULL, &comm);
    const Team host = team_of(comm);
    *doorbell = (Doorbell){.world = world, .window = MPI_WIN_NULL, .first_on_host = world->rank};
    MPI_Bcast(&doorbell->first_on_host, 1, MPI_INT, 0, comm);
    if (host.size > 1)
        share_memory(&host, doorbell);
    MPI_Comm_free(&comm);
    MPI_Barrier(world->comm);
}

void doorbell_destroy(Doorbell *doorbell)
{
    if (doorbell->window != MPI_WIN_NULL)
        MPI_Win_free(&doorbell->window);
}

static sem_t *bell_of(const Doorbell *doorbell, int rank, int tag)
{
    return doorbell->bells && doorbell->bells[rank].is_here ? &doorbell->bells[rank].by_tag[tag] : NULL;
}

void doorbell_ring(const Doorbell *doorbell, int rank, int tag)
{
    sem_t *bell = bell_of(doorbell, rank, tag);
    if (bell)
        sem_post(bell);
}

void nap(double since)
{
    const struct timespec wake = deadline_after(fmin((clock_seconds() - since) / 16, 5e-3));
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
}

bool has_message(MPI_Comm comm, int source, int tag)
{
    int arrived = 0;
    for (int call = 0; call < CALLS_PER_LOOK && !arrived; call++)
        MPI_Iprobe(source, tag, comm, &arrived, MPI_STATUS_IGNORE);
    return arrived;
}

bool doorbell_wait(const Doorbell *doorbell, int rank, int tag, double seconds, double since)
{
    sem_t *bell = bell_of(doorbell, rank, tag);
    const struct timespec deadline = deadline_after(seconds);
    if (bell)
        return (seconds > 0 ? sem_clockwait(bell, CLOCK_MONOTONIC, &deadline) : sem_trywait(bell)) == 0;
    for (const double end = clock_seconds() + seconds;; nap(since)) {
        if (has_message(doorbell->world->comm, tag == TAG_COMMAND ? 0 : rank, tag))
            return true;
        if (clock_seconds() >= end)
            return false;
    }
}
