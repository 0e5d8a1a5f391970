#include "src/base/team.h"

static const atomic_bool *cancellation;

void team_obey(const atomic_bool *cancelled) { cancellation = cancelled; }

Team team_of(MPI_Comm comm)
{
    Team team = {.comm = comm};
    MPI_Comm_rank(comm, &team.rank);
    MPI_Comm_size(comm, &team.size);
    return team;
}

Status team_first_failure(const Team *team, Status mine, Error *err)
{
    if (mine == STATUS_OK && cancellation && *cancellation)
        mine = fail(err, STATUS_CANCELLED, "the job was cancelled");
    int first = mine == STATUS_OK ? team->size : team->rank;
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, team->comm);
    if (first == team->size)
        return STATUS_OK;
    err->status = mine;
    MPI_Bcast(err, sizeof *err, MPI_BYTE, first, team->comm);
    return err->status;
}

int64_t team_total(const Team *team, int64_t mine)
{
    MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_INT64_T, MPI_SUM, team->comm);
    return mine;
}

int64_t team_total_before(const Team *team, int64_t mine)
{
    int64_t through_mine;
    MPI_Scan(&mine, &through_mine, 1, MPI_INT64_T, MPI_SUM, team->comm);
    return through_mine - mine;
}

double team_max(const Team *team, double mine)
{
    MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_DOUBLE, MPI_MAX, team->comm);
    return mine;
}
