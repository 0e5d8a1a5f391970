/* One client for all solvers on a communicator that name the same daemon, so that they share a private one too. */
#ifndef PETSC_CONNECTION_H
#define PETSC_CONNECTION_H

#include <krylovd_mpi.h>
#include <petscsys.h>

enum { MAX_TEXT = 1024 };

typedef struct {
    char address[MAX_TEXT], options[MAX_TEXT];
} DaemonSettings;

typedef struct Connection {
    kd_client *client;
    MPI_Comm comm;
    DaemonSettings destination;
    int users;
    struct Connection *next;
} Connection;

/* Both are collective. */
PetscErrorCode connection_acquire(MPI_Comm comm, const DaemonSettings *destination, Connection **connection);
PetscErrorCode connection_release(Connection **connection);

/* Collective. Leaves `condition` true only if it is on every process. */
PetscErrorCode holds_everywhere(MPI_Comm comm, PetscBool *condition);

/* Raises a PETSc error, with the library's message, on the processes that made the call. */
#define CALL_KRYLOVD(comm, call) PetscCheck((call) == KD_OK, comm, PETSC_ERR_LIB, "krylovd: %s", kd_last_error())

#endif
