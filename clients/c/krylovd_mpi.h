/* libkrylovd_mpi: a parallel client from an MPI communicator.
 *
 *     kd_mpi_connect(comm, NULL, NULL, &client);
 *     kd_mpi_matrix_create(comm, client, &my_rows, NULL, &a);
 *     kd_solve(a, my_b, my_x, "rtol=1e-8", NULL);
 *     kd_mpi_disconnect(comm, &client);
 *
 * These calls are collective, and so is every later call on the matrix. All processes get the same status and the
 * same kd_last_error(). */
#ifndef KRYLOVD_MPI_H
#define KRYLOVD_MPI_H

#include "krylovd.h"

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As kd_connect on the first process, whose daemon the others then join. A private daemon needs them on one host. */
kd_status kd_mpi_connect(MPI_Comm comm, const char *address, const char *options, kd_client **client);

/* As kd_matrix_create, where `local->rows` counts this process's rows, which follow those of the lower ranks.
 * Without `local_indices`, columns are global, and so are the rows of KD_COO. `local->member` is ignored. */
kd_status kd_mpi_matrix_create(MPI_Comm comm, kd_client *client, const kd_matrix_desc *local, const char *options,
                               kd_matrix **matrix);

/* As kd_disconnect, but a private daemon lasts until every process has done with it. */
void kd_mpi_disconnect(MPI_Comm comm, kd_client **client);

#ifdef __cplusplus
}
#endif

#endif
