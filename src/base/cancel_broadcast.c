/* The first rank sends each other one exactly one message for each job: at the cancellation, or else at the end. */
#include "src/base/cancel_broadcast.h"

#include "kernels/clock.h"

enum { TAG_CANCEL = 72 };

static const double POLL_SECONDS = 0.005;

static struct {
    bool (*is_requested)(void *context); /* NULL between jobs */
    void *context;
    MPI_Comm comm;
    int rank, size;
    bool is_cancelled;
    MPI_Request request;
    bool message;
    double next_poll;
} job;

void cancel_broadcast_begin(MPI_Comm comm, bool (*is_requested)(void *context), void *context)
{
    job.is_requested = is_requested;
    job.context = context;
    job.comm = comm;
    job.is_cancelled = false;
    job.next_poll = 0;
    MPI_Comm_rank(comm, &job.rank);
    MPI_Comm_size(comm, &job.size);
    if (job.rank > 0)
        MPI_Irecv(&job.message, 1, MPI_C_BOOL, 0, TAG_CANCEL, comm, &job.request);
}

static void broadcast(void)
{
    for (int rank = 1; rank < job.size; rank++)
        MPI_Send(&job.is_cancelled, 1, MPI_C_BOOL, rank, TAG_CANCEL, job.comm);
}

void cancel_broadcast_end(void)
{
    if (job.rank > 0)
        MPI_Wait(&job.request, MPI_STATUS_IGNORE);
    else if (!job.is_cancelled)
        broadcast();
    job.is_requested = NULL;
    job.is_cancelled = false;
}

static bool poll_message(void)
{
    const double now = clock_seconds();
    int arrived = 0;
    if (now < job.next_poll)
        return false;
    job.next_poll = now + POLL_SECONDS;
    /* Open MPI polls its TCP sockets on only some of the calls that make progress. */
    for (int attempt = 0; attempt < 8 && !arrived; attempt++)
        MPI_Test(&job.request, &arrived, MPI_STATUS_IGNORE);
    return arrived && job.message;
}

bool cancel_received(void)
{
    if (!job.is_requested || job.is_cancelled)
        return job.is_cancelled;
    job.is_cancelled = job.rank > 0 ? poll_message() : job.is_requested(job.context);
    if (job.is_cancelled && job.rank == 0)
        broadcast();
    return job.is_cancelled;
}

/* One by one, since GCC warns of the MPI_STATUSES_IGNORE that MPICH 4.0's MPI_Waitall would take. */
void cancellable_waitall(int count, MPI_Request *requests)
{
    for (int i = 0; i < count; i++) {
        for (int done = 0; !done && job.is_requested && job.rank == 0 && !cancel_received();)
            MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
}
