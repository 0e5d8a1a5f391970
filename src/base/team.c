#include "src/base/team.h"

#include "src/base/cancel_broadcast.h"

Team team_of(MPI_Comm comm)
{
    Team team = {.comm = comm};
    MPI_Comm_rank(comm, &team.rank);
    MPI_Comm_size(comm, &team.size);
    return team;
}

/* Rank 0 waits here for slower ranks, and must still forward a cancellation to them. */
static void reduce(const Team *team, void *number, MPI_Datatype type, MPI_Op operation)
{
    MPI_Request request;
    if (team->size == 1)
        return;
    MPI_Iallreduce(MPI_IN_PLACE, number, 1, type, operation, team->comm, &request);
    cancellable_waitall(1, &request);
}

Status team_first_failure(const Team *team, Status mine, Error *err)
{
    int first = mine == STATUS_OK ? team->size : team->rank;
    if (cancel_received()) { /* it takes precedence, since any other failure may result from it */
        mine = fail(err, STATUS_CANCELLED, "the job was cancelled");
        first = team->rank - team->size;
    }
    reduce(team, &first, MPI_INT, MPI_MIN);
    if (first == team->size)
        return STATUS_OK;
    err->status = mine;
    MPI_Bcast(err, sizeof *err, MPI_BYTE, (first + team->size) % team->size, team->comm);
    return err->status;
}

int64_t team_total(const Team *team, int64_t mine)
{
    reduce(team, &mine, MPI_INT64_T, MPI_SUM);
    return mine;
}

bool team_not_cancelled(const Team *team, int64_t step)
{
    return (team->size > 1 && step % 4 != 3) || !team_total(team, cancel_received());
}

int64_t team_total_before(const Team *team, int64_t mine)
{
    int64_t through_mine;
    MPI_Scan(&mine, &through_mine, 1, MPI_INT64_T, MPI_SUM, team->comm);
    return through_mine - mine;
}

double team_max(const Team *team, double mine)
{
    reduce(team, &mine, MPI_DOUBLE, MPI_MAX);
    return mine;
}
