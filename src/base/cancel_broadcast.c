/* The first rank sends each other one exactly one message for each job: at the cancellation, or else at the end. */
#include "src/base/cancel_broadcast.h"

#include "kernels/clock.h"

enum { TAG_RECALL = 72 };

static const double SECONDS_BETWEEN_LOOKS = 0.005;

static struct {
    bool (*is_requested)(void *context); /* NULL between jobs */
    void *context;
    MPI_Comm comm;
    int rank, size;
    bool has_come;
    MPI_Request request;
    bool message;
    double next_look;
} job;

void cancel_broadcast_begin(MPI_Comm comm, bool (*is_requested)(void *context), void *context)
{
    job.is_requested = is_requested;
    job.context = context;
    job.comm = comm;
    job.has_come = false;
    job.next_look = 0;
    MPI_Comm_rank(comm, &job.rank);
    MPI_Comm_size(comm, &job.size);
    if (job.rank > 0)
        MPI_Irecv(&job.message, 1, MPI_C_BOOL, 0, TAG_RECALL, comm, &job.request);
}

static void tell_the_others(void)
{
    for (int rank = 1; rank < job.size; rank++)
        MPI_Send(&job.has_come, 1, MPI_C_BOOL, rank, TAG_RECALL, job.comm);
}

void cancel_broadcast_end(void)
{
    if (job.rank > 0)
        MPI_Wait(&job.request, MPI_STATUS_IGNORE);
    else if (!job.has_come)
        tell_the_others();
    job.is_requested = NULL;
    job.has_come = false;
}

static bool message_says_so(void)
{
    const double now = clock_seconds();
    int arrived = 0;
    if (now < job.next_look)
        return false;
    job.next_look = now + SECONDS_BETWEEN_LOOKS;
    /* Open MPI polls its TCP sockets on only some of the calls that make progress. */
    for (int attempt = 0; attempt < 8 && !arrived; attempt++)
        MPI_Test(&job.request, &arrived, MPI_STATUS_IGNORE);
    return arrived && job.message;
}

bool cancel_received(void)
{
    if (!job.is_requested || job.has_come)
        return job.has_come;
    job.has_come = job.rank > 0 ? message_says_so() : job.is_requested(job.context);
    if (job.has_come && job.rank == 0)
        tell_the_others();
    return job.has_come;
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
