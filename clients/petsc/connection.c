#include "clients/petsc/connection.h"

static Connection *connections;

static PetscBool leads_to(const Connection *connection, MPI_Comm comm, const DaemonSettings *destination)
{
    return connection->comm == comm && !strcmp(connection->destination.address, destination->address) &&
           !strcmp(connection->destination.options, destination->options);
}

PetscErrorCode connection_acquire(MPI_Comm comm, const DaemonSettings *destination, Connection **connection)
{
    PetscFunctionBegin;
    Connection *found = connections;
    while (found && !leads_to(found, comm, destination))
        found = found->next;
    if (!found) {
        kd_client *client;
        CALL_KRYLOVD(comm, kd_mpi_connect(comm, *destination->address ? destination->address : NULL,
                                          destination->options, &client));
        PetscCall(PetscNew(&found));
        *found = (Connection){.client = client, .comm = comm, .destination = *destination, .next = connections};
        connections = found;
    }
    found->users++;
    *connection = found;
    PetscFunctionReturn(0);
}

PetscErrorCode connection_release(Connection **connection)
{
    PetscFunctionBegin;
    Connection *leaving = *connection, **link = &connections;
    *connection = NULL;
    if (!leaving || --leaving->users)
        PetscFunctionReturn(0);
    while (*link != leaving)
        link = &(*link)->next;
    *link = leaving->next;
    kd_mpi_disconnect(leaving->comm, &leaving->client);
    PetscCall(PetscFree(leaving));
    PetscFunctionReturn(0);
}

PetscErrorCode holds_everywhere(MPI_Comm comm, PetscBool *condition)
{
    PetscFunctionBegin;
    int everywhere = *condition;
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, comm));
    *condition = everywhere;
    PetscFunctionReturn(0);
}
